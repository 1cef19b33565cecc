"""The generator of StackGAN-v2 (Zhang et al., 2018)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from zoo.architectures.adversarial import Drawing, GANGenerator
from zoo.architectures.dcgan import Channels, Size
from zoo.architectures.layers import ConditionedConv, UpConv
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default

SMALLEST_SIDE = 8
EXAMPLE = {"size": 16, "channels": 3, "branches": 2, "width": 4, "condition_dim": 4}


@dataclass(frozen=True)
class TreeDrawing(Drawing):
    """With the first feature map h_0, the input y = [c, z], and the μ and ln σ² that c was drawn from."""

    features: Tensor
    y: Tensor
    mu: Tensor
    log_variance: Tensor


class TreeGenerator(GANGenerator):
    """Maps y = [c, z] to its first feature map h_0, and to images at each of `sizes`, smallest first.

    Its latent is [ε, z], and c = μ + σ·ε. Without a condition, c = ε.

    Attributes:
        width: Channels of h_0, which has the first of the sizes.
    """

    text_dim: int
    condition_dim: int
    noise_dim: int
    width: int
    sizes: list[int]

    def condition(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """μ and ln σ² of c, for sentence embeddings (N, text_dim)."""
        raise NotImplementedError

    def serve(self, condition_width: int) -> None:
        if condition_width != self.text_dim:
            raise ArgumentError("text_dim", f"the conditioner gives {condition_width}. Match it.")
        self.size, self.latent_dim = self.sizes[-1], self.condition_dim + self.noise_dim

    def draw(self, z: Tensor, condition: Tensor | None) -> TreeDrawing:
        epsilon, noise = z.split([self.condition_dim, self.noise_dim], 1)
        mu, log_variance = [torch.zeros_like(epsilon)] * 2 if condition is None else self.condition(condition)
        y = torch.cat([mu + (log_variance / 2).exp() * epsilon, noise], 1)
        features, images = self(y)
        return TreeDrawing(images, features, y, mu, log_variance)


@register("architecture", "stack_generator", example=EXAMPLE | {"text_dim": 6})
class StackGenerator(TreeGenerator):
    """Conditioning augmentation, a trunk from 4×4, and branches that each double the side and halve the width.

    Args:
        size: The side of the largest images.
        channels: Channels of the images.
        text_dim: The length of a sentence embedding. A system sets it to that of its conditioner's vectors.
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
        text_dim: Annotated[PositiveInt | None, Default("${system.text_encoder.width}")] = None,
        branches: Annotated[int, Field(ge=1, le=6)] = 2,
        width: PositiveInt = 64,
        condition_dim: PositiveInt = 128,
        noise_dim: PositiveInt = 100,
        blocks: NonNegativeInt = 2,
    ) -> None:
        super().__init__()
        self.text_dim, self.condition_dim, self.noise_dim = text_dim or 0, condition_dim, noise_dim
        self.width, self.channels, self.sizes = width, channels, scale_sizes(size, branches)
        if width % (1 << branches - 1):
            raise ArgumentError("width", f"each branch halves it. Use a multiple of {1 << branches - 1}.")
        trunk = [width * self.sizes[0] // side for side in doublings(4, self.sizes[0])]
        widths = [width >> branch for branch in range(branches)]
        self.augment = self._augmentation()
        self.project = nn.Sequential(
            nn.Linear(condition_dim + noise_dim, 32 * trunk[0], bias=False), nn.BatchNorm1d(32 * trunk[0]), nn.GLU(1)
        )
        self.trunk = nn.Sequential(*(_up(inputs, outputs) for inputs, outputs in pairwise(trunk)))
        self.branches = nn.ModuleList(Branch(each, condition_dim, blocks) for each in widths[:-1])
        self.heads = nn.ModuleList(nn.Conv2d(each, channels, 3, padding=1, bias=False) for each in widths)
        initialise(self)

    def serve(self, condition_width: int) -> None:
        if condition_width != self.text_dim:
            self.text_dim = condition_width
            self.augment = self._augmentation()
            initialise(self.augment)
        super().serve(condition_width)

    def _augmentation(self) -> nn.Module:
        return nn.Linear(self.text_dim, 4 * self.condition_dim) if self.text_dim else nn.Identity()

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
            nn.Sequential(conv3x3(width, 2 * width), NormGate(width), conv3x3(width, width), nn.BatchNorm2d(width))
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


def scale_sizes(size: int, branches: int) -> list[int]:
    if size >> branches - 1 < SMALLEST_SIDE:
        most = len(doublings(SMALLEST_SIDE, size))
        raise ArgumentError("branches", f"the smallest would be under {SMALLEST_SIDE} pixels. Use at most {most}.")
    return doublings(size >> branches - 1, size)


def doublings(first: int, last: int) -> list[int]:
    return [first << k for k in range((last // first).bit_length())]


def conv3x3(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


def _up(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(UpConv(inputs, 2 * outputs, bias=False), NormGate(outputs))


def initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.orthogonal_(layer.weight)
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1, 0.02)
        if isinstance(layer, nn.Linear) and layer.bias is not None:
            nn.init.zeros_(layer.bias)
    network.to(memory_format=torch.channels_last)
