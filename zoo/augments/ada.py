"""Adaptive discriminator augmentation."""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.augments.base import Augment
from zoo.core.catalogue import register
from zoo.core.distributed import summed
from zoo.core.markers import Fraction
from zoo.core.runtime.devices import autocast
from zoo.core.runtime.randomness import Draws

LARGEST_PROBABILITY = 0.85
"""Near 1 the discriminator never sees an image upright, so the augmentations leak into the samples."""


@register("augment", "ada", example={"probability": 0.5, "images": 1000})
class ADA(Augment):
    """Adaptive augmentation (Karras et al., 2020): each transform with a probability p that follows the overfitting.

        r = mean sign(D(x)),     p ← p + sign(r − target)·batch/images

    The transforms are the paper's pixel blitting, geometry and colour, at its strengths. Unlike there, p moves at
    every step and stays at or below 0.85, and images are resampled bilinearly, without filtering.

    Args:
        target: The r to hold the discriminator at.
        images: How many real images it takes for p to move by 1.
        probability: p at the first step.
    """

    reads_signs = True

    def __init__(self, *, target: Fraction = 0.6, images: PositiveInt = 500_000, probability: Fraction = 0.0) -> None:
        super().__init__()
        self.target, self.images = target, images
        self.probability = nn.Buffer(torch.tensor(float(probability)))
        self._signs: dict[tuple[int, int | None], Tensor] = {}

    @property
    def strength(self) -> Tensor:
        return self.probability.clone()

    def forward(self, images: Tensor, draws: Draws) -> Tensor:
        with autocast("fp32", images.device):  # bf16 cannot address a pixel
            return self._recoloured(self._warped(images, draws), draws)

    def observe(self, real_scores: Tensor, draws: Draws) -> None:
        # A part's first scores alone count: later ones come after the discriminator's step.
        part = (draws.step, draws.rows.start if draws.rows else None)
        self._signs.setdefault(part, real_scores.detach().sign().float().mean(1))

    def after_step(self, step: int) -> None:
        signs = [each for (seen_at, _), each in self._signs.items() if seen_at == step]
        self._signs.clear()
        if signs:
            mine = torch.cat(signs)
            total, count = summed(torch.stack([mine.sum(), mine.new_full((), len(mine))]))
            change = (total / count - self.target).sign() * count / self.images
            self.probability.add_(change).clamp_(0, LARGEST_PROBABILITY)

    def _warped(self, images: Tensor, draws: Draws) -> Tensor:
        """Reads each pixel from where a random affine map sends it, in coordinates that run from −1 to 1."""
        side, p = images.shape[-1], self.probability
        uniform, normal = draws.uniform("augment places", 6).T, draws.normal("augment sizes", 4).T
        chances = draws.uniform("augment geometry", 8).T
        flips, turns, jumps, zooms, stretches, slides = chances[:6] < p
        tilts = chances[6:] < 1 - (1 - p).sqrt()  # before and after the stretch, so that either has the chance p
        before, after = torch.where(tilts, math.tau * uniform[:2], 0)
        before = before + torch.where(turns, (4 * uniform[2]).floor() * math.pi / 2, 0)
        zoom, stretch = torch.where(torch.stack([zooms, stretches]), 2 ** (0.2 * normal[:2]), 1)
        mirror = torch.where(flips & (uniform[3] < 0.5), -1, 1)
        scales = torch.stack([mirror * zoom * stretch, zoom / stretch], 1)
        jump = torch.where(jumps, (side / 8 * (2 * uniform[4:] - 1)).round() / side, 0)
        offset = 2 * (jump + torch.where(slides, normal[2:] / 8, 0)).T
        affine = torch.cat([_rotation(before) @ scales.diag_embed() @ _rotation(after), offset[:, :, None]], 2)
        grid = F.affine_grid(affine.to(images.dtype), list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)

    def _recoloured(self, images: Tensor, draws: Draws) -> Tensor:
        """Brightness, contrast and a flip of the grey axis, then hue and saturation, which act around that axis."""
        applied = draws.uniform("augment colours", 5, 1, 1, 1).transpose(0, 1) < self.probability
        brightens, contrasts, inverts, tints, saturates = applied
        normal = draws.normal("augment amounts", 3, 1, 1, 1).transpose(0, 1).to(images.dtype)
        uniform = draws.uniform("augment hues", 2, 1, 1, 1).transpose(0, 1).to(images.dtype)
        images = images + torch.where(brightens, 0.2 * normal[0], 0)
        images = images * torch.where(contrasts, 2 ** (0.5 * normal[1]), 1)
        grey = images.mean(1, keepdim=True)
        chroma = images - grey
        if images.shape[1] == 3:
            hue = torch.where(tints, math.tau * uniform[0], 0)
            across = (chroma.roll(1, 1) - chroma.roll(-1, 1)) / math.sqrt(3)  # the grey axis × chroma
            chroma = hue.cos() * chroma + hue.sin() * across
        grey = torch.where(inverts & (uniform[1] < 0.5), -grey, grey)
        return torch.addcmul(grey, chroma, torch.where(saturates, 2 ** normal[2], 1))


def _rotation(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
