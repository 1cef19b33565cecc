"""The captions of motions, each of a whole take or of a span of it."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import ZooError
from zoo.core.runtime.reading import read_text, tidy
from zoo.datasets.tables import at_line, csv_rows

TIMES = ("start", "end")


class Span(NamedTuple):
    """A part of a take, in seconds."""

    start: float = 0.0
    end: float = math.inf

    def frames(self, fps: float) -> slice:
        return slice(int(self.start * fps), None if self.end == math.inf else int(self.end * fps))

    def name(self, take: str) -> str:
        return take if self == Span() else f"{take}@{self.start:g}-{self.end:g}"


class Caption(NamedTuple):
    text: str
    span: Span = Span()
    tokens: tuple[str, ...] = ()


def by_span(captions: Iterable[Caption]) -> dict[Span, dict[str, tuple[str, ...]]]:
    """The sentences of each span, with their tokens. Each span becomes a clip."""
    spans: dict[Span, dict[str, tuple[str, ...]]] = {}
    for caption in captions:
        spans.setdefault(caption.span, {})[caption.text] = caption.tokens
    return spans


def read_captions(path: Path) -> list[Caption]:
    """A caption to a line: a plain sentence, or HumanML3D's `sentence#word/POS word/POS#from#to`."""
    captions = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        text, *fields = line.rsplit("#", 3) if line.count("#") >= 3 else [line]
        tokens, start, end = fields or ("", "0", "0")
        try:
            start_time, end_time = (0.0 if math.isnan(time) else time for time in (float(start), float(end)))
        except ValueError:
            start_time = end_time = -1
        if not (0 <= start_time < math.inf and end_time >= 0):
            raise ZooError(f'{path}, line {number}: "#{start}#{end}" must be two times in seconds.')
        if tidy(text):
            span = Span(start_time, end_time) if start_time or end_time else Span()
            captions.append(Caption(tidy(text), span, tuple(tokens.split())))
    return captions


def table_captions(table: Path) -> Iterator[tuple[int, str, Caption]]:
    """The rows of a table of "file", "text" and perhaps "start" and "end": each one's line, file and caption."""
    for line, row in csv_rows(table, "file"):
        with at_line(table, line):
            if "text" not in row or len(row.keys() & {"start", "end"}) == 1:
                raise ZooError('the columns must be "file" and "text", and both or neither of "start" and "end".')
            if unknown := [
                name for name in row if re.match("start|end|begin|stop|from|to$", name) and name not in TIMES
            ]:
                raise ZooError(f'the column "{unknown[0]}" is not understood. Give seconds under "start" and "end".')
            start, end = (_seconds(row.get(column, "")) for column in TIMES)
            span = Span(start or 0.0, math.inf if end is None or not (start or end) else end)
            if span.end <= span.start:
                raise ZooError(f"the end, {row['end']}, must come after the start, {row['start']}.")
            if not row["file"] or not row["text"]:
                raise ZooError('it needs both a "file" and a "text". Fill them in, or remove the row.')
        yield line, row["file"], Caption(tidy(row["text"]), span)


def _seconds(cell: str) -> float | None:
    if not cell:
        return None
    if not re.fullmatch(r"(\d+:){0,2}(\d++[.,]?\d*+|[.,]\d+)([eE][-+]?\d{1,2})?", cell):
        raise ZooError(f'"{cell}" is not a time. Write seconds, as in 62.5 or 1:02.5.')
    return sum(float(part) * 60.0**power for power, part in enumerate(reversed(cell.replace(",", ".").split(":"))))
