"""The columns of a caption table that say which part of a take each row describes."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from zoo.core.errors import ZooError

Row = Mapping[str, str]

ROLES = {
    "start": "start|begin|beginning|from|in|onset",
    "end": "end|stop|finish|to|until|out|offset",
    "duration": "duration|dur",
}
IN_SECONDS = "time|timestamp|t|seconds?|secs?|s"
"""What may stand before or after those words, as in "time_start", "startTime" and "start (s)"."""
ABOUT_TIME = re.compile(
    r"start|begin|stop|finish|until|onset|offset|duration|time|frame(?!.?rate)"
    r"|(?<![a-z])(end|(t|ms|secs?|seconds?|span|range|interval|segment)(?![a-z])|(in|out|from|to)(?!.?[a-z]))"
)
COUNT = re.compile(r"((n|num|total).?)?frames|frame.?count|(segment|span).?(id|index|number)?")
TIME = re.compile(r"(\d+:){0,2}(\d++[.,]?\d*+|[.,]\d+)([eE][-+]?\d{1,2})?")
LIKE_TIMES = re.compile(r"(?!\d{4}\D\d\d\D\d\d|\d\d?[/.]\d\d?[/.]\d{4})\W*\d([\W\d]|to|m?s|sec|[ef])*+", re.IGNORECASE)
"""A number or a range, perhaps with a unit, but no date."""


class Span(NamedTuple):
    """A part of a take, in seconds."""

    start: float = 0.0
    end: float = math.inf

    def frames(self, fps: float) -> slice:
        return slice(int(self.start * fps), None if self.end == math.inf else int(self.end * fps))

    def name(self, take: str) -> str:
        return take if self == Span() else f"{take}@{self.start:g}-{self.end:g}"


class TimeColumns(NamedTuple):
    """The name of each, or None if the table lacks it."""

    start: str | None = None
    end: str | None = None
    duration: str | None = None

    def span(self, row: Row) -> Span:
        start = _seconds(row, self.start) or 0.0
        end = _seconds(row, self.end)
        if end is None and (duration := _seconds(row, self.duration)) is not None:
            end = start + duration
        if end is None or start == end == 0:  # as in HumanML3D, two zeros mean the whole take
            return Span(start)
        if end <= start:
            raise ZooError(f"the end, {end:g}, must come after the start, {start:g}.")
        return Span(start, end)


def time_columns(rows: Sequence[Row]) -> TimeColumns:
    """Finds them by name. Others that seem to hold times are refused, or their captions would describe whole takes."""
    names = [name for name in rows[0] if name not in ("file", "text")]
    numeric = [name for name in names if name in ROLES or any(LIKE_TIMES.fullmatch(row[name]) for row in rows)]
    start, end, duration = (_column(role, numeric) for role in ROLES)
    if start and end:
        return TimeColumns(start, end)
    if start and duration:
        return TimeColumns(start, None, duration)
    unread = [name for name in numeric if name != duration and _is_about_time(name, rows)] or _consecutive(
        rows, numeric
    )
    if duration and len({(row["file"], row[duration]) for row in rows}) > len({row["file"] for row in rows}):
        unread = [*unread, duration]  # parts of one take, with nothing to say where they start
    if unread:
        quoted = ", ".join(f'"{name}"' for name in unread)
        fix = 'Give seconds under both "start" and "end", or remove what does not say when a caption applies.'
        raise ZooError(f"the times under {quoted} are not understood. {fix}")
    return TimeColumns(duration=duration)


def _column(role: str, names: Sequence[str]) -> str | None:
    if role in names:
        return role
    pattern = rf"(clip|segment|{IN_SECONDS})?({ROLES[role]})(at|point|time)?(in)?({IN_SECONDS})?"
    found = [name for name in names if re.fullmatch(pattern, re.sub(r"[\W_]", "", name))]
    if len(found) > 1:
        raise ZooError(f'both "{found[0]}" and "{found[1]}" could be the {role}. Name the right one "{role}".')
    return found[0] if found else None


def _is_about_time(name: str, rows: Sequence[Row]) -> bool:
    if COUNT.fullmatch(name):  # unless it holds ranges
        return not all(row[name].isdigit() for row in rows if row[name])
    return bool(ABOUT_TIME.search(name))


def _consecutive(rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    """Two neighbouring columns of any name whose numbers mark off one part of a take after another."""
    for pair in pairwise(names):
        timed = [row for row in rows if all(TIME.fullmatch(row[name]) for name in pair)]
        parts = sorted((row["file"], _parsed(row[pair[0]]), _parsed(row[pair[1]])) for row in timed)
        follows = any(one[0] == other[0] and one[2] <= other[1] for one, other in pairwise(parts))
        if follows and all(part[1] < part[2] for part in parts):
            return list(pair)
    return []


def _seconds(row: Row, column: str | None) -> float | None:
    if column is None or not row.get(column):
        return None
    if not TIME.fullmatch(row[column]):
        raise ZooError(f'"{row[column]}" is not a time. Under "{column}", write seconds, as in 62.5 or 1:02.5.')
    return _parsed(row[column])


def _parsed(time: str) -> float:
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(time.replace(",", ".").split(":"))))
