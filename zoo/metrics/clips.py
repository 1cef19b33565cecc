"""What the scores of motion systems share."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.core.runtime.devices import choose_precision
from zoo.datasets.base import SplitName, chosen_rows
from zoo.datasets.motions import Motions
from zoo.metrics.base import Metric, NotMeasurableError, Subject
from zoo.systems.abilities import takes
from zoo.systems.motion_family import MotionGenerator
from zoo.systems.motion_tokenizer import MotionTokenizer
from zoo.systems.motions import MotionSystem, whole_clips
from zoo.systems.tokenized import Tokenized

Samples = Annotated[int, Field(ge=2)]


class ClipMetric(Metric):
    """Scores a system on the clips of a split.

    Args:
        samples: How many clips, at most.
        split: The split that they come from.
    """

    def __init__(self, *, samples: Samples = 5000, split: SplitName = "test") -> None:
        self.samples, self.split = samples, split

    def motions(self, subject: Subject) -> Motions:
        assert isinstance(subject.system, MotionSystem)
        subject.system.check(subject.data)
        split = subject.split(self.split)
        assert isinstance(split, Motions)
        return split

    def fetch(self, subject: Subject) -> None:
        self.motions(subject)

    def rows(self, subject: Subject) -> np.ndarray:
        return chosen_rows(len(self.motions(subject)), self.samples)

    def tokenized(self, subject: Subject) -> Iterator[tuple[Tensor, Layout, Tensor]]:
        """Padded features, their layout and their packed tokens, with the system ready for inference."""
        system = subject.system
        with system.inference():
            for batch in whole_clips(self.motions(subject), self.rows(subject)):
                features, frames = batch["features"].to(system.device), Layout(batch["frames"], system.device)
                yield features, frames, tokenizer_of(system).encode(features, frames)

    def protocol(self, subject: Subject) -> dict[str, Any]:
        data = {"split": self.split, "data": self.motions(subject).fingerprint[:16]}
        precision = choose_precision(subject.system.precision, subject.system.device)
        return {"samples": len(self.rows(subject)), **data, "precision": precision}

    def sampling_protocol(self, subject: Subject) -> dict[str, Any]:
        """The protocol of a score of generated motions."""
        return {**self.protocol(subject), "seed": subject.seed, **subject.system.protocol()}


def tokenizer_of(system: MotionTokenizer | Tokenized) -> MotionTokenizer:
    return system.tokenizer if isinstance(system, Tokenized) else system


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
