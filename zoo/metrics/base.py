"""The interface of metrics."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from zoo.core.markers import interface
from zoo.datasets.base import Dataset
from zoo.systems.base import System


@dataclass(frozen=True)
class Score:
    """A figure, with all that it depends on.

    Args:
        name: What was measured.
        value: The figure.
        protocol: How it was measured. Scores compare only when their protocols are equal.
        error: Its standard error, where known.
    """

    name: str
    value: float
    protocol: Mapping[str, Any]
    error: float | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.value:.4g}" + ("" if self.error is None else f" ± {self.error:.2g}")


@interface("metric")
class Metric(ABC):
    """Scores a system."""

    def check(self, system: System) -> None:  # noqa: B027
        """Raises a `ZooError` if the metric does not apply to this system. Reads nothing."""

    def fetch(self, data: Dataset) -> None:  # noqa: B027
        """Gets the splits and weights that it will need, so that their absence shows before training."""

    @abstractmethod
    def __call__(self, system: Any, data: Dataset, *, seed: int = 0) -> list[Score]:
        """The scores, which repeat under a seed."""
