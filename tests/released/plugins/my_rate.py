"""A rate schedule: a multiplier of the learning rate at each step, counted from 1."""

import math

from pydantic import PositiveInt
from zoo.core.catalogue import register


@register("rate", "my_rate", example={"peak": 10})
def my_rate(step: int, *, peak: PositiveInt = 1000) -> float:
    """Rises linearly to 1, then falls with the square root of the step.

    Args:
        peak: The step at which it is 1.
    """
    return min(step / peak, math.sqrt(peak / step))
