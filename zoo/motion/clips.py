"""Motions on their way out."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from zoo.motion.skeletons import Skeleton


@dataclass(frozen=True)
class Clips:
    """Motions, with what it takes to draw them.

    Args:
        joints: The positions (frames, J, 3) of each, in metres.
        skeleton: Their skeleton.
        fps: Their frame rate.
        captions: A sentence for each, or none at all.
    """

    joints: Sequence[Tensor]
    skeleton: Skeleton
    fps: float
    captions: Sequence[str] = ()
