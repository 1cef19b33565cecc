"""A schedule of Gaussian noise, given by the variance that each step adds."""

from typing import Annotated

from pydantic import Field
from zoo.core.catalogue import register
from zoo.schedules.base import NoiseSchedule, count_to


@register("schedule", "my_schedule", example={"steps": 50})
class MySchedule(NoiseSchedule):
    """The variance of step t is 30·t²/T³, which leaves under 0.7% of the signal at any T.

    Args:
        steps: T.
    """

    def __init__(self, *, steps: Annotated[int, Field(gt=30)] = 1000) -> None:
        super().__init__(30 * count_to(steps) ** 2 / steps**3)
