"""Judges a generator's samples against real images, and against its own best so far, to tell when it has collapsed.

Every limit is set against the real images, so data that is itself saturated or grainy raises no alarm.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

EXAMINE_EVERY = 50
"""Steps between looks at the samples. Each checkpoint gets one too."""
EXAMPLES = 32
WARM_UP = 1000
"""Until this step, a generator that has been poor from the start is only untrained."""


def relative_variety(fake: Tensor, real: Tensor) -> Tensor:
    """How much the pixels of fakes vary across the batch, relative to those of real images."""
    spreads = [(batch - batch.mean(0)).square().mean().sqrt() for batch in (fake.detach(), real.detach())]
    return (spreads[0] + 1e-6) / (spreads[1] + 1e-6)


def patch_distance(fake: Tensor, real: Tensor) -> float:
    """The sliced Wasserstein distance between the 3×3 patches of two batches of one shape, in units of a pixel."""
    stride = fake.shape[-1] // 8 | 1  # odd, or it would meet a chequerboard in one phase only
    directions = torch.from_numpy(np.random.default_rng(0).standard_normal((32, 9 * fake.shape[1]), np.float32))
    slices = [
        (F.normalize(directions) @ F.unfold(batch, 3, stride=stride)).transpose(0, 1).flatten(1).sort().values
        for batch in (fake, real)
    ]
    return float((slices[0] - slices[1]).abs().mean())


@dataclass(frozen=True)
class Health:
    """What the samples of a run have shown so far. Checkpoints hold it, so a resumed run comes to the same verdict.

    Attributes:
        most_variety: Of any sound samples, relative to the real images.
        least_distance: Of any sound samples, from the real images.
        collapsed_at: The step since which the samples have been ruined, if they are.
        symptom: What was wrong with them then.
        kept: The step of the last checkpoint whose samples were sound.
        reported: Whether the user has been told of this collapse.
    """

    most_variety: float = 0.0
    least_distance: float = math.inf
    collapsed_at: int | None = None
    symptom: str = ""
    kept: int | None = None
    reported: bool = False

    def after(self, step: int, fakes: Sequence[Tensor], real: Tensor) -> Self:
        """The health once these samples are seen.

        Args:
            step: How many steps the generator has taken.
            fakes: A batch in [−1, 1] from each copy of the generator. A weight average follows its source into
                ruin only slowly, so all must be sound.
            real: As many real images.
        """
        real, fakes = real.float().cpu(), [fake.float().cpu() for fake in fakes]
        symptom = next(filter(None, (self._symptom(step, fake, real) for fake in fakes)), None)
        if symptom is None:
            variety = max(self.most_variety, min(float(relative_variety(fake, real)) for fake in fakes))
            distance = min(self.least_distance, max(patch_distance(fake, real) for fake in fakes))
            return replace(self, most_variety=variety, least_distance=distance, collapsed_at=None, symptom="")
        is_untrained = step < WARM_UP and self.least_distance == math.inf
        if is_untrained or self.collapsed_at is not None:
            return self
        return replace(self, collapsed_at=step, symptom=symptom)

    def _symptom(self, step: int, fake: Tensor, real: Tensor) -> str | None:
        if not fake.isfinite().all():
            return "its samples are not finite"
        # A ruined generator flickers, so to count as recovered it must be well within each limit.
        slack = 1.0 if self.collapsed_at is None else 0.25
        if _jumps(fake) > 2 * _jumps(real) + 0.1 * slack:
            return "its samples are noise"
        # Real values that are only near an end count too, since a sound generator may overshoot them.
        if (saturated := _share(fake.abs() > 0.98)) > _share(real.abs() > 0.8) + 0.2 * slack:
            return f"{saturated:.0%} of the values in its samples are saturated"
        least_variety = max(min(0.1, self.most_variety / 2), 0.03 if step >= WARM_UP else 0)
        if (variety := float(relative_variety(fake, real))) < least_variety:
            return f"its samples vary {variety:.1%} as much as real images"
        blank = max(patch_distance(torch.zeros_like(real), real), 0.4)
        if patch_distance(fake, real) > max((1 + slack) * self.least_distance + 0.05, 0.75 * blank * slack):
            return "its samples have lost their likeness to real images"
        return None


def _jumps(images: Tensor) -> float:
    """The share of neighbouring values that are over half the range apart."""
    return (_share(images.diff(dim=-1).abs() > 1) + _share(images.diff(dim=-2).abs() > 1)) / 2


def _share(mask: Tensor) -> float:
    return float(mask.float().mean())
