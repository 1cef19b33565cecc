"""Progress and notes, on stderr."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BEFORE_BAR = 1
SECONDS_BETWEEN_LINES = 20

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    TextColumn("{task.fields[detail]}", markup=False),
    console=_console,
    transient=True,
    redirect_stdout=False,
    refresh_per_second=2,
)


def note(message: str) -> None:
    if is_speaker():
        _console.print(message)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Shows long work and its time left: as a bar on a terminal, and as occasional lines in a log.

    Yields `advance(count=1, detail=None)`.
    """
    task = _bars.add_task(title, total=total, completed=done, detail="")
    started = last_line = time.monotonic()
    first, shown = done, ""

    def advance(count: int = 1, detail: str | None = None) -> None:
        nonlocal done, shown, last_line
        done, shown, now = done + count, detail or shown, time.monotonic()
        if _console.is_terminal and is_speaker():
            _bars.update(task, completed=done, detail=shown)
            if now - started > SECONDS_BEFORE_BAR:
                _bars.start()
        elif now - last_line > SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) * (total - done) / max(done - first, 1)))
            note(f"{title} {done}/{total}, {left} left  {shown}".rstrip())
            last_line = now

    try:
        yield advance
    finally:
        _bars.remove_task(task)
        if not _bars.tasks and _bars.live.is_started:
            _bars.stop()


def is_speaker() -> bool:
    """Of the processes that torchrun starts, only the first reports."""
    return os.environ.get("RANK", "0") == "0"
