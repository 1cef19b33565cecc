"""A space of images: what a diffusion model sees in place of the pixels."""

from typing import Annotated

import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.markers import Default
from zoo.spaces import ImageSpace


@register("space", "my_name", example={"size": 8, "channels": 3})
class MyName(ImageSpace):
    """Each 2×2 block of pixels as one cell, which halves the side and loses nothing.

    Args:
        size: The side of the images.
        channels: Channels of the images.
    """

    bound, deviation = 1.0, 0.5

    def __init__(
        self,
        *,
        size: Annotated[int, Field(ge=2, multiple_of=2), Default("${data.size}")],
        channels: Annotated[PositiveInt, Default("${data.channels}")],
    ) -> None:
        super().__init__()
        self.size, self.channels, self.shape = size, channels, (4 * channels, size // 2, size // 2)

    def encode(self, data: Tensor) -> Tensor:
        return F.pixel_unshuffle(data, 2)

    def decode(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, 2)
