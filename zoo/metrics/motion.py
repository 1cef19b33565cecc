"""Scores of generated motions that need no evaluator. Distances are in centimetres."""

import torch
from torch import Tensor

from zoo.core.catalogue import register
from zoo.datasets import gaits
from zoo.datasets.base import SplitName
from zoo.metrics.base import NotMeasurableError, Score, Subject, mean_score, ratio_score
from zoo.metrics.clips import ClipMetric, Samples, generated
from zoo.motion.features import to_joints
from zoo.motion.skeletons import Skeleton

CENTIMETRES = 100
GROUNDED = 0.05
"""A foot within this many metres of a clip's lowest foot counts as on the floor."""


@register("metric", "smoothness")
class Smoothness(ClipMetric):
    """Jitter and foot sliding of motions generated for a split's captions and lengths, beside its real clips.

    Jitter is the mean acceleration of the joints, in cm/frame². Sliding is the mean horizontal step, in cm/frame, of
    a foot within 5 cm of the floor. The errors are standard errors.
    """

    score_names = ("jitter", "foot_sliding")

    def __init__(self, *, samples: Samples = 1000, split: SplitName = "test") -> None:
        super().__init__(samples=samples, split=split)

    def __call__(self, subject: Subject) -> list[Score]:
        system, split, rows = subject.system, self.motions(subject), self.rows(subject)
        protocol = self.sampling_protocol(subject)
        sides = {"": generated(subject, split, rows), "[real]": [split.clip(row) for row in rows]}
        measured = {side: torch.stack([roughness(f, system.skeleton) for f in each]).T for side, each in sides.items()}
        scores = [
            ratio_score(name + side, CENTIMETRES * values[row], values[row + 1].clamp(min=1e-9), protocol)
            for name, row in {"jitter": 0, "foot_sliding": 2}.items()
            for side, values in measured.items()
        ]
        return [*scores, ratio_score("jitter[ratio]", measured[""][0], measured["[real]"][0], protocol)]


@register("metric", "gait_obedience")
class GaitObedience(ClipMetric):
    """The share of the gaits' captions whose action and direction, measured from the joints, come out right."""

    score_names = ("gait_obedience",)
    needs_text = True

    def fetch(self, subject: Subject) -> None:
        if not all(captions and set(captions) <= gaits.CAPTIONS.keys() for captions in self.motions(subject).captions):
            raise NotMeasurableError("it needs the captions of the built-in gaits.")

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        system, split, rows = subject.system, self.motions(subject), self.rows(subject)
        asked = [gaits.CAPTIONS[split.captions[row][0]] for row in rows]
        found = [
            gaits.measure(to_joints(each, system.skeleton), system.fps) for each in generated(subject, split, rows)
        ]
        right = torch.tensor([mine[:2] == theirs[:2] for mine, theirs in zip(found, asked, strict=True)])
        return [mean_score("gait_obedience", right.float(), self.sampling_protocol(subject))]


def roughness(features: Tensor, skeleton: Skeleton) -> Tensor:
    """The sum and the count of a clip's accelerations, then those of its grounded feet's steps."""
    joints = to_joints(features, skeleton)
    feet, acceleration = joints[:, skeleton.feet], joints.diff(2, 0).norm(dim=-1).mean(-1)
    low = feet[..., 1] < feet[..., 1].min() + GROUNDED
    grounded = low[1:] & low[:-1]
    sliding = feet.diff(dim=0)[..., ::2].norm(dim=-1)[grounded]
    return torch.tensor([acceleration.sum(), len(acceleration), sliding.sum(), len(sliding)])
