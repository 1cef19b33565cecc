"""The Gaussian forward process.

    x_t = signal_t·x_0 + noise_t·ε,     t from 0 to T

Both coefficients are amplitudes, and their squares need not sum to 1. Where they do, Ho et al. write signal_t² as ᾱ_t,
and one step's variance as β_t.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from zoo.core.markers import interface

Prediction = Literal["noise", "x0", "v", "flow", "edm"]
Variance = Literal["large", "small"]


class Posterior(NamedTuple):
    """q(x_s | x_t, x_0) = N(clean·x_0 + noisy·x_t, small), and `large`, the variance for standard normal data."""

    clean: Tensor
    noisy: Tensor
    small: Tensor
    large: Tensor


@interface("schedule")
class GaussianSchedule:
    """A forward process, given by its coefficients at t = 0 … T. Between those they are linear.

    Samplers visit whole steps, so a process in continuous time takes a T that is fine enough.

    Attributes:
        steps: T.
        signal: (T + 1,) float64, indexed by t.
        noise: (T + 1,) float64, indexed by t.
        whole: Whether training draws whole steps only.
        slope: Solvers that follow tangents do so on x/(signal + slope·noise).
    """

    whole = False
    slope = 1.0

    def __init__(self, signal: Tensor, noise: Tensor) -> None:
        self.steps, self.signal, self.noise = len(signal) - 1, signal.double(), noise.double()
        self._tables: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def coefficients(self, t: Tensor | int, like: Tensor) -> tuple[Tensor, Tensor]:
        """signal_t and noise_t for one time or (N,) times, shaped to multiply `like`."""
        table = self._table(like)
        if isinstance(t, Tensor) and t.is_floating_point():
            below = t.long().clamp(max=self.steps - 1)
            pair = table[:, below].lerp(table[:, below + 1], (t - below).to(like.dtype))
        else:
            pair = table[:, t]
        signal, noise = pair.reshape(2, -1, *[1] * (like.ndim - 1))
        return signal, noise

    def diffuse(self, x0: Tensor, t: Tensor | int, epsilon: Tensor) -> Tensor:
        """x_t."""
        signal, noise = self.coefficients(t, x0)
        return signal * x0 + noise * epsilon

    def prior(self, epsilon: Tensor, t: int) -> Tensor:
        """What stands in for x_t where sampling starts."""
        return max(float(self.noise[t]), 1.0) * epsilon

    def network_input(self, x: Tensor, t: Tensor | int, prediction: Prediction, deviation: float = 1.0) -> Tensor:
        """x_t as a network is shown it: times EDM's c_in for that prediction, or else shrunk if it has grown."""
        signal, noise = self.coefficients(t, x)
        if prediction == "edm":
            return x / torch.hypot(deviation * signal, noise)
        return x / torch.hypot(signal, noise).clamp(min=1)

    def convert(
        self, value: Tensor, source: Prediction, target: Prediction, x: Tensor, t: Tensor | int, deviation: float = 1.0
    ) -> Tensor:
        """Turns one prediction into another, given x_t. `deviation` is σ_data, which "edm" needs."""
        if source == target:
            return value
        signal, noise = self.coefficients(t, x)
        (a, b), (c, d) = (mixture(each, signal, noise, deviation) for each in (source, target))
        determinant = a * noise - b * signal
        # Without signal, the noise says nothing about x_0, and the estimate is 0.
        determinant = determinant.masked_fill(determinant == 0, torch.inf)
        return ((c * noise - d * signal) * value + (a * d - b * c) * x) / determinant

    def posterior(self, t: Tensor | int, s: Tensor | int) -> Posterior:
        """The float64 coefficients of a step from t back to any s < t (Ho et al., eq. 6–7)."""
        signal, noise = self.signal, self.noise
        kept = signal[t] / signal[s]
        added = noise[t] ** 2 - (kept * noise[s]) ** 2
        share = (noise[s] / noise[t]) ** 2
        power_share = (signal[s] ** 2 + noise[s] ** 2) / (signal[t] ** 2 + noise[t] ** 2)
        return Posterior(signal[s] * added / noise[t] ** 2, kept * share, added * share, added * power_share)

    def time(self, t: Tensor) -> Tensor:
        """Any times, as training may use them: from 1 to T, and rounded up if steps are whole."""
        t = t.clamp(1, self.steps)
        return t.ceil().long() if self.whole else t

    def time_at(self, ratio: Tensor) -> Tensor:
        """The times at which noise/signal has some values, as for `time`."""
        signal, noise = self._table(ratio)
        below = torch.searchsorted(noise / signal, ratio).clamp(1, self.steps) - 1
        before, after = (noise[t] - ratio * signal[t] for t in (below, below + 1))
        return self.time(below + before / (before - after))

    def _table(self, like: Tensor) -> Tensor:
        key = (like.device, like.dtype)
        if key not in self._tables:
            self._tables[key] = torch.stack([self.signal, self.noise]).to(like.dtype).to(like.device)
        return self._tables[key]


class NoiseSchedule(GaussianSchedule):
    """A process with signal² + noise² = 1, given by the variance that each of its T steps adds.

    Attributes:
        variances: (T,) float64, for t = 1 … T.
    """

    whole = True

    def __init__(self, variances: Tensor) -> None:
        self.variances = variances.double()
        if not ((self.variances > 0) & (self.variances < 1)).all():
            raise ValueError("every step's variance must lie strictly between 0 and 1.")
        log_power = torch.cat([self.variances.new_zeros(1), torch.log1p(-self.variances).cumsum(0)])
        super().__init__((log_power / 2).exp(), torch.expm1(log_power).abs().sqrt())

    def network_input(self, x: Tensor, t: Tensor | int, prediction: Prediction, deviation: float = 1.0) -> Tensor:
        return super().network_input(x, t, prediction, deviation) if prediction == "edm" else x


def mixture(
    prediction: Prediction, signal: Tensor, noise: Tensor, deviation: float
) -> tuple[Tensor | float, Tensor | float]:
    """(a, b) such that a prediction is a·x_0 + b·ε.

    "v" is that of Salimans and Ho (2022), "flow" the velocity of Liu et al. (2023), and "edm" the F of Karras et al.
    (2022), eq. 7, for which x_0 = c_skip·x + c_out·F.
    """
    match prediction:
        case "noise":
            return 0.0, 1.0
        case "x0":
            return 1.0, 0.0
        case "flow":
            return -1.0, 1.0
        case "v":
            spread = torch.hypot(signal, noise)
            return -noise / spread, signal / spread
        case "edm":
            spread = torch.hypot(deviation * signal, noise)
            return noise / (deviation * spread), -deviation * signal / spread


def count_to(steps: int) -> Tensor:
    """1 … T in float64, with real values even while a model is being built on the meta device."""
    return torch.arange(1, steps + 1, dtype=torch.float64, device="cpu")
