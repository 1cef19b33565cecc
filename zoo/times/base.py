"""The interface of the distributions of t."""

from torch import Tensor

from zoo.core.markers import interface
from zoo.core.runtime.randomness import Draws
from zoo.schedules.base import GaussianSchedule


@interface("times")
class Times:
    """Draws the time at which each training example is noised."""

    def __call__(self, schedule: GaussianSchedule, draws: Draws) -> Tensor:
        """t (N,), from 1 to T. `schedule.time` gives it in the form that the schedule takes."""
        raise NotImplementedError
