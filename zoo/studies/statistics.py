"""Student's t intervals over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean, ± `margin`. One value gives no margin."""

    mean: float
    margin: float | None

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.mean - self.margin, self.mean + self.margin)


def estimate(values: Sequence[float], comparisons: int = 1) -> Estimate:
    """The mean, with an interval such that `comparisons` of them all hold with 95% confidence (Bonferroni)."""
    from scipy.special import stdtrit  # the quantiles of t, without the second that importing scipy.stats takes

    if len(values) < 2:
        return Estimate(fmean(values), None)
    quantile = stdtrit(len(values) - 1, 1 - (1 - CONFIDENCE) / (2 * comparisons))
    return Estimate(fmean(values), float(quantile * stdev(values) / len(values) ** 0.5))
