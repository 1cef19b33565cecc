"""A class or function that specs can name."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints


@dataclass(frozen=True, eq=False)
class Component:
    """A registered class or function.

    A class is built from its spec arguments, and so is a function whose parameters are all keyword-only.
    A function that also has positional parameters gets those at call time, like a `forward`.

    Args:
        plugin: The plugin file, or the name of the installed package, that brought it.
        hides: The built-in component whose name it has taken.
    """

    kind: str
    name: str
    target: Callable[..., Any]
    example: Mapping[str, Any]
    plugin: Path | str | None = None
    hides: "Component | None" = None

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


def keyword_only(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]
