"""The networks of a tokeniser of images. Shapes: d the length of a code, h and w the sides of the grid of tokens."""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from zoo.architectures.quantizer import CodeAutoencoder
from zoo.core.catalogue import register
from zoo.core.markers import Default

NARROWEST = 16


class ImageAutoencoder(CodeAutoencoder):
    """Maps images to one vector for every patch of `stride` by `stride` pixels, and back."""

    def serve(self, channels: int) -> None:
        """Fits itself to the channels of a space. A system calls it once, as it is built."""
        raise NotImplementedError

    def encode(self, images: Tensor) -> Tensor:
        """From (N, C, H, W) to (N, d, h, w)."""
        raise NotImplementedError

    def decode(self, codes: Tensor) -> Tensor:
        """The way back."""
        raise NotImplementedError


@register("architecture", "patch_autoencoder", example={"code_dim": 4, "stride": 4, "width": 8, "decoder_layers": 1})
class PatchAutoencoder(ImageAutoencoder):
    """An MLP reads each patch, and a convolutional decoder draws the image from all the codes together.

    A token that reads only its own patch stays true when its neighbours are drawn anew, as they are in inpainting.

    Args:
        code_dim: The length of a code.
        stride: The side of a patch.
        width: Channels on the grid of tokens. They halve as the decoder doubles the side.
        layers: Residual blocks of the encoder, which let a token see beyond its patch.
        decoder_layers: Residual blocks of the decoder.
    """

    def __init__(
        self,
        *,
        code_dim: Annotated[PositiveInt, Default("${system.codebook.width}")],
        stride: Literal[2, 4, 8, 16, 32] = 8,
        width: PositiveInt = 128,
        layers: NonNegativeInt = 0,
        decoder_layers: NonNegativeInt = 2,
    ) -> None:
        super().__init__()
        self.code_dim, self.stride, self.width = code_dim, stride, width
        self.encoder = nn.Sequential(
            *(nn.SiLU(), nn.Conv2d(width, width, 1)),
            *(_Residual(width) for _ in range(layers)),
            *(nn.SiLU(), nn.Conv2d(width, code_dim, 1)),
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(code_dim, width, 3, padding=1), *(_Residual(width) for _ in range(decoder_layers))
        )
        for _ in range(stride.bit_length() - 2):  # the last doubling is `write`
            narrower = max(width // 2, NARROWEST)
            self.decoder.append(_doubling(width, narrower))
            width = narrower
        self.last_width = width

    def serve(self, channels: int) -> None:
        self.read = nn.Conv2d(channels, self.width, self.stride, self.stride)
        self.write = _doubling(self.last_width, channels)

    def encode(self, images: Tensor) -> Tensor:
        return torch.as_tensor(self.encoder(self.read(images)))

    def decode(self, codes: Tensor) -> Tensor:
        return torch.as_tensor(self.write(self.decoder(codes * self.code_dim**0.5)))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, h: Tensor) -> Tensor:
        return torch.as_tensor(h + self.second(F.silu(self.first(F.silu(h)))))


def _doubling(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.SiLU(), nn.Conv2d(inputs, 4 * outputs, 3, padding=1), nn.PixelShuffle(2))
