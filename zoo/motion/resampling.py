"""Changes of frame rate, and smoothing over time."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.core.errors import ZooError


def resample(joints: Tensor, from_fps: float, to_fps: float) -> Tensor:
    """The same motion (frames, ...) at another rate, from its first frame to at most its last.

    Between frames it follows a Catmull-Rom spline, so that slow motion has no corners.
    """
    if not (0 < from_fps < math.inf and 0 < to_fps <= 1000):
        raise ZooError(f"A frame rate must be above 0 and at most 1000, which {from_fps:g} to {to_fps:g} is not.")
    if from_fps == to_fps or len(joints) < 2:
        return joints
    count = math.floor((len(joints) - 1) * to_fps / from_fps + 1e-6) + 1
    position = torch.arange(count, dtype=torch.float64) * from_fps / to_fps
    before = position.long().clamp(max=len(joints) - 2)
    t = (position - before).to(joints).view(-1, *[1] * (joints.ndim - 1))
    (slopes,) = torch.gradient(joints, dim=0)
    step = joints[before + 1] - joints[before]
    bend = (1 - t) * (slopes[before] - step) - t * (slopes[before + 1] - step)
    return joints[before] + t * step + t * (1 - t) * bend


def smoothed(values: Tensor, sigma: float) -> Tensor:
    """Values (frames, C) under a Gaussian of `sigma` frames, with the first and the last repeated."""
    reach = math.ceil(4 * sigma)
    kernel = (-0.5 * (torch.arange(-reach, reach + 1).to(values) / sigma) ** 2).exp()
    padded = F.pad(values.T, (reach, reach), mode="replicate")
    return (padded.unfold(1, len(kernel), 1) @ kernel).T / kernel.sum()
