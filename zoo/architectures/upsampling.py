"""A generator that doubles and convolves, which leaves none of a transposed convolution's chequerboard."""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.adversarial import Generator, joined
from zoo.architectures.dcgan import EXAMPLE, LATENT_DIM, Channels, LatentDim, Size
from zoo.architectures.layers import UpConv
from zoo.core.catalogue import register


@register("architecture", "upsampling_generator", example=EXAMPLE)
class UpsamplingGenerator(Generator):
    """A linear layer to 4×4, then rounds of doubling, 3×3 convolution, batch normalisation and SiLU.

    Each round halves the width. A condition is joined to z.

    Args:
        size: The side of the images.
        channels: Channels of the images.
        latent_dim: The length of z.
        width: Channels of the last feature map, which has the side of the images.
    """

    def __init__(
        self, *, size: Size, channels: Channels, latent_dim: LatentDim = LATENT_DIM, width: PositiveInt = 32
    ) -> None:
        super().__init__()
        self.size, self.channels, self.latent_dim = size, channels, latent_dim
        widths = [width << level for level in reversed(range(size.bit_length() - 2))]
        self.project = nn.Linear(latent_dim, 16 * widths[0], bias=False)
        self.body = nn.Sequential(nn.BatchNorm2d(widths[0]), nn.SiLU())
        for inputs, outputs in pairwise(widths):
            self.body.extend([UpConv(inputs, outputs, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()])
        self.body.append(nn.Conv2d(width, channels, 3, padding=1))
        self.to(memory_format=torch.channels_last)

    def serve(self, condition_width: int) -> None:
        if condition_width:
            self.project = nn.Linear(self.latent_dim + condition_width, self.project.out_features, bias=False)

    def forward(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        start = self.project(joined(z, condition)).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        return torch.tanh(self.body(start).to(z.dtype))
