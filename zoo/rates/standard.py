"""The usual rate schedules."""

import math
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from zoo.core.catalogue import register
from zoo.core.markers import Default, Probability

Points = tuple[tuple[NonNegativeInt, NonNegativeFloat], ...]


@register("rate", "warmup", example={"steps": 10})
def warmup(step: int, *, steps: PositiveInt) -> float:
    """Rises linearly to 1, and stays there.

    Args:
        steps: The step at which it reaches 1.
    """
    return min(step / steps, 1.0)


@register("rate", "cosine_decay", example={"steps": 100, "warmup_steps": 10})
def cosine_decay(
    step: int,
    *,
    steps: Annotated[PositiveInt, Default("${train.steps}")],
    warmup_steps: NonNegativeInt = 0,
    floor: Probability = 0.0,
) -> float:
    """Rises linearly to 1, then falls along half a cosine.

    Args:
        steps: The last step before it reaches the floor.
        warmup_steps: The step at which it reaches 1.
        floor: The final multiplier.
    """
    if step <= warmup_steps:
        return step / warmup_steps
    done = min((step - warmup_steps - 1) / max(steps - warmup_steps, 1), 1.0)
    return floor + (1 - floor) * (1 + math.cos(math.pi * done)) / 2


def _rising(points: Points) -> Points:
    if any(first[0] >= second[0] for first, second in pairwise(points)):
        raise ValueError("the steps of the points must rise")
    return points


@register("rate", "piecewise", example={"points": [[0, 0], [10, 1], [100, 0.1]]})
def piecewise(step: int, *, points: Annotated[Points, Field(min_length=1), AfterValidator(_rising)]) -> float:
    """Straight lines between points, and constant outside them.

    Args:
        points: Pairs of step and multiplier, such as [[0, 0], [4000, 1], [20000, 0.5]].
    """
    steps, multipliers = zip(*points, strict=True)
    return float(np.interp(step, steps, multipliers))
