"""Errors that mean "your input is wrong": the command line prints them without a traceback."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

Place = tuple[str | int, ...]
"""A position in a spec, such as `("system", "denoiser", "width")`."""


class ZooError(ValueError):
    """A mistake that the user can fix."""


class ArgumentError(ZooError):
    """Raised by a component to blame one of its arguments, so that the message can point into the spec."""

    def __init__(self, argument: str, reason: str) -> None:
        super().__init__(f"{argument}: {reason}")
        self.argument = argument
        self.reason = reason


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """For calls to a component that stands under the argument `part`: its complaints are passed on with that path."""
    try:
        yield
    except ArgumentError as error:
        raise ArgumentError(f"{part}.{error.argument}", error.reason) from error


@dataclass(frozen=True)
class Problem:
    """One fault in a spec.

    Args:
        source: The file, or the override, that wrote the value.
        place: Where the value stands in the spec.
        message: What is wrong, and the likely fix.
        value: The value as JSON, or "" where there is none.
    """

    source: str
    place: Place
    message: str
    value: str = ""

    def __str__(self) -> str:
        subject = " = ".join(filter(None, [dotted(self.place), self.value]))
        return ": ".join(filter(None, [self.source, subject, self.message]))


class SpecError(ZooError):
    """Every problem found in a spec."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        heading = [f"{len(self.problems)} problems in the spec"] if len(self.problems) > 1 else []
        super().__init__("\n  ".join([*heading, *map(str, self.problems)]))


def dotted(place: Place) -> str:
    """Writes a place as users do: `system.denoiser.width`."""
    return ".".join(map(str, place))


def brief(value: Any, limit: int = 70) -> str:
    """Writes a value as JSON, cut to fit in a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def suggest(word: object, options: Iterable[str]) -> str:
    """Names the option that `word` is probably a misspelling of, or else lists them."""
    choices = sorted(options)
    if close := get_close_matches(str(word).lower(), choices, n=1):
        return f'Did you mean "{close[0]}"?'
    if not choices:
        return "There are none to choose from."
    return f"Choose from: {', '.join(choices[:20])}{', …' if len(choices) > 20 else '.'}"


def listed(items: Sequence[object], most: int = 20) -> str:
    """The first items, each on an indented line of its own."""
    rest = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "".join(f"\n  {item}" for item in [*items[:most], *rest])
