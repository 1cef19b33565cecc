"""The captions of motions, each of a whole take or of a span of it."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import ZooError
from zoo.core.reading import read_text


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
        except ValueError as error:
            raise ZooError(f'{path}, line {number}: "#{start}#{end}" must be two times in seconds.') from error
        if text.strip():
            span = Span(start_time, end_time) if start_time or end_time else Span()
            captions.append(Caption(" ".join(text.split()), span, tuple(tokens.split())))
    return captions
