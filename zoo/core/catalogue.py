"""The table of registered components, by kind and name."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from zoo.core.errors import ZooError, suggest
from zoo.core.kinds import KINDS as KINDS
from zoo.core.runtime.progress import note

ENTRY_POINTS = "speczoo.components"

Target = TypeVar("Target", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Component:
    """A registered class or function.

    A class is built from its spec arguments, and so is a function whose parameters are all keyword-only.
    A function that also has positional parameters gets those at call time, like a `forward`.

    Args:
        plugin: The plugin file, or the name of the installed package, that brought it.
    """

    kind: str
    name: str
    target: Callable[..., Any]
    example: Mapping[str, Any]
    plugin: Path | str | None = None

    @property
    def built_in(self) -> bool:
        return self.target.__module__.startswith("zoo.")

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
_loading: list[Path | str] = []


def register(kind: str, name: str, *, example: Mapping[str, Any] | None = None) -> Callable[[Target], Target]:
    """Registers a class or function, unchanged, so that specs can name it.

    Args:
        kind: One of `KINDS`.
        name: What a spec writes as its "type".
        example: Arguments for a small instance, which the shared tests build.
    """
    _check_kind(kind)

    def add(target: Target) -> Target:
        component = Component(kind, name, target, example or {})
        if not component.built_in:
            component = replace(component, plugin=_loading[-1] if _loading else None)
            _search_package(KINDS[kind])  # so that a clash with a built-in name is this caller's error
        taken = _components[kind].get(name)
        # The same definition run again, as by a notebook cell, replaces itself.
        if taken and _address(taken.target) != _address(target):
            raise ZooError(f'The {kind} name "{name}" is taken by {_address(taken.target)}. Choose another.')
        _components[kind][name] = component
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
    path = Path(file).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise ZooError(f"The plugin {file} is not a Python file here. Give the path of a .py file.")
    _load_entry_points()  # first, so that a clash with an installed name is this file's error
    if not any(path in (component.plugin, _file_of(component)) for component in _registered()):
        _admit(path, partial(_run_file, path))


def plugin_files() -> list[Path]:
    """The files that `load_plugin` has taken components from, for another process to load too."""
    return sorted({component.plugin for component in _registered() if isinstance(component.plugin, Path)})


def exports(package: str) -> Callable[[str], Any]:
    """Makes a package's `__getattr__`, which offers its components without a hand-kept list."""

    def find(name: str) -> Any:
        if name[0].isupper():
            _search_package(package)
        for component in _registered():
            if _address(component.target).startswith(package) and component.target.__name__ == name:
                return component.target
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find


def keyword_only(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]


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
    if ENTRY_POINTS not in _searched:
        _searched.add(ENTRY_POINTS)
        for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
            _admit(point.dist.name if point.dist else point.name, point.load)


def _admit(plugin: Path | str, load: Callable[[], object]) -> None:
    """Keeps all of a plugin's components, or names it and keeps none: it must not take the others down."""
    from zoo.core.markers import wrapper_of
    from zoo.core.specs.models import model_of

    _loading.append(plugin)
    try:
        load()
        for component in [component for component in _registered() if component.plugin == plugin]:
            model_of(component, wrapper_of(component.kind)).model_json_schema()  # a bad signature fails only here
    except (Exception, SystemExit) as error:
        for component in _registered():
            if component.plugin == plugin:
                del _components[component.kind][component.name]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(plugin)]
        line = f" at line {frames[-1].lineno}" if frames else ""
        note(f'Warning: the plugin "{plugin}" is left out. It failed{line} with {type(error).__name__}: {error}')
    finally:
        _loading.pop()


def _run_file(path: Path) -> None:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that it hides no installed module
    # Under its own name where that is free, so that importing it as well registers nothing twice.
    found = find_spec(path.stem) if path.stem.isidentifier() else None
    is_free = found and found.origin and Path(found.origin).resolve() == path
    spec = spec_from_file_location(path.stem if is_free else path.as_posix(), path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
