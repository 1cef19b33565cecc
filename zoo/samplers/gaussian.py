"""Samplers of Gaussian diffusion. x̂_0 is the estimate of the clean image, and z is fresh noise."""

import math

from pydantic import PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.markers import Probability
from zoo.samplers.base import Noise, Sampler, Spacing, State
from zoo.schedules.base import NoiseSchedule, Variance


@register("sampler", "ancestral")
class Ancestral(Sampler):
    """Draws x_s from q(x_s | x_t, x̂_0): algorithm 2 of Ho et al. (2020), in the form of their eq. 7.

    Args:
        variance: That of the forward step ("large"), as in the paper's CIFAR-10 run, or of the posterior.
    """

    def __init__(
        self,
        *,
        variance: Variance = "large",
        steps: PositiveInt | None = None,
        spacing: Spacing = "uniform",
        clip: bool = True,
    ) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)
        self.variance = variance

    def step(self, schedule: NoiseSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        posterior = schedule.posterior(now.t, s)
        sigma = math.sqrt(getattr(posterior, self.variance))
        return float(posterior.clean) * now.x0 + float(posterior.noisy) * now.x + sigma * noise()


@register("sampler", "ddim", example={"steps": 10})
class DDIM(Sampler):
    """x_s = signal_s·x̂_0 + sqrt(noise_s² − σ²)·ε̂ + σ·z, from Song et al. (2021), eq. 12 and 16.

    Args:
        eta: σ as a fraction of the posterior's deviation: 0 is deterministic, and 1 is ancestral sampling.
    """

    def __init__(
        self,
        *,
        steps: PositiveInt | None = 50,
        eta: Probability = 0.0,
        spacing: Spacing = "uniform",
        clip: bool = False,
    ) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)
        self.eta = eta

    def step(self, schedule: NoiseSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        sigma = self.eta * math.sqrt(schedule.posterior(now.t, s).small)
        x = _transport(schedule, now, s, now.x0, sigma)
        return x + sigma * noise() if sigma else x


@register("sampler", "dpm_solver", example={"steps": 10})
class DPMSolver(Sampler):
    """DPM-Solver++(2M), the second-order multistep solver of Lu et al. (2022), algorithm 2.

    A deterministic DDIM step, taken with x̂_0 extrapolated to the middle of the step in λ = ln(signal/noise).
    """

    def __init__(self, *, steps: PositiveInt | None = 20, spacing: Spacing = "log_snr", clip: bool = False) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)

    def step(self, schedule: NoiseSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        x0 = now.x0
        if before is not None:
            past, present, future = (math.log(schedule.signal[t] / schedule.noise[t]) for t in (before.t, now.t, s))
            x0 = x0 + (future - present) / (2 * (present - past)) * (x0 - before.x0)
        return _transport(schedule, now, s, x0)


def _transport(schedule: NoiseSchedule, now: State, s: int, x0: Tensor, sigma: float = 0.0) -> Tensor:
    """Moves x_t to step s along the noise that `x0` implies, leaving room for fresh noise of size σ."""
    kept = math.sqrt(max(float(schedule.noise[s]) ** 2 - sigma**2, 0)) / float(schedule.noise[now.t])
    return kept * now.x + float(schedule.signal[s] - kept * schedule.signal[now.t]) * x0
