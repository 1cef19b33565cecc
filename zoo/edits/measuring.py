"""Measures how much of each edit lies between two images, whatever they show."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.edits.base import Edit, apply_edits

SIDES = (8, 16, 32, 64)
ITERATIONS = 6
NUDGE = 0.01
LARGEST_STEP = 0.25


def measure_edits(edits: Sequence[Edit], before: Tensor, after: Tensor) -> Tensor:
    """The coefficients (N, n) of the joint edit that best turns `before` into `after`, in masked squared error.

    This is image registration by damped Gauss–Newton steps, from coarse to fine.
    """
    found = before.new_zeros(len(before), len(edits))
    identity = torch.eye(len(edits)).to(found)
    for side in sorted({min(side, before.shape[-1]) for side in SIDES}):
        source, target = (
            F.interpolate(images, (side, side), mode="bilinear", antialias=True) for images in (before, after)
        )
        for _ in range(ITERATIONS):
            edited, mask = apply_edits(edits, source, found)
            slopes = []
            for nudge in NUDGE * identity:
                (more, more_mask), (less, less_mask) = (apply_edits(edits, source, found + s * nudge) for s in (1, -1))
                slopes.append((more - less) / (2 * NUDGE))
                mask = mask * more_mask * less_mask
            jacobian = (torch.stack(slopes, 1) * mask[:, None]).flatten(2)  # (N, n, pixels)
            curvature = jacobian @ jacobian.mT
            # Damping keeps an edit that the image does not constrain, such as shifting a blank, at rest.
            damping = 1e-3 * jacobian.shape[2] * identity
            step = torch.linalg.solve(curvature + damping, jacobian @ (target - edited).flatten(1)[:, :, None])
            found = found + step[:, :, 0].clamp(-LARGEST_STEP, LARGEST_STEP)
    return found
