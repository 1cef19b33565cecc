"""The interface of loggers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from zoo.core.errors import ZooError
from zoo.core.markers import interface


@dataclass(frozen=True)
class LoggedRun:
    """The run, or stage, that a logger follows.

    Args:
        id: Made when the run starts, and the same after every resume.
        name: What to call it.
        group: The study that it is part of, if any.
        folder: Its run folder.
        spec: Its resolved spec, without local paths.
    """

    id: str
    name: str
    group: str | None
    folder: Path
    spec: Mapping[str, Any]


@interface("logger")
class Logger(ABC):
    """Follows one run at a time, from `open` to `close`.

    After each `open` it is given the run from its first step. So it replaces what it wrote before, or skips the
    steps that it has, and then neither a kill nor a resume leaves a gap or a repeat.

    Attributes:
        extra: The package that it imports, and the extra that installs it.
    """

    extra: ClassVar[str | None] = None

    def check(self) -> None:
        """Raises a `ZooError` if it cannot work here. Called before training, and never to build or load."""
        if self.extra and find_spec(self.extra) is None:
            raise ZooError(f'this logger needs a package that is missing: pip install "speczoo[{self.extra}]"')

    @abstractmethod
    def open(self, run: LoggedRun) -> None: ...

    @abstractmethod
    def write(self, step: int, values: Mapping[str, float], previews: Mapping[str, Path]) -> None:
        """Takes the figures and the PNG or GIF files of a step. Steps rise, and each comes once."""

    @abstractmethod
    def close(self, *, finished: bool) -> None:
        """Ends the visit, whether the run finished or was stopped."""
