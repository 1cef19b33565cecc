"""Distributions of t. n is standard normal."""

from pydantic import PositiveFloat
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.runtime.randomness import Draws
from zoo.schedules.base import GaussianSchedule
from zoo.times.base import Times


@register("times", "uniform")
class Uniform(Times):
    """Every t from 1 to T alike."""

    def __call__(self, schedule: GaussianSchedule, draws: Draws) -> Tensor:
        if schedule.whole:
            return 1 + draws.integers("t", schedule.steps)
        return 1 + (schedule.steps - 1) * draws.uniform("t")


@register("times", "logit_normal")
class LogitNormal(Times):
    """t/T = sigmoid(mean + deviation·n), which favours the middle (Esser et al., 2024, section 3.1).

    Args:
        mean: Above 0, it favours more noise.
        deviation: The spread of the logit.
    """

    def __init__(self, *, mean: float = 0.0, deviation: PositiveFloat = 1.0) -> None:
        self.mean, self.deviation = mean, deviation

    def __call__(self, schedule: GaussianSchedule, draws: Draws) -> Tensor:
        return schedule.time(schedule.steps * (self.mean + self.deviation * draws.normal("t")).sigmoid())


@register("times", "log_normal")
class LogNormal(Times):
    """ln(noise/signal) = mean + deviation·n, within the schedule's range (Karras et al., 2022, table 1).

    Args:
        mean: P_mean.
        deviation: P_std.
    """

    def __init__(self, *, mean: float = -1.2, deviation: PositiveFloat = 1.2) -> None:
        self.mean, self.deviation = mean, deviation

    def __call__(self, schedule: GaussianSchedule, draws: Draws) -> Tensor:
        return schedule.time_at((self.mean + self.deviation * draws.normal("t")).exp())
