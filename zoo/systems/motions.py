"""What the systems that work on motion share."""

from collections.abc import Mapping, Sequence
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ArgumentError, ZooError
from zoo.datasets.base import Batch, Dataset
from zoo.datasets.motions import MotionDataset
from zoo.losses.base import Term
from zoo.motion.clips import Clips
from zoo.motion.features import to_features
from zoo.motion.skeletons import Skeleton
from zoo.systems.base import Phase, System

Motion = Tensor | np.ndarray
"""Joint positions (frames, J, 3), in metres."""

CLIPS_AT_ONCE = 32
PREVIEW_CLIPS = 4
LARGEST_BODY = 10.0
"""In metres, between any two joints."""


class MotionSystem(System):
    """A system that reads or makes the motions of one skeleton, at one frame rate."""

    def __init__(self, *, skeleton: Skeleton, fps: float, losses: Mapping[str, Term], phases: Sequence[Phase]) -> None:
        super().__init__(losses=losses, phases=phases)
        self.skeleton, self.fps = skeleton, fps

    def check(self, data: Dataset | None) -> None:
        if data is None:
            return
        if not isinstance(data, MotionDataset):
            raise ArgumentError("type", "this system trains on motions, which the data set does not hold.")
        for name, mine in {"skeleton": self.skeleton.name, "fps": self.fps}.items():
            if mine != (theirs := getattr(data, name)):
                raise ZooError(f"it has the {name} {mine}, but the data has {theirs}. Make them agree.")

    def chunks(self, n: int, first: int = 0) -> list[range]:
        return in_chunks(n, first)

    @property
    def feature_fps(self) -> float | None:
        """The rate that its features' contacts and headings are adjusted to. None leaves them as published."""
        return self.fps

    def features_of(self, joints: Tensor) -> Tensor:
        """A row for every frame. Features hold the step to the next frame, so the last one is extrapolated."""
        if not joints.isfinite().all():
            raise ZooError("The motion holds NaN or infinite values.")
        if (span := float(torch.cdist(joints[0], joints[0]).max())) > LARGEST_BODY:
            raise ZooError(f"The body spans {span:.0f} metres. Give joint positions in metres, not centimetres.")
        return to_features(torch.cat([joints, 2 * joints[-1:] - joints[-2:][:1]]), self.skeleton, self.feature_fps)

    def clips(self, joints: Sequence[Tensor], captions: Sequence[str] = ()) -> Clips:
        return Clips([each.cpu() for each in joints], self.skeleton, self.fps, captions)

    def accept(self, motions: Motion | Sequence[Motion]) -> list[Tensor]:
        """Checks a user's motion, or several, and returns a list of float32 tensors on the CPU."""
        wanted = f"joint positions in metres, of shape (frames, {self.skeleton.joints}, 3)"
        if isinstance(motions, str | PathLike):
            raise ZooError(f"Expected {wanted}. zoo.motion.importing.read_motion reads them from a file.")
        lone = isinstance(motions, Tensor | np.ndarray) and motions.ndim != 4
        accepted = [
            torch.as_tensor(each).detach().to("cpu", torch.float32) for each in ([motions] if lone else motions)
        ]
        for shape in [tuple(each.shape) for each in accepted] or [()]:
            if shape[1:] != (self.skeleton.joints, 3) or not shape[0]:
                raise ZooError(f"Expected {wanted}, but got {shape}.")
        return accepted


def in_chunks(count: int, first: int = 0) -> list[range]:
    return [range(k, min(k + CLIPS_AT_ONCE, first + count)) for k in range(first, first + count, CLIPS_AT_ONCE)]


def shown(batch: Batch) -> Batch:
    """The few examples of a batch that a preview has room for, spread over it."""
    every = max(len(batch["frames"]) // PREVIEW_CLIPS, 1)
    return {name: value[::every][:PREVIEW_CLIPS] for name, value in batch.items()}
