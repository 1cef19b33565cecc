"""Where the training of Gaussian diffusion draws t."""

from pydantic import PositiveFloat
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.runtime.randomness import Draws
from zoo.schedules import GaussianSchedule
from zoo.times import Times


@register("times", "my_name")
class MyName(Times):
    """t/T = u^power, for a uniform u.

    Args:
        power: Above 1 it favours little noise, and below 1 much.
    """

    def __init__(self, *, power: PositiveFloat = 2.0) -> None:
        self.power = power

    def __call__(self, schedule: GaussianSchedule, draws: Draws) -> Tensor:
        return schedule.time(schedule.steps * draws.uniform("t") ** self.power)
