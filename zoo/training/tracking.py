"""Passes a run's log and previews on to its loggers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.core.runtime.progress import note
from zoo.loggers.base import LoggedRun, Logger
from zoo.training.run import Run, preview_parts


class Tracker:
    """The loggers of one run. The run folder is the record, so a logger that fails is only set aside.

    Attributes:
        working: The loggers that have been given everything so far.
    """

    def __init__(self, run: Run, loggers: Mapping[str, Logger], name: str, group: str | None) -> None:
        self.run, self.working, self.name, self.group = run, dict(loggers), name, group
        self._opened: dict[str, Logger] = {}
        self._values: dict[int, dict[str, float]] = defaultdict(dict)
        self._previews: dict[int, dict[str, Path]] = defaultdict(dict)

    def open(self) -> None:
        """Opens the loggers, and queues all that the run has recorded."""
        if not self.working:
            return
        record = self.run.record
        for name, logger in list(self.working.items()):
            with self._guarding(name):
                logger.open(LoggedRun(record["id"], self.name, self.group, self.run.path, record["spec"]))
                self._opened[name] = logger
        for row in self.run.metrics:
            self.add_row(row)
        for path in self.run.previews:
            self.add_preview(path)

    def add_row(self, row: Mapping[str, Any]) -> None:
        if "metric" in row:
            self._values[row["step"]][f"score/{row['metric']}/{row['name']}"] = row["value"]
        elif "warning" not in row:
            self._values[row["step"]].update({name: value for name, value in row.items() if name != "step"})

    def add_preview(self, path: Path) -> None:
        name, step = preview_parts(path)
        self._previews[step][f"preview/{name}"] = path

    def send(self) -> None:
        """Writes the queued steps, which must be complete."""
        for step in sorted({*self._values, *self._previews}):
            values, previews = self._values.pop(step, {}), self._previews.pop(step, {})
            for name, logger in list(self.working.items()):
                with self._guarding(name):
                    logger.write(step, values, previews)

    def close(self, *, finished: bool) -> None:
        while self._opened:
            name, logger = self._opened.popitem()
            with self._guarding(name):
                logger.close(finished=finished)

    @contextmanager
    def _guarding(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a service that is down must not end a week of training
            if self.working.pop(name, None):
                note(f'The logger "{name}" failed, and is set aside. The same command later catches it up. ({error})')
