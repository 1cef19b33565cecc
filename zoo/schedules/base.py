"""The Gaussian forward process.

    x_t = signal_t·x_0 + noise_t·ε,     signal_t² + noise_t² = 1,     t = 0 … T

Both coefficients are amplitudes. Ho et al. write signal_t² as ᾱ_t, and one step's variance as β_t.
"""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from zoo.core.markers import interface

Prediction = Literal["noise", "x0", "v"]
Variance = Literal["large", "small"]


class Posterior(NamedTuple):
    """q(x_s | x_t, x_0) = N(clean·x_0 + noisy·x_t, small), and `large`, the variance of q(x_t | x_s)."""

    clean: Tensor
    noisy: Tensor
    small: Tensor
    large: Tensor


@interface("schedule")
class NoiseSchedule:
    """A forward process, given by the variance that each of its T steps adds.

    Attributes:
        steps: T.
        variances: (T,) float64, for t = 1 … T.
        signal: (T + 1,) float64, indexed by t.
        noise: (T + 1,) float64, indexed by t.
    """

    def __init__(self, variances: Tensor) -> None:
        self.steps = len(variances)
        self.variances = variances.double()
        if not ((self.variances > 0) & (self.variances < 1)).all():
            raise ValueError("every step's variance must lie strictly between 0 and 1.")
        log_power = torch.cat([self.variances.new_zeros(1), torch.log1p(-self.variances).cumsum(0)])
        self.signal = (log_power / 2).exp()
        self.noise = torch.expm1(log_power).abs().sqrt()
        self._tables: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def coefficients(self, t: Tensor | int, like: Tensor) -> tuple[Tensor, Tensor]:
        """signal_t and noise_t for one step or (N,) steps, shaped to multiply `like`."""
        key = (like.device, like.dtype)
        if key not in self._tables:
            self._tables[key] = torch.stack([self.signal, self.noise]).to(like.dtype).to(like.device)
        signal, noise = self._tables[key][:, t].reshape(2, -1, *[1] * (like.ndim - 1))
        return signal, noise

    def diffuse(self, x0: Tensor, t: Tensor | int, epsilon: Tensor) -> Tensor:
        """x_t."""
        signal, noise = self.coefficients(t, x0)
        return signal * x0 + noise * epsilon

    def convert(self, value: Tensor, source: Prediction, target: Prediction, x: Tensor, t: Tensor | int) -> Tensor:
        """Turns one of ε, x_0 and v = signal·ε − noise·x_0 into another, given x_t."""
        signal, noise = self.coefficients(t, x)
        match source, target:
            case "noise", "x0":
                return (x - noise * value) / signal
            case "noise", "v":
                return (value - noise * x) / signal
            case "x0", "noise":
                return (x - signal * value) / noise
            case "x0", "v":
                return (signal * x - value) / noise
            case "v", "noise":
                return noise * x + signal * value
            case "v", "x0":
                return signal * x - noise * value
        return value

    def posterior(self, t: Tensor | int, s: Tensor | int) -> Posterior:
        """The float64 coefficients of a step from t back to any s < t (Ho et al., eq. 6–7)."""
        kept = self.signal[t] / self.signal[s]
        added = 1 - kept**2
        share = (self.noise[s] / self.noise[t]) ** 2
        return Posterior(self.signal[s] * added / self.noise[t] ** 2, kept * share, added * share, added)


def count_to(steps: int) -> Tensor:
    """1 … T in float64, with real values even while a model is being built on the meta device."""
    return torch.arange(1, steps + 1, dtype=torch.float64, device="cpu")
