"""A logger."""

import csv
from collections.abc import Mapping
from pathlib import Path

from zoo.core.catalogue import register
from zoo.loggers.base import LoggedRun, Logger


@register("logger", "my_logger")
class MyLogger(Logger):
    """Writes figures.csv in the run folder, with a row for each step and name."""

    def open(self, run: LoggedRun) -> None:
        self.path = run.folder / "figures.csv"
        self.path.write_text("step,name,value\n")  # afresh, since a resumed run is given from its first step

    def write(self, step: int, values: Mapping[str, float], previews: Mapping[str, Path]) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows((step, name, value) for name, value in values.items())

    def close(self, *, finished: bool) -> None:
        pass
