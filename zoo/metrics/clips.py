"""What the scores of motions and of tokens share."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from torch import Tensor

from zoo.core.errors import ArgumentError
from zoo.core.runtime.devices import choose_precision
from zoo.datasets.base import Split, SplitName, chosen_rows
from zoo.datasets.motions import Motions
from zoo.metrics.base import Metric, NotMeasurableError, Subject
from zoo.systems.abilities import takes
from zoo.systems.motion_family import MotionGenerator

Samples = Annotated[int, Field(ge=2)]


class SplitMetric(Metric):
    """Scores a system on the examples of a split.

    Args:
        samples: How many clips or images, at most.
        split: The split that they come from.
    """

    def __init__(self, *, samples: Samples = 5000, split: SplitName = "test") -> None:
        self.samples, self.split = samples, split

    def examples(self, subject: Subject) -> Split:
        subject.system.check(subject.data)
        return subject.split(self.split)

    def fetch(self, subject: Subject) -> None:
        self.examples(subject)

    def rows(self, subject: Subject) -> np.ndarray:
        return chosen_rows(len(self.examples(subject)), self.samples)

    def protocol(self, subject: Subject) -> dict[str, Any]:
        data = {"split": self.split, "data": self.examples(subject).fingerprint[:16]}
        precision = choose_precision(subject.system.precision, subject.system.device)
        return {"samples": len(self.rows(subject)), **data, "precision": precision}


class ClipMetric(SplitMetric):
    """Scores the motions that a system generates for the clips of a split."""

    applies_to = (MotionGenerator,)
    needs_text = False

    def check(self, system: object) -> None:
        super().check(system)
        if self.needs_text and takes(system) != "text":
            raise ArgumentError("type", "it needs a system whose conditioner takes text.")

    def motions(self, subject: Subject) -> Motions:
        split = self.examples(subject)
        assert isinstance(split, Motions)
        return split

    def sampling_protocol(self, subject: Subject) -> dict[str, Any]:
        return {**self.protocol(subject), "seed": subject.seed, **subject.system.protocol()}


def generated(subject: Subject, split: Motions, rows: np.ndarray) -> list[Tensor]:
    """The features of a motion generated for the first caption and the length of each clip. Metrics share them."""
    reads_text = takes(subject.system) == "text"
    if reads_text and not all(split.captions):
        raise NotMeasurableError("it needs a caption for every clip.")
    captions, lengths = [split.captions[row][0] for row in rows if reads_text], split.lengths[rows].tolist()
    key = ("motions", split.fingerprint, len(rows))
    return subject.shared(key, lambda: generate_features(subject.system, captions, lengths, subject.seed))


def generate_features(
    system: MotionGenerator, captions: list[str], lengths: list[int], seed: int, first: int = 0
) -> list[Tensor]:
    """A system that takes no text draws as it likes."""
    request = {"caption": captions} if takes(system) == "text" else None
    return [each.cpu() for each in system.draw(request, lengths, seed, first)]
