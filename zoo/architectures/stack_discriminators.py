"""The discriminators of StackGAN-v2 (Zhang et al., 2018)."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from zoo.architectures.adversarial import Discriminators
from zoo.architectures.dcgan import Channels, Size
from zoo.architectures.layers import ConditionedConv
from zoo.architectures.stackgan import EXAMPLE, conv3x3, doublings, initialise, scale_sizes
from zoo.core.catalogue import register
from zoo.core.markers import Default, Mark
from zoo.kernels.strided import HalvingConv

Branches = Annotated[int, Field(ge=1, le=6)]
Normalization = Literal["batch", "layer"]


@register("architecture", "stack_discriminators", example=EXAMPLE)
class StackDiscriminators(Discriminators):
    """For each scale, stride-2 convolutions down to 4×4, and a conditional and an unconditional head.

    Args:
        size: The side of the largest images.
        channels: Channels of the images.
        branches: How many sizes it judges; null for one.
        condition_dim: The length of μ. A system sets it to that of its condition.
        width: Channels of the first feature map. They double down to 4×4, and return to at most 8·width.
        normalization: "layer" suits a gradient penalty, since batch statistics tie the samples' gradients together.
    """

    def __init__(
        self,
        *,
        size: Size,
        channels: Channels,
        branches: Annotated[Branches | None, Default("${system.generator.branches}")] = None,
        condition_dim: Annotated[PositiveInt | None, Default("${system.generator.condition_dim}")] = None,
        width: PositiveInt = 64,
        normalization: Annotated[Normalization, Mark.ADDED] = "batch",
    ) -> None:
        super().__init__()
        self.channels, self.sizes = channels, scale_sizes(size, branches or 1)
        self.width, self.normalization = width, normalization
        self._build(condition_dim or 0)

    def serve(self, condition_width: int) -> None:
        if condition_width != self.condition_dim:
            self._build(condition_width)

    def _build(self, condition_dim: int) -> None:
        self.condition_dim = condition_dim
        self.scales = nn.ModuleList(
            Scale(side, self.channels, self.width, condition_dim, self.normalization) for side in self.sizes
        )
        initialise(self)

    def features(self, images: list[Tensor]) -> list[Tensor]:
        return [
            scale.get_submodule("body")(image.contiguous(memory_format=torch.channels_last))
            for scale, image in zip(self.scales, images, strict=True)
        ]

    def forward(self, features: list[Tensor], condition: Tensor | None) -> Tensor:
        logits = torch.stack([scale(h, condition) for scale, h in zip(self.scales, features, strict=True)], 1)
        return logits.to(torch.promote_types(logits.dtype, torch.float32))


class Scale(nn.Module):
    """The discriminator of one size."""

    def __init__(self, side: int, channels: int, width: int, condition_dim: int, normalization: Normalization) -> None:
        super().__init__()
        widths = [width * each // 4 for each in doublings(4, side // 2)]
        self.body = nn.Sequential(nn.Conv2d(channels, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True))
        for inputs, outputs in pairwise(widths):
            self.body.extend([HalvingConv(inputs, outputs, 4, bias=False), _norm_leak(outputs, normalization)])
        for inputs, outputs in pairwise(widths[:2:-1]):
            self.body.extend([conv3x3(inputs, outputs), _norm_leak(outputs, normalization)])
        top = min(widths[-1], 8 * width)
        if condition_dim:
            self.join, self.joined = ConditionedConv(condition_dim, top, top), _norm_leak(top, normalization)
            self.conditional = nn.Conv2d(top, 1, 4)
        self.unconditional = nn.Conv2d(top, 1, 4)

    def forward(self, h: Tensor, condition: Tensor | None) -> Tensor:
        heads = [] if condition is None else [self.conditional(self.joined(self.join(h, condition)))]
        return torch.cat([*heads, self.unconditional(h)], 1).flatten(1)


def _norm_leak(width: int, normalization: Normalization) -> nn.Module:
    norm = nn.BatchNorm2d(width) if normalization == "batch" else nn.GroupNorm(1, width)
    return nn.Sequential(norm, nn.LeakyReLU(0.2, inplace=True))
