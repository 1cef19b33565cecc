"""Samplers of Gaussian diffusion. x̂_0 is the estimate of the clean image, and z is fresh noise."""

import math
from collections.abc import Iterator
from itertools import pairwise

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Probability
from zoo.samplers.base import Denoise, Noise, Positions, Sampler, Spacing, State, log_spaced
from zoo.schedules.base import GaussianSchedule, Variance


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

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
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

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        sigma = self.eta * math.sqrt(schedule.posterior(now.t, s).small)
        x = _transport(schedule, now, s, now.x0, sigma)
        return x + sigma * noise() if sigma else x


@register("sampler", "euler", example={"steps": 10})
class Euler(Sampler):
    """Euler's method on the probability-flow equation. Under every schedule, its step is deterministic DDIM's."""

    def __init__(self, *, steps: PositiveInt | None = 20, spacing: Spacing = "uniform", clip: bool = False) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        return _transport(schedule, now, s, now.x0)


@register("sampler", "heun", example={"steps": 5})
class Heun(Euler):
    """Heun's method: an Euler step, taken again along the mean of the tangents at its two ends.

    It is algorithm 1 of Karras et al. (2022) under their schedule, and the usual one under rectified flow. Where
    signal² + noise² = 1 it follows the flow's straight path too, which stays finite as the signal vanishes. Every step
    but the last calls the network twice.
    """

    def walk(
        self, denoise: Denoise, schedule: GaussianSchedule, x: Tensor, noise: Noise, start: int | None = None
    ) -> Iterator[State]:
        scale = schedule.signal + schedule.slope * schedule.noise
        clock = schedule.noise / scale
        for t, s in pairwise(self.times(schedule, start)):
            now = self.estimate(denoise, schedule, x, t)
            yield now
            x = self.step(schedule, now, s, None, noise)
            if s:
                ahead = self.estimate(denoise, schedule, x, s)
                x = x + float(scale[s] * (clock[t] / clock[s] - 1) / 2) * (ahead.x0 - now.x0)
        yield State(0, x, x)


@register("sampler", "dpm_solver", example={"steps": 10})
class DPMSolver(Sampler):
    """DPM-Solver++(2M), the second-order multistep solver of Lu et al. (2022), algorithm 2.

    A deterministic DDIM step, taken with x̂_0 extrapolated to the middle of the step in λ = ln(signal/noise).
    """

    def __init__(self, *, steps: PositiveInt | None = 20, spacing: Spacing = "log_snr", clip: bool = False) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        x0 = now.x0
        if before is not None:
            past, present, future = _lambdas(schedule, before.t, now.t, s)
            x0 = x0 + (future - present) / (2 * (present - past)) * (x0 - before.x0)
        return _transport(schedule, now, s, x0)


@register("sampler", "unipc", example={"steps": 10})
class UniPC(DPMSolver):
    """The second-order UniPC of Zhao et al. (2023), with their B(h) = e^h − 1.

    Each step is DPM-Solver++(2M)'s, and is taken again once the estimate at its end is known, which costs no call.
    Unlike the paper's, the last step extrapolates x̂_0 linearly in noise/signal to no noise.

    Args:
        noise_range: The lowest and the highest noise/signal at which to call the network, with even steps in their
            logarithm in place of `spacing`. This approximates: the starting noise stands in for x at the highest.
    """

    def __init__(
        self,
        *,
        steps: PositiveInt | None = 10,
        spacing: Spacing = "log_snr",
        noise_range: tuple[PositiveFloat, PositiveFloat] | None = None,
        clip: bool = False,
    ) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)
        if noise_range and noise_range[0] >= noise_range[1]:
            raise ArgumentError("noise_range", "the lowest comes first, as in [0.08, 20].")
        self.noise_range = noise_range and list(noise_range)

    def reach(self, schedule: GaussianSchedule) -> range:
        if self.noise_range is None:
            return super().reach(schedule)
        first, last = self.positions(schedule, 2).round().astype(int)
        return range(first, last + 1)

    def positions(self, schedule: GaussianSchedule, count: int) -> Positions:
        if self.noise_range is None:
            return super().positions(schedule, count)
        lowest, highest = self.noise_range
        return log_spaced(schedule, lowest, highest, count)

    def walk(
        self, denoise: Denoise, schedule: GaussianSchedule, x: Tensor, noise: Noise, start: int | None = None
    ) -> Iterator[State]:
        earlier = before = None
        for t, s in pairwise(self.times(schedule, start)):
            now = self.estimate(denoise, schedule, x, t)
            yield now
            if before is not None:
                now = now._replace(x=_corrected(schedule, earlier, before, now))
            x = self.step(schedule, now, s, before, noise) if s else _without_noise(schedule, before, now)
            earlier, before = before, now
        yield State(0, x, x)


def _corrected(schedule: GaussianSchedule, earlier: State | None, before: State, now: State) -> Tensor:
    """The step from `before` to `now` again, with x̂_0 averaged over it along the parabola through all three."""
    if earlier is None:
        return _transport(schedule, before, now.t, (before.x0 + now.x0) / 2)
    past, begin, end = _lambdas(schedule, earlier.t, before.t, now.t)
    h, r = end - begin, (past - begin) / (end - begin)
    # The first two moments of the share of the step, under the weight e^λ.
    first = -1 / math.expm1(-h) - 1 / h
    second = -1 / math.expm1(-h) - 2 * first / h
    back = (first - second) / (1 - r)
    mean = before.x0 + back / r * (earlier.x0 - before.x0) + (first - back) * (now.x0 - before.x0)
    return _transport(schedule, before, now.t, mean)


def _without_noise(schedule: GaussianSchedule, before: State | None, now: State) -> Tensor:
    if before is None:
        return now.x0
    past, present = _lambdas(schedule, before.t, now.t)
    return now.x0 + (now.x0 - before.x0) / math.expm1(present - past)


def _lambdas(schedule: GaussianSchedule, *steps: int) -> list[float]:
    """λ = ln(signal/noise). Without signal it is −∞, from where each solver falls back to a lower order."""
    return [float((schedule.signal[t] / schedule.noise[t]).log()) for t in steps]


def _transport(schedule: GaussianSchedule, now: State, s: int, x0: Tensor, sigma: float = 0.0) -> Tensor:
    """Moves x_t to step s along the noise that `x0` implies, leaving room for fresh noise of size σ."""
    kept = math.sqrt(max(float(schedule.noise[s]) ** 2 - sigma**2, 0)) / float(schedule.noise[now.t])
    return kept * now.x + float(schedule.signal[s] - kept * schedule.signal[now.t]) * x0
