"""The table of registered components, by kind and name."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

from zoo.core import plugins
from zoo.core.component import Component as Component
from zoo.core.errors import ZooError, suggest
from zoo.core.kinds import KINDS as KINDS
from zoo.core.runtime.progress import note
from zoo.core.signatures import check_signature

Target = TypeVar("Target", bound=Callable[..., Any])


_components: dict[str, dict[str, Component]] = {kind: {} for kind in KINDS}
_searched: set[str] = set()
_loading: ContextVar[Path | str | None] = ContextVar("loading", default=None)
_admitting = RLock()  # so that no thread sees half of the installed plugins


def register(kind: str, name: str, *, example: Mapping[str, Any] | None = None) -> Callable[[Target], Target]:
    """Registers a class or function, unchanged, so that specs can name it.

    A user's component wins over a built-in one of its name, which a later release may well bring.

    Args:
        kind: One of `KINDS`.
        name: What a spec writes as its "type".
        example: Arguments for a small instance, which the shared tests build.
    """
    _check_kind(kind)

    def add(target: Target) -> Target:
        component = Component(kind, name, target, example or {})
        if not component.built_in:
            _search_package(KINDS[kind])  # so that it meets any built-in of its name
            component = replace(component, plugin=_loading.get())
        taken = _components[kind].get(name)
        _components[kind][name] = _in_place_of(taken, component) if taken else component
        return target

    return add


def components(kind: str) -> Mapping[str, Component]:
    """The components of one kind, by name in alphabetical order."""
    _check_kind(kind)
    _search_package(KINDS[kind])
    _load_entry_points()
    return dict(sorted(_components[kind].items()))


def names(kind: str) -> list[str]:
    """The registered names of one kind of component."""
    return list(components(kind))


def load_plugin(file: str | Path) -> None:
    """Runs a Python file for the components that it registers, once. It can import the modules beside it."""
    plugin = plugins.in_file(file)
    with _admitting:
        _load_entry_points()  # first, so that a clash with an installed name is this file's error
        if not any(plugin.source in (component.plugin, _file_of(component)) for component in _registered()):
            _admit(plugin)


def plugin_files() -> list[Path]:
    """The files that `load_plugin` has taken components from, for another process to load too."""
    return sorted({component.plugin for component in _registered() if isinstance(component.plugin, Path)})


def exports(package: str) -> Callable[[str], Any]:
    """Makes a package's `__getattr__`, which offers its components without a hand-kept list."""

    def find(name: str) -> Any:
        if name[0].isupper():
            _search_package(package)
        for component in [each.hides or each for each in _registered()]:
            if _address(component.target).startswith(package) and component.target.__name__ == name:
                return component.target
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find


def _in_place_of(taken: Component, component: Component) -> Component:
    kind, name = component.kind, component.name
    if _address(taken.target) == _address(component.target):  # run again, as by a notebook cell
        return replace(component, hides=taken.hides)
    if component.built_in or not taken.built_in:
        raise ZooError(f'The {kind} name "{name}" is taken by {_address(taken.target)}. Choose another.')
    note(f'The {kind} "{name}" is now yours wherever it fits, and not the built-in one. Rename it to have both.')
    return replace(component, hides=taken)


def _registered() -> list[Component]:
    return [component for table in _components.values() for component in table.values()]


def _file_of(component: Component) -> Path:
    return Path(getattr(sys.modules.get(component.target.__module__), "__file__", None) or "").resolve()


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


def _load_entry_points() -> None:
    with _admitting:
        if plugins.ENTRY_POINTS not in _searched:
            _searched.add(plugins.ENTRY_POINTS)
            for plugin in plugins.installed():
                _admit(plugin)


def _admit(plugin: plugins.Plugin) -> None:
    """Keeps all of a plugin's components, or names it and keeps none: it must not take the others down."""
    token = _loading.set(plugin.source)
    try:
        plugin.run()
        for component in _brought_by(plugin):
            check_signature(component)
    except (Exception, SystemExit) as error:
        for component in _brought_by(plugin):
            del _components[component.kind][component.name]
            if component.hides:
                _components[component.kind][component.name] = component.hides
        note(f"Warning: {plugin.failure(error)}")
    finally:
        _loading.reset(token)


def _brought_by(plugin: plugins.Plugin) -> list[Component]:
    return [component for component in _registered() if component.plugin == plugin.source]
