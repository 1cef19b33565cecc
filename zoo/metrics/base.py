"""The interface of metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.markers import interface
from zoo.core.runtime.host import true_fp32
from zoo.datasets.base import Dataset, EmptySplitError, Split, SplitName
from zoo.datasets.seen import Seen
from zoo.systems.abilities import require

Value = TypeVar("Value")

FEW = 100


class NotMeasurableError(ZooError):
    """The data lacks what a score needs, such as labels or enough examples."""


@dataclass(frozen=True)
class Score:
    """A figure, with all that it depends on.

    Args:
        name: What was measured. It is a published name, such as FID, only under the published protocol.
        value: The figure.
        protocol: How it was measured. Scores compare only when their protocols are equal.
        error: Its uncertainty, where known; each metric says of what sort.
        caveats: Reasons not to take it at face value.
    """

    name: str
    value: float
    protocol: Mapping[str, Any]
    error: float | None = None
    caveats: tuple[str, ...] = ()

    @property
    def figure(self) -> str:
        return f"{self.value:.4g}" + ("" if self.error is None else f" ± {self.error:.2g}")

    def __str__(self) -> str:
        return " ".join([self.name, self.figure, *(f"({caveat})" for caveat in self.caveats)])


@dataclass(frozen=True)
class Subject:
    """What is scored, against what. Metrics that are given the same subject share their samples and features.

    Args:
        system: A system, or an `ImageFiles`.
        data: The real data, if there is any.
        seed: Seeds the samples and every shuffle.
        replaced: Whether the user gave this data in place of what the system was trained on.
        seen: What the system was trained on, as far as its run recorded it.
    """

    system: Any
    data: Dataset | None = None
    seed: int = 0
    replaced: bool = False
    seen: Seen = field(default_factory=Seen)
    _shared: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    _caveats: set[str] = field(default_factory=set, repr=False)

    def scores(self, metric: "Metric") -> list[Score]:
        """A metric's scores, with the caveats of the splits that it asked for."""
        self._caveats.clear()
        with true_fp32():  # TF32, the default for convolutions on CUDA, moves scores
            found = metric(self)
        return [replace(score, caveats=(*score.caveats, *sorted(self._caveats))) for score in found]

    def split(self, name: SplitName, *, disjoint: bool = False) -> Split:
        """A split. A metric that fits on one and scores on the other asks for them `disjoint`."""
        try:
            split, caveats = self.shared(("split", name, disjoint), lambda: self._open(name, disjoint))
        except EmptySplitError as error:
            raise NotMeasurableError(str(error)) from error
        self._caveats.update(caveats)
        return split

    def _open(self, name: SplitName, disjoint: bool) -> tuple[Split, list[str]]:
        if (given := self.data) is None:
            raise NotMeasurableError("it needs real data. Give some with --data TYPE:PATH.")
        trained_on = self.system.trained_on
        own = [trained_on] if trained_on else []
        is_recorded = trained_on in self.seen.known
        data = given if self.replaced and is_recorded else self.shared("data", lambda: given.as_trained(own))
        same = trained_on is not None and trained_on == data.split("train").fingerprint
        if own and not (same or is_recorded or self.replaced):
            advice = "Restore it, or give data that the model has not seen with --data."
            raise ZooError(f"The data has changed since training, so its held-out part is not known. {advice}")
        split = data.whole(name) if self.replaced and not (same or disjoint) else data.split(name)
        if name == "train":
            return split, []
        seen = (self.seen | Seen(dict.fromkeys(own))).found_in(data)
        return seen.sift(split, is_own=same, is_fixed=data.test_is_fixed)

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._shared:
            self._shared[key] = compute()
        value: Value = self._shared[key]
        return value


@interface("metric")
class Metric(ABC):
    """Scores a system.

    Attributes:
        applies_to: The interfaces or abilities of which a system must have one, to be scored.
        score_names: The names that its scores may have, without any brackets. A study checks its "scores" by them.
    """

    applies_to: tuple[type, ...] = (object,)
    score_names: tuple[str, ...] | None = None

    def check(self, system: object) -> None:
        """Raises an `ArgumentError` if the metric does not apply. Reads nothing."""
        if not isinstance(system, self.applies_to):
            require(system, self.applies_to[0])

    def fetch(self, subject: Subject) -> None:  # noqa: B027
        """Gets the splits and weights that it will need, so that their absence shows before training."""

    @abstractmethod
    def __call__(self, subject: Subject) -> list[Score]:
        """The scores, which repeat under the subject's seed."""


def mean_score(name: str, values: Tensor, protocol: Mapping[str, Any]) -> Score:
    """The mean of one value for each example, with its standard error."""
    return ratio_score(name, values, torch.ones_like(values), protocol)


def ratio_score(name: str, above: Tensor, below: Tensor, protocol: Mapping[str, Any]) -> Score:
    """Σ above / Σ below over the examples, with its standard error by the delta method."""
    count, ratio = len(above), above.sum() / below.sum()
    error = float((above - ratio * below).std() / below.mean()) / count**0.5 if count > 1 else None
    return Score(name, float(ratio), protocol, error, (f"only {count} examples",) if count < FEW else ())
