"""Distances between images, over the pixels that a mask marks as valid."""

from pathlib import Path
from typing import Annotated, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from zoo.architectures.backbones import Backbone
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import interface


@interface("architecture")
class Distance(nn.Module):
    """Maps images and targets (N, C, H, W), and a mask (N, 1, H, W), to a scalar."""


@register("architecture", "pixel_distance")
class PixelDistance(Distance):
    """Σ m·(image − target)² / Σ m, over every element."""

    def forward(self, images: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        return masked_mean((images - targets).square(), mask)


@register("architecture", "perceptual_distance", example={"model": "test_resnet.r160_in1k"})
class PerceptualDistance(Distance):
    """The squared distance between unit-length features of a frozen timm network, averaged over its levels.

    It is LPIPS (Zhang et al., 2018) without the learned channel weights. Invalid pixels are blanked in both
    images, so that they reach no feature.

    Args:
        model: Its name in timm.
        levels: Which of its feature maps to compare, counting from the finest.
        size: The side that images are resized to; null takes the side that it was trained at.
        weights: A file of its weights, for a machine that cannot reach the hub.
    """

    def __init__(
        self,
        *,
        model: str = "resnet18.a1_in1k",
        levels: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (0, 1, 2),
        size: PositiveInt | None = 128,
        weights: Path | None = None,
    ) -> None:
        super().__init__()
        try:
            self.backbone = Backbone(
                model, size, pretrained=True, weights=weights, features_only=True, out_indices=levels
            )
        except (AssertionError, IndexError, RuntimeError) as error:
            raise ArgumentError("levels", f"{model} does not offer these feature maps. Choose others.") from error
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        distances = []
        for mine, theirs in zip(self.backbone(images * mask), self.backbone(targets * mask), strict=True):
            gap = (F.normalize(mine, eps=1e-6) - F.normalize(theirs, eps=1e-6)).square().sum(1, keepdim=True)
            distances.append(masked_mean(gap, F.interpolate(mask, gap.shape[2:], mode="bilinear", antialias=True)))
        return torch.stack(distances).mean()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.expand_as(values).sum().clamp(min=1)
