"""The captions of motions, each of a whole take or of a span of it."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import ZooError
from zoo.core.runtime.reading import read_text, tidy
from zoo.datasets.tables import at_line, csv_rows
from zoo.datasets.time_columns import Span, TimeColumns, time_columns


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


def table_captions(table: Path, is_former: bool = False) -> Iterator[tuple[int, str, Caption]]:
    """The rows of a table of "file", "text" and perhaps times: each one's line, file and caption.

    Args:
        is_former: Read it as version 0.1 did, for a run that began then: with no times but "start" and "end".
    """
    rows = dict(csv_rows(table, "file", [] if is_former else ["text"]))
    if not rows:
        return
    if "text" not in rows[min(rows)]:
        raise ZooError(f'{table}: the columns must be "file" and "text", and perhaps "start" and "end".')
    try:
        times = TimeColumns("start", "end") if is_former else time_columns(list(rows.values()))
    except ZooError as error:
        raise ZooError(f"{table}: {error}") from error
    for line, row in rows.items():
        with at_line(table, line):
            span = times.span(row)
            if not row["file"] or not row["text"]:
                raise ZooError('it needs both a "file" and a "text". Fill them in, or remove the row.')
        yield line, row["file"], Caption(tidy(row["text"]), span)
