"""The spaces of the data itself."""

from typing import Annotated

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from zoo.core.catalogue import register
from zoo.core.markers import Default, Mark
from zoo.datasets.base import Split
from zoo.datasets.motions import Frames, Motions, Rate
from zoo.motion.skeletons import SKELETONS, SkeletonName
from zoo.spaces.base import ImageSpace, MotionSpace


@register("space", "pixels", example={"size": 8, "channels": 3})
class Pixels(ImageSpace):
    """The images as they are, in [−1, 1].

    Args:
        size: The side of the images.
        channels: Channels of the images.
        deviation: σ_data, for EDM's preconditioning and loss.
    """

    bound = 1.0

    def __init__(
        self,
        *,
        size: Annotated[PositiveInt, Default("${data.size}"), Mark.ADJUSTABLE],
        channels: Annotated[PositiveInt, Default("${data.channels}")],
        deviation: PositiveFloat = 0.5,
    ) -> None:
        super().__init__()
        self.size, self.channels, self.shape, self.deviation = size, channels, (channels, size, size), deviation

    def encode(self, data: Tensor) -> Tensor:
        return data

    def decode(self, x: Tensor) -> Tensor:
        return x


@register("space", "motion_features", example={"skeleton": "humanml3d", "fps": 20, "max_frames": 16})
class MotionFeatures(MotionSpace):
    """HumanML3D's features of each frame (Guo et al., 2022), standardised over the training clips.

    Args:
        skeleton: Whose features they are.
        fps: Frames per second.
        max_frames: The longest motion.
    """

    def __init__(
        self,
        *,
        skeleton: Annotated[SkeletonName, Default("${data.skeleton}")],
        fps: Annotated[Rate, Default("${data.fps}")],
        max_frames: Annotated[Frames, Default("${data.max_frames}"), Mark.ADJUSTABLE],
    ) -> None:
        super().__init__()
        self.skeleton, self.fps, self.max_frames = SKELETONS[skeleton], fps, max_frames
        self.shape = (self.skeleton.width,)
        self.mean, self.std = nn.Buffer(torch.zeros(self.shape)), nn.Buffer(torch.ones(self.shape))

    def prepare(self, split: Split) -> None:
        assert isinstance(split, Motions)
        mean, std = split.statistics()
        self.mean.copy_(mean)
        self.std.copy_(std)

    def encode(self, data: Tensor) -> Tensor:
        return (data - self.mean) / self.std

    def decode(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.mean, x, self.std)
