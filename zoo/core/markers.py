"""What a signature can say about a parameter beyond its type, through `typing.Annotated`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field


@dataclass(frozen=True)
class Default:
    """A default that only a spec can supply: a reference such as "${data.size}", or a component."""

    value: Any


@dataclass(frozen=True)
class Derived:
    """In a spec, null becomes what follows from the entry's earlier parameters, so that references can copy it."""

    value: Callable[[Mapping[str, Any]], Any]


class Mark(Enum):
    INCIDENTAL = "It cannot change the weights, so it is no part of a run's identity."
    LOCATION = 'It is a path, relative to the file that wrote it, or a hub name that starts with "hf:".'
    ADJUSTABLE = "It may differ from the checkpoint's value when fine-tuning."
    ADDED = "It is newer than some stored runs. At its default it is no part of their identity, which so stays."


HUB_PREFIX = "hf:"

Precision = Literal["auto", "fp32", "bf16"]
Source = Annotated[str, Mark.LOCATION]
Probability = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Interface:
    """What a parameter annotated with an interface class asks for.

    Args:
        kind: The kind of component.
        base: The class that the component must derive from, if any.
        wrapper: A class that receives the component, and whose keyword-only parameters join its entry.
    """

    kind: str
    base: type | None = None
    wrapper: type | None = None


Class = TypeVar("Class", bound=type)

_interfaces: dict[type, tuple[str, bool]] = {}


def interface(kind: str, *, wraps: bool = False) -> Callable[[Class], Class]:
    """Declares that a parameter annotated with this class, or a subclass, takes a component of `kind`.

    A component must derive from the annotated class, unless that is a `Protocol` or it `wraps`.
    """

    def declare(cls: Class) -> Class:
        _interfaces[cls] = (kind, wraps)
        return cls

    return declare


def interface_of(annotation: Any) -> Interface | None:
    """The interface that an annotation names, if it names one."""
    for cls in getattr(annotation, "__mro__", ()):
        if cls in _interfaces:
            kind, wraps = _interfaces[cls]
            if wraps:
                return Interface(kind, wrapper=annotation)
            return Interface(kind, base=None if getattr(annotation, "_is_protocol", False) else annotation)
    return None


def wrapper_of(kind: str) -> type | None:
    """The class that wraps components of a kind, if one does."""
    return next((cls for cls, declared in _interfaces.items() if declared == (kind, True)), None)
