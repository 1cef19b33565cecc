"""The interface of edits, and how any number of them are applied together.

An edit is asked for by an amount α in the user's units. Its coefficient a is the normalised form, which
moves a latent along a direction and does not depend on the image's size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.core.markers import interface
from zoo.core.runtime.devices import sent

COVERED = 0.999
"""A pixel is valid if the source covers more of it than this. The rest are blended with the fill."""


class Effect(NamedTuple):
    """What an edit does for a coefficient of 1. Effects add up, so edits commute.

    Args:
        right: A shift, in half-sides of the image.
        down: A shift, in half-sides of the image.
        turn: An anticlockwise turn about the centre, in radians.
        shrink: The logarithm of the factor by which content shrinks about the centre.
        colour: What is added to red, green and blue. Grey images get the mean.
    """

    right: float = 0.0
    down: float = 0.0
    turn: float = 0.0
    shrink: float = 0.0
    colour: tuple[float, float, float] = (0.0, 0.0, 0.0)


@interface("edit")
class Edit:
    """An attribute of images that can be changed by an amount.

    Attributes:
        effect: What a coefficient of 1 does.
        unit: What amounts are measured in.
        neutral: The amount that changes nothing.
    """

    effect: Effect
    unit: str
    neutral = 0.0

    def limits(self, size: int) -> tuple[float, float]:
        """The least and the greatest amount that training draws, for images of this side."""
        raise NotImplementedError

    def draw(self, uniform: Tensor, size: int) -> Tensor:
        """Amounts to train on, from numbers uniform on [0, 1)."""
        low, high = self.limits(size)
        return low + (high - low) * uniform

    def coefficient(self, amount: Tensor, size: int) -> Tensor:
        """a for each α."""
        return amount


def apply_edits(edits: Sequence[Edit], images: Tensor, coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """Changes the colours, then makes one warp: a turn and a zoom about the centre, followed by the shift.

    Args:
        edits: n edits.
        images: (N, C, S, S).
        coefficients: (N, n).

    Returns:
        The edited images, unclipped, and a mask (N, 1, S, S) of the pixels that came from inside the source.
    """
    effects = torch.tensor([[*edit.effect[:4], *edit.effect.colour] for edit in edits], dtype=coefficients.dtype)
    total = (coefficients[:, :, None] * sent(effects, images.device)).sum(1)  # (N, 7); no matmul, so no autocast
    colour = total[:, 4:] if images.shape[1] == 3 else total[:, 4:].mean(1, keepdim=True)
    images = images + colour[:, :, None, None]
    whole = torch.ones_like(images[:, :1])
    if not any(any(edit.effect[:4]) for edit in edits):
        return images, whole

    right, down, turn, shrink = total[:, :4, None, None].unbind(1)
    size = images.shape[-1]
    centres = (2 * torch.arange(size, dtype=images.dtype, device=images.device) + 1) / size - 1
    x, y = centres - right, centres[:, None] - down
    cos, sin = shrink.exp() * turn.cos(), shrink.exp() * turn.sin()
    sources = torch.stack([cos * x - sin * y, sin * x + cos * y], -1)  # where each output pixel looks
    warped = F.grid_sample(torch.cat([images, whole], 1), sources, align_corners=False)
    return warped[:, :-1], (warped[:, -1:] > COVERED).to(images.dtype)
