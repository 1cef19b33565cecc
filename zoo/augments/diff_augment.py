"""Differentiable augmentation with a fixed policy."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from zoo.augments.base import Augment
from zoo.core.catalogue import register
from zoo.core.markers import Probability
from zoo.core.runtime.randomness import Draws


@register("augment", "diff_augment")
class DiffAugment(Augment):
    """DiffAugment (Zhao et al., 2020): colour, translation and cutout, on every image. 0 turns each off.

    Brightness moves by up to ±colour/2. Saturation is scaled by 1 ± colour, and contrast by 1 ± colour/2. What a shift
    uncovers, and the cutout, are grey.

    Args:
        colour: The strength of the changes of colour.
        translation: The largest shift along each axis, as a fraction of the side. Shifts are whole pixels.
        cutout: The side of the square that is blanked, as a fraction of the image's. Its centre may lie anywhere.
    """

    def __init__(
        self,
        *,
        colour: Probability = 1.0,
        translation: Annotated[float, Field(ge=0, le=0.5)] = 0.125,
        cutout: Probability = 0.5,
    ) -> None:
        super().__init__()
        self.colour, self.translation, self.cutout = colour, translation, cutout

    def forward(self, images: Tensor, draws: Draws) -> Tensor:
        if self.colour:
            images = self._recoloured(images, draws.uniform("augment colour", 3, 1, 1, 1).to(images.dtype) - 0.5)
        if self.translation:
            reach = int(self.translation * images.shape[-1] + 0.5)
            images = shifted(images, (draws.uniform("augment shift", 2) * (2 * reach + 1)).long() - reach)
        if self.cutout:
            images = self._cut(images, draws.uniform("augment cutout", 2, 1))
        return images

    def _recoloured(self, images: Tensor, amounts: Tensor) -> Tensor:
        brightness, saturation, contrast = (self.colour * amounts).unbind(1)
        images = images + brightness
        images = images.lerp(images.mean(1, keepdim=True), -2 * saturation)
        return images.lerp(images.mean((1, 2, 3), keepdim=True), -contrast)

    def _cut(self, images: Tensor, centres: Tensor) -> Tensor:
        side = images.shape[-1]
        pixels = (torch.arange(side, device=images.device) + 0.5) / side
        rows, columns = ((pixels - centres).abs() < self.cutout / 2).unbind(1)
        return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0)


def shifted(images: Tensor, shifts: Tensor) -> Tensor:
    """Each image moved down and to the right by its whole numbers of pixels (N, 2), with zeros coming in."""
    side = images.shape[-1]
    down, right = (torch.arange(side, device=images.device) - shifts[:, :, None]).unbind(1)
    for axis, sources in [(2, down[:, None, :, None]), (3, right[:, None, None, :])]:
        inside = sources.clamp(0, side - 1)
        images = images.gather(axis, inside.expand_as(images)).masked_fill(inside != sources, 0)
    return images
