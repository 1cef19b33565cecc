"""Changes of frame rate, and smoothing over time."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.core.errors import ZooError

CUTOFF, REACH, KAISER_BETA = 0.45, 12, 6.5
"""The filter before a lower rate: its cutoff as a share of that rate, its half-width in those frames, its window."""


def resample(joints: Tensor, from_fps: float, to_fps: float) -> Tensor:
    """The same motion (frames, ...) at another rate, from its first frame to at most its last.

    What is too quick for a lower rate is filtered out first, or it would come back as a slow wobble.
    """
    if not (0 < from_fps < math.inf and 0 < to_fps <= 1000):
        raise ZooError(f"A frame rate must be above 0 and at most 1000, which {from_fps:g} to {to_fps:g} is not.")
    if to_fps < from_fps and len(joints) > 1:
        joints = _low_passed(joints, from_fps / to_fps)
    return interpolated(joints, from_fps, to_fps)


def interpolated(joints: Tensor, from_fps: float, to_fps: float) -> Tensor:
    """The frames of another rate, along a Catmull-Rom spline, so that slow motion has no corners."""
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


def _low_passed(values: Tensor, ratio: float) -> Tensor:
    """Values (frames, ...) under a windowed sinc, which delays nothing and, unlike a Gaussian, shortens no swing."""
    from scipy.ndimage import convolve1d

    reach = math.ceil(REACH * ratio)
    kernel = np.sinc(2 * CUTOFF / ratio * np.arange(-reach, reach + 1)) * np.kaiser(2 * reach + 1, KAISER_BETA)
    rows = values.detach().cpu().double().reshape(len(values), -1).numpy()
    with np.errstate(invalid="ignore"):  # mirrored through its ends, the motion keeps their positions and speeds
        padded = np.pad(rows, ((reach, reach), (0, 0)), mode="reflect", reflect_type="odd")
    filtered = torch.from_numpy(convolve1d(padded, kernel / kernel.sum(), axis=0)[reach:-reach])
    filtered = filtered.to(values).reshape(values.shape)
    return filtered.where(filtered.isfinite(), values)  # a missing frame must not take its neighbours with it
