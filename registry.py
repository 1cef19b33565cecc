"""The front door of speczoo: build, train and load generative models from specs."""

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
