"""Schedules of Gaussian noise."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat

from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.schedules.base import GaussianSchedule, NoiseSchedule, count_to

Steps = Annotated[int, Field(ge=2, le=1_000_000)]
StepVariance = Annotated[float, Field(gt=0, lt=1)]


@register("schedule", "linear_alpha", example={"steps": 50})
class LinearAlpha(NoiseSchedule):
    """Jianlin Su's schedule: step t keeps the amplitude α_t = sqrt(1 − 20·t/T²).

    At T = 1000 this is his sqrt(1 − 0.02·t/T). That form leaves 60% of the signal at T = 100, whereas this
    one leaves under 0.7% at any T.

    Args:
        steps: T, which must exceed 20.
    """

    def __init__(self, *, steps: Annotated[int, Field(gt=20, le=1_000_000)] = 1000) -> None:
        super().__init__(20 * count_to(steps) / steps**2)


@register("schedule", "linear_beta", example={"steps": 50})
class LinearBeta(NoiseSchedule):
    """The schedule of Ho et al. (2020), section 4: the variance of a step rises linearly.

    Args:
        steps: T.
        start: The first step's variance; null gives 0.1/T, the paper's 1e-4 at T = 1000.
        end: The last step's variance; null gives 20/T, the paper's 0.02 at T = 1000.
    """

    def __init__(
        self, *, steps: Steps = 1000, start: StepVariance | None = None, end: StepVariance | None = None
    ) -> None:
        if end is None and steps <= 20:
            raise ArgumentError("steps", 'the last variance, 20/T, must be under 1. Use over 20, or set "end".')
        first, last = start or 0.1 / steps, end or 20 / steps
        super().__init__(first + (last - first) * (count_to(steps) - 1) / (steps - 1))


@register("schedule", "cosine", example={"steps": 50})
class Cosine(NoiseSchedule):
    """signal_t ∝ cos((t/T + s)/(1 + s)·π/2), from Nichol and Dhariwal (2021), eq. 17.

    Args:
        steps: T.
        offset: s, which keeps the first steps from being vanishingly small.
        max_variance: A cap on each step's variance, which would otherwise reach 1 at the last.
    """

    def __init__(
        self, *, steps: Steps = 1000, offset: PositiveFloat = 0.008, max_variance: StepVariance = 0.999
    ) -> None:
        def power(t: torch.Tensor) -> torch.Tensor:
            return torch.cos((t / steps + offset) / (1 + offset) * math.pi / 2) ** 2

        t = count_to(steps)
        super().__init__((1 - power(t) / power(t - 1)).clamp(max=max_variance))


@register("schedule", "rectified_flow", example={"steps": 50})
class RectifiedFlow(GaussianSchedule):
    """A straight line from the data to pure noise: x = (1 − u)·x_0 + u·ε, with u = t/T (Liu et al., 2023).

    Args:
        steps: T, the finest grid that a sampler can visit. Training draws any u from 1/T on.
    """

    def __init__(self, *, steps: Steps = 1000) -> None:
        u = F.pad(count_to(steps), (1, 0)) / steps
        super().__init__(1 - u, u)


@register("schedule", "edm", example={"steps": 50})
class EDM(GaussianSchedule):
    """x = x_0 + σ·ε, with σ^(1/ρ) linear in t (Karras et al., 2022, eq. 5). Sampling starts from σ_max·ε.

    The network is told t, as under every schedule, and not the paper's ln(σ)/4.

    Args:
        steps: T, the finest grid that a sampler can visit. Training draws any σ in the range.
        lowest: σ_min, at t = 1.
        highest: σ_max, at t = T.
        rho: ρ. The larger, the more steps lie at low noise.
    """

    slope = 0.0

    def __init__(
        self,
        *,
        steps: Steps = 1000,
        lowest: PositiveFloat = 0.002,
        highest: Annotated[float, Field(ge=1)] = 80.0,
        rho: PositiveFloat = 7.0,
    ) -> None:
        if lowest >= highest:
            raise ArgumentError("lowest", f"it must be below the highest, {highest:g}.")
        first, last = lowest ** (1 / rho), highest ** (1 / rho)
        sigma = F.pad((first + (last - first) * (count_to(steps) - 1) / (steps - 1)) ** rho, (1, 0))
        super().__init__(torch.ones_like(sigma), sigma)
