"""The interfaces of spaces.

A batch in a space is one tensor x. Images are (N, C, H, W). Motions differ in length, so their frames are packed end
to end as (S, W), with a `Layout` that says whose each is. No loss or sampler ever meets padding.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.architectures.sequences import Layout
from zoo.core.markers import interface
from zoo.datasets.base import Batch, Split
from zoo.motion.skeletons import Skeleton


@interface("space")
class Space(nn.Module):
    """A fixed map from data to what a system models, and back.

    Attributes:
        shape: Of one row of x.
        bound: x lies within ± this, which a sampler's `clip` keeps to.
        deviation: About the standard deviation of x: EDM's σ_data.
    """

    shape: tuple[int, ...]
    bound = math.inf
    deviation = 1.0

    def prepare(self, split: Split) -> None:
        """Takes what it needs from the training data, such as its statistics, before the first step."""

    def attach(self, split: Split) -> None:
        """Readies what it does not save, such as caches, whenever training starts or resumes."""

    def encode(self, data: Tensor) -> Tensor:
        """x, of images or of motion features."""
        raise NotImplementedError

    def decode(self, x: Tensor) -> Tensor:
        """The way back, with gradients."""
        raise NotImplementedError

    def read(self, batch: Batch) -> tuple[Tensor, Layout | None]:
        """x of a data set's batch, and its layout if its rows are frames."""
        raise NotImplementedError


class ImageSpace(Space):
    """A space of square images in [−1, 1]. x is (N, *shape), with shape = (channels, side, side) of its own.

    Attributes:
        size: The side of the images.
        channels: Channels of the images.
    """

    size: int
    channels: int

    def read(self, batch: Batch) -> tuple[Tensor, None]:
        return self.encode(batch["image"]), None

    def covering(self, mask: Tensor) -> Tensor:
        """The cells of x that a mask (N, 1, H, W) of pixels touches."""
        return F.adaptive_max_pool2d(mask.to(torch.float32), self.shape[1:]).bool()


class MotionSpace(Space):
    """A space of motion features (…, W), in which each frame is mapped by itself.

    Attributes:
        skeleton: Whose features they are.
        fps: Frames per second.
        max_frames: The longest motion.
    """

    skeleton: Skeleton
    fps: float
    max_frames: int

    def read(self, batch: Batch) -> tuple[Tensor, Layout]:
        frames = Layout(batch["frames"], batch["features"].device)
        return self.encode(frames.pack(batch["features"])), frames
