"""The table of registered components, by kind and name."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, TypeVar, get_type_hints

from zoo.core.errors import ZooError, suggest

KINDS = {
    "architecture": "zoo.architectures",
    "dataset": "zoo.datasets",
    "edit": "zoo.edits",
    "estimator": "zoo.estimators",
    "logger": "zoo.loggers",
    "loss": "zoo.losses",
    "metric": "zoo.metrics",
    "optimizer": "zoo.optimizers",
    "rate": "zoo.rates",
    "sampler": "zoo.samplers",
    "schedule": "zoo.schedules",
    "scorer": "zoo.scorers",
    "system": "zoo.systems",
}
"""Each kind of component, and the package whose modules are searched for it."""

ENTRY_POINTS = "speczoo.components"

Target = TypeVar("Target", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Component:
    """A registered class or function.

    A class is built from its spec arguments, and so is a function whose parameters are all keyword-only.
    A function that also has positional parameters gets those at call time, like a `forward`.
    """

    kind: str
    name: str
    target: Callable[..., Any]
    example: Mapping[str, Any]

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """The parameters that a spec sets."""
        if not inspect.isclass(self.target):
            return keyword_only(self.target)
        declared = inspect.signature(self.target).parameters.values()
        return [p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]

    @property
    def product(self) -> Any:
        """The type of what `make` returns."""
        if inspect.isclass(self.target):
            return self.target
        return partial if self._deferred else get_type_hints(self.target).get("return", object)

    def make(self, arguments: Mapping[str, Any]) -> Any:
        return partial(self.target, **arguments) if self._deferred else self.target(**arguments)

    @property
    def _deferred(self) -> bool:
        if inspect.isclass(self.target):
            return False
        return len(self.parameters) < len(inspect.signature(self.target).parameters)


_components: dict[str, dict[str, Component]] = {kind: {} for kind in KINDS}
_searched: set[str] = set()


def register(kind: str, name: str, *, example: Mapping[str, Any] | None = None) -> Callable[[Target], Target]:
    """Registers a class or function, unchanged, so that specs can name it.

    Args:
        kind: One of `KINDS`.
        name: What a spec writes as its "type".
        example: Arguments for a small instance, which the shared tests build.
    """
    _check_kind(kind)

    def add(target: Target) -> Target:
        if not target.__module__.startswith("zoo."):
            _search_package(KINDS[kind])  # so that a clash with a built-in name is this caller's error
        taken = _components[kind].get(name)
        # The same definition run again, as by a notebook cell, replaces itself.
        if taken and _address(taken.target) != _address(target):
            raise ZooError(f'The {kind} name "{name}" is taken by {_address(taken.target)}. Choose another.')
        _components[kind][name] = Component(kind, name, target, example or {})
        return target

    return add


def components(kind: str) -> Mapping[str, Component]:
    """The components of one kind, by name in alphabetical order."""
    _check_kind(kind)
    _search_package(KINDS[kind])
    _load_plugins()
    return dict(sorted(_components[kind].items()))


def names(kind: str) -> list[str]:
    """The registered names of one kind of component."""
    return list(components(kind))


def exports(package: str) -> Callable[[str], Any]:
    """Makes a package's `__getattr__`, which offers its components without a hand-kept list."""

    def find(name: str) -> Any:
        if name[0].isupper():
            _search_package(package)
        for table in _components.values():
            for component in table.values():
                if _address(component.target).startswith(package) and component.target.__name__ == name:
                    return component.target
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find


def keyword_only(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]


def _address(target: Callable[..., Any]) -> str:
    return f"{target.__module__}.{target.__qualname__}"


def _check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise ZooError(f'There is no kind of component called "{kind}". {suggest(kind, KINDS)}')


def _search_package(package: str) -> None:
    if package not in _searched:
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
        _searched.add(package)


def _load_plugins() -> None:
    if ENTRY_POINTS in _searched:
        return
    _searched.add(ENTRY_POINTS)
    for plugin in sorted(entry_points(group=ENTRY_POINTS), key=lambda plugin: plugin.name):
        try:
            plugin.load()
        except Exception as error:  # someone else's code must not take the built-in components down
            warnings.warn(f'The plugin "{plugin.name}" failed to load: {error!r}', stacklevel=1)
