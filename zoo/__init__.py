"""A declarative zoo of generative models. Exports the same functions as `registry`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoo.api import (
        Run,
        Spec,
        SpecError,
        ZooError,
        build,
        create,
        evaluate,
        load,
        load_plugin,
        names,
        register,
        report,
        resolve,
        study,
        train,
    )

__all__ = [
    "Run",
    "Spec",
    "SpecError",
    "ZooError",
    "build",
    "create",
    "evaluate",
    "load",
    "load_plugin",
    "names",
    "register",
    "report",
    "resolve",
    "study",
    "train",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `zoo --help` does not wait for torch.
    if name in __all__:
        return getattr(import_module("zoo.api"), name)
    if find_spec(f"zoo.{name}"):
        return import_module(f"zoo.{name}")
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
