"""A spec being merged, which remembers who wrote each value."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from zoo.core.errors import Place, Problem, brief, dotted, suggest
from zoo.core.specs.layers import Layer, Origin

REMOVE = "$remove"
DEFAULT = Origin("default")
ABSENT: Any = object()


class Document:
    """Plain JSON values, with the origin of each and the source of each that a reference copied."""

    def __init__(self, origin: Origin) -> None:
        self.values: dict[str, Any] = {}
        self.origins: dict[Place, Origin] = {(): origin}
        self.copies: dict[Place, Place] = {}

    def get(self, place: Place) -> Any:
        """The value at a place, or `ABSENT`."""
        value: Any = self.values
        for key in place:
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and str(key).isdecimal() and int(key) < len(value):
                value = value[int(key)]
            else:
                return ABSENT
        return value

    def put(self, place: Place, value: Any, origin: Origin) -> None:
        self.get(place[:-1])[place[-1]] = deepcopy(value)
        self.origins.update({inner: origin for inner, _ in walk(value, place)})

    def merge(self, layer: Layer, problems: list[Problem]) -> None:
        """Lays a layer on top: objects merge, anything else replaces, and a changed "type" starts afresh."""

        def lay(place: Place, values: dict[str, Any]) -> None:
            target = self.get(place)
            for key, value in values.items():
                inner, old = (*place, key), target.get(key)
                if value == REMOVE:
                    if key not in target:
                        message = f"there is nothing here to remove. {suggest(key, target)}"
                        problems.append(Problem(layer.origin.name, inner, message))
                    target.pop(key, None)
                elif not isinstance(value, dict):
                    self.put(inner, value, layer.origin)
                else:
                    if not isinstance(old, dict) or _changes_type(old, value):
                        self.put(inner, {}, layer.origin)
                    lay(inner, value)

        lay((), layer.values)

    def graft(self, place: Place, other: "Document", start: Place = ()) -> None:
        """Copies the part of another document at `start` to `place`, origins included."""
        self.get(place[:-1])[place[-1]] = deepcopy(other.get(start))
        for inner, _ in walk(other.get(start)):
            self.origins[*place, *inner] = other.origin((*start, *inner))
        if not start:
            self.copies.update({(*place, *to): (*place, *source) for to, source in other.copies.items()})

    def origin(self, place: Place) -> Origin:
        """Who wrote a value or, if it is absent, the object that lacks it."""
        while place and self.get(place) is ABSENT:
            place = place[:-1]
        return self.origins.get(place, DEFAULT)

    def source(self, place: Place) -> Place:
        """Where a value was first written, following references back."""
        for length in range(len(place), 0, -1):
            if place[:length] in self.copies:
                return self.source((*self.copies[place[:length]], *place[length:]))
        return place

    def problem(self, place: Place, message: str) -> Problem:
        """Describes a fault at the place where the user can fix it."""
        source = self.source(place)
        if source != place:
            message += f" (It is copied to {dotted(place)}.)"
        value = self.get(source)
        text = "" if value is ABSENT or isinstance(value, dict) else brief(value)
        writer = source
        while self.origin(writer) is DEFAULT and writer:
            writer = writer[:-1]
        if text and writer != source:
            text += " (the default)"
        return Problem(self.origin(writer).name, source, message, text)


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value in a JSON tree with its place, parents first."""
    yield place, value
    if isinstance(value, dict | list):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            yield from walk(item, (*place, key))


def differences(before: Any, after: Any, place: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    """Where two JSON trees differ, with both values; `ABSENT` stands for a key that one lacks."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), (*place, key))
    elif before != after:
        yield place, before, after


def shown(value: Any) -> str:
    """One side of a difference, as text."""
    return "(absent)" if value is ABSENT else brief(value, 100)


def _changes_type(old: dict[str, Any], new: dict[str, Any]) -> bool:
    return "type" in old and "type" in new and old["type"] != new["type"]
