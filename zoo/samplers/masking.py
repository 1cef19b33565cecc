"""The reverse chain of mask-and-replace diffusion. Shapes: S packed tokens, K codes."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import interface
from zoo.schedules.masking import MaskSchedule

Predict = Callable[[Tensor, int], Tensor]
"""Logits (S, K) of x_0, from x_t (S,) and t = 1 … T."""
Importance = Callable[[Tensor], Tensor]
"""F (S,) of clean tokens (S,)."""
Uniform = Callable[[], Tensor]
"""Draws two fresh uniform numbers for each token, (S, 2)."""


@register("sampler", "token_ancestral")
@interface("sampler")
class TokenSampler:
    """Draws x̂_0 from the network, scores it, and draws x_s from q(x_s | x_t, x̂_0) on that importance's clock.

    Where importance depends on the code alone, this samples the model's reverse step exactly.

    Args:
        steps: Calls of the network, evenly spread; null visits every step of the schedule.
        truncation: r: only the likeliest codes are drawn, until their mass reaches this.
    """

    def __init__(
        self, *, steps: PositiveInt | None = None, truncation: Annotated[float, Field(gt=0, le=1)] = 0.86
    ) -> None:
        self.steps, self.truncation = steps, truncation

    def __call__(
        self,
        predict: Predict,
        importance: Importance,
        schedule: MaskSchedule,
        codes: int,
        uniform: Uniform,
        known: Tensor | None = None,
    ) -> Tensor:
        """x_0, (S,). Tokens of `known` are kept, unless they are negative."""
        start = uniform()
        x = schedule.corrupt(start[:, 0].long(), schedule.steps, torch.ones_like(start[:, 0]), codes, start)
        for t, s in pairwise(self.times(schedule)):
            if known is not None:
                x = torch.where(known < 0, x, known)
            x0 = self.draw(predict(x, t), uniform()[:, 0])
            if known is not None:
                x0 = torch.where(known < 0, x0, known)
            x = schedule.step_back(x, x0, s, t, importance(x0), codes, uniform())
        return x

    def times(self, schedule: MaskSchedule) -> list[int]:
        """The steps to visit, strictly falling from T to 0."""
        count = self.steps or schedule.steps
        if count > schedule.steps:
            raise ArgumentError("steps", f"the schedule has only {schedule.steps} steps. Use at most that many.")
        return [number * schedule.steps // count for number in range(count, -1, -1)]

    def draw(self, logits: Tensor, uniform: Tensor) -> Tensor:
        """A code for each row, from the truncated softmax."""
        chances, order = logits.softmax(1, torch.float32).sort(descending=True)
        total = chances.cumsum(1)
        last = (total < self.truncation).sum(1, keepdim=True).clamp(max=total.shape[1] - 1)
        chosen = torch.searchsorted(total, uniform[:, None].float() * total.gather(1, last))
        return order.gather(1, chosen)[:, 0]
