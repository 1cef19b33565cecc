"""The generator and discriminators of StackGAN-v2 (Zhang et al., 2018)."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from zoo.architectures.layers import ConditionedConv, UpConv
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, interface
from zoo.kernels.strided import HalvingConv

Size = Annotated[Literal[16, 32, 64, 128, 256], Default("${data.size}")]
Channels = Annotated[PositiveInt, Default("${data.channels}")]

SMALLEST_SIDE = 8
EXAMPLE = {"size": 16, "channels": 3, "branches": 2, "width": 4, "condition_dim": 4}


@interface("architecture")
class TreeGenerator(nn.Module):
    """Maps y = [c, z] to its first feature map h_0, and to images at each of `sizes`, smallest first.

    Attributes:
        width: Channels of h_0, which has the first of the sizes.
    """

    text_dim: int
    condition_dim: int
    noise_dim: int
    width: int
    channels: int
    sizes: list[int]

    def condition(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """μ and ln σ² of c, for sentence embeddings (N, text_dim)."""
        raise NotImplementedError


@interface("architecture")
class Discriminators(nn.Module):
    """Judges images at each of `sizes`, alone and against a sentence's μ."""

    condition_dim: int
    channels: int
    sizes: list[int]

    def features(self, images: list[Tensor]) -> list[Tensor]:
        """The work on the images that does not depend on the sentence, for each scale."""
        raise NotImplementedError

    def forward(self, features: list[Tensor], mu: Tensor) -> Tensor:
        """Logits (N, scales, 2): conditional, then unconditional."""
        raise NotImplementedError


@register("architecture", "stack_generator", example=EXAMPLE | {"text_dim": 6})
class StackGenerator(TreeGenerator):
    """Conditioning augmentation, a trunk from 4×4, and branches that each double the side and halve the width.

    Args:
        size: The side of the largest images.
        channels: Channels of the images.
        text_dim: The length of a sentence embedding.
        branches: How many sizes it draws.
        width: Channels of the first branch's feature map.
        condition_dim: The length of c.
        noise_dim: The length of z.
        blocks: Residual blocks in each later branch.
    """

    def __init__(
        self,
        *,
        size: Size,
        channels: Channels,
        text_dim: Annotated[PositiveInt, Default("${system.text_encoder.width}")],
        branches: Annotated[int, Field(ge=1, le=6)] = 2,
        width: PositiveInt = 64,
        condition_dim: PositiveInt = 128,
        noise_dim: PositiveInt = 100,
        blocks: NonNegativeInt = 2,
    ) -> None:
        super().__init__()
        self.text_dim, self.condition_dim, self.noise_dim = text_dim, condition_dim, noise_dim
        self.width, self.channels, self.sizes = width, channels, _sizes(size, branches)
        if width % (1 << branches - 1):
            raise ArgumentError("width", f"each branch halves it. Use a multiple of {1 << branches - 1}.")
        trunk = [width * self.sizes[0] // side for side in _doublings(4, self.sizes[0])]
        widths = [width >> branch for branch in range(branches)]
        self.augment = nn.Linear(text_dim, 4 * condition_dim)
        self.project = nn.Sequential(
            nn.Linear(condition_dim + noise_dim, 32 * trunk[0], bias=False), nn.BatchNorm1d(32 * trunk[0]), nn.GLU(1)
        )
        self.trunk = nn.Sequential(*(_up(inputs, outputs) for inputs, outputs in pairwise(trunk)))
        self.branches = nn.ModuleList(Branch(each, condition_dim, blocks) for each in widths[:-1])
        self.heads = nn.ModuleList(nn.Conv2d(each, channels, 3, padding=1, bias=False) for each in widths)
        _initialise(self)

    def condition(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        mu, log_variance = F.glu(self.augment(embedding)).to(embedding.dtype).chunk(2, 1)
        return mu, log_variance

    def forward(self, y: Tensor) -> tuple[Tensor, list[Tensor]]:
        start = self.project(y).unflatten(1, (-1, 4, 4)).contiguous(memory_format=torch.channels_last)
        maps = [self.trunk(start)]
        for branch in self.branches:
            maps.append(branch(maps[-1], y[:, : self.condition_dim]))
        return maps[0], [torch.tanh(head(h).to(y.dtype)) for head, h in zip(self.heads, maps, strict=True)]


class Branch(nn.Module):
    """Joins c to a feature map, refines it, and doubles its side."""

    def __init__(self, width: int, condition_dim: int, blocks: int) -> None:
        super().__init__()
        self.join, self.gate = ConditionedConv(condition_dim, width, 2 * width), NormGate(width)
        self.blocks = nn.ModuleList(
            nn.Sequential(_conv(width, 2 * width), NormGate(width), _conv(width, width), nn.BatchNorm2d(width))
            for _ in range(blocks)
        )
        self.up = _up(width, width // 2)

    def forward(self, h: Tensor, c: Tensor) -> Tensor:
        h = self.gate(self.join(h, c))
        for block in self.blocks:
            h = block(h).add_(h)
        return torch.as_tensor(self.up(h))


class NormGate(nn.BatchNorm2d):
    """Batch normalisation of twice the width, then a gated linear unit."""

    def __init__(self, width: int) -> None:
        super().__init__(2 * width)

    def forward(self, h: Tensor) -> Tensor:
        # Gated along the last axis, since GLU's backward pass would otherwise leave the channels-last layout.
        return F.glu(super().forward(h).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


@register("architecture", "stack_discriminators", example=EXAMPLE)
class StackDiscriminators(Discriminators):
    """For each scale, stride-2 convolutions down to 4×4, and a conditional and an unconditional head.

    Args:
        size: The side of the largest images.
        channels: Channels of the images.
        branches: How many sizes there are.
        condition_dim: The length of μ.
        width: Channels of the first feature map. They double down to 4×4, and return to at most 8·width.
    """

    def __init__(
        self,
        *,
        size: Size,
        channels: Channels,
        branches: Annotated[int, Field(ge=1, le=6), Default("${system.generator.branches}")],
        condition_dim: Annotated[PositiveInt, Default("${system.generator.condition_dim}")],
        width: PositiveInt = 64,
    ) -> None:
        super().__init__()
        self.condition_dim, self.channels, self.sizes = condition_dim, channels, _sizes(size, branches)
        self.scales = nn.ModuleList(Scale(side, channels, width, condition_dim) for side in self.sizes)
        _initialise(self)

    def features(self, images: list[Tensor]) -> list[Tensor]:
        return [
            scale.get_submodule("body")(image.contiguous(memory_format=torch.channels_last))
            for scale, image in zip(self.scales, images, strict=True)
        ]

    def forward(self, features: list[Tensor], mu: Tensor) -> Tensor:
        return torch.stack([scale(h, mu) for scale, h in zip(self.scales, features, strict=True)], 1).to(mu.dtype)


class Scale(nn.Module):
    """The discriminator of one size."""

    def __init__(self, side: int, channels: int, width: int, condition_dim: int) -> None:
        super().__init__()
        widths = [width * each // 4 for each in _doublings(4, side // 2)]
        self.body = nn.Sequential(nn.Conv2d(channels, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True))
        for inputs, outputs in pairwise(widths):
            self.body.extend([HalvingConv(inputs, outputs, 4, bias=False), _norm_leak(outputs)])
        for inputs, outputs in pairwise(widths[:2:-1]):
            self.body.extend([_conv(inputs, outputs), _norm_leak(outputs)])
        top = min(widths[-1], 8 * width)
        self.join, self.joined = ConditionedConv(condition_dim, top, top), _norm_leak(top)
        self.conditional, self.unconditional = nn.Conv2d(top, 1, 4), nn.Conv2d(top, 1, 4)

    def forward(self, h: Tensor, mu: Tensor) -> Tensor:
        return torch.cat([self.conditional(self.joined(self.join(h, mu))), self.unconditional(h)], 1).flatten(1)


def _sizes(size: int, branches: int) -> list[int]:
    if size >> branches - 1 < SMALLEST_SIDE:
        most = len(_doublings(SMALLEST_SIDE, size))
        raise ArgumentError("branches", f"the smallest would be under {SMALLEST_SIDE} pixels. Use at most {most}.")
    return _doublings(size >> branches - 1, size)


def _doublings(first: int, last: int) -> list[int]:
    return [first << k for k in range((last // first).bit_length())]


def _conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


def _up(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(UpConv(inputs, 2 * outputs, bias=False), NormGate(outputs))


def _norm_leak(width: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width), nn.LeakyReLU(0.2, inplace=True))


def _initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(layer.weight)
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1, 0.02)
        if isinstance(layer, nn.Linear) and layer.bias is not None:
            nn.init.zeros_(layer.bias)
    network.to(memory_format=torch.channels_last)
