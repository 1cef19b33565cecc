"""What all samplers of Gaussian diffusion share: the steps to visit, and the walk along them."""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from zoo.core.errors import ArgumentError
from zoo.core.markers import interface
from zoo.schedules.base import GaussianSchedule

Denoise = Callable[[Tensor, int], Tensor]
"""Estimates x_0 from x_t and t = 1 … T."""
Noise = Callable[[], Tensor]
"""Draws fresh standard normal noise in the shape of x."""
Spacing = Literal["uniform", "quadratic", "log_snr"]
Positions = NDArray[np.float64]

# Below this, x̂_0 from predicted noise is the network's error magnified a thousandfold and more. The cosine
# schedule starts at 5e-5, from where an unclipped walk never recovers.
NO_SIGNAL = 1e-3


class State(NamedTuple):
    """x_t, and the estimate of x_0 made from it."""

    t: int
    x: Tensor
    x0: Tensor


@interface("sampler")
class Sampler:
    """Walks from x_T to x_0. A subclass defines `step`.

    Args:
        steps: How many steps to visit; null visits all that it may.
        spacing: Visit steps evenly in t, in sqrt(t), or in the log signal-to-noise ratio.
        clip: Clip each estimate of x_0 to the range of the space: [−1, 1] for pixels. Where the signal is faint,
            under 0.001, it always is.
    """

    bound = 1.0

    def __init__(self, *, steps: int | None, spacing: Spacing, clip: bool) -> None:
        self.steps, self.spacing, self.clip = steps, spacing, clip

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        """x_s for 0 < s < t, from the current state and the one before it."""
        raise NotImplementedError

    def __call__(
        self, denoise: Denoise, schedule: GaussianSchedule, x: Tensor, noise: Noise, start: int | None = None
    ) -> Tensor:
        """x_0, from x at step `start` (by default T)."""
        return deque(self.walk(denoise, schedule, x, noise, start), maxlen=1)[0].x

    def walk(
        self, denoise: Denoise, schedule: GaussianSchedule, x: Tensor, noise: Noise, start: int | None = None
    ) -> Iterator[State]:
        """Every state on the way, one for each of `times`. The last step adds no noise."""
        before = None
        for t, s in pairwise(self.times(schedule, start)):
            now = self.estimate(denoise, schedule, x, t)
            yield now
            x, before = self.step(schedule, now, s, before, noise) if s else now.x0, now
        yield State(0, x, x)

    def times(self, schedule: GaussianSchedule, start: int | None = None) -> list[int]:
        """The steps to visit, strictly falling from `start` to 0."""
        reach = self.reach(schedule)
        count = self.steps or len(reach)
        if count > len(reach):
            raise ArgumentError("steps", f"the schedule has only {len(reach)} steps to visit. Use at most that many.")
        # Rounding merges crowded steps, so push them apart again.
        order, positions = np.arange(1, count + 1), self.positions(schedule, count)
        rising = (
            np.maximum.accumulate((positions.round().astype(int) - order).clip(reach[0] - 1, reach[-1] - count)) + order
        )
        start = int(rising[-1]) if start is None else start
        return [start, *(int(t) for t in rising[::-1] if t < start), 0]

    def reach(self, schedule: GaussianSchedule) -> range:
        """The steps that it may visit."""
        return range(1, schedule.steps + 1)

    def positions(self, schedule: GaussianSchedule, count: int) -> Positions:
        """Where the steps to visit lie, rising and not yet rounded."""
        if self.spacing == "log_snr" and count > 1:
            ratios = (schedule.noise / schedule.signal).numpy()
            return np.append(
                log_spaced(schedule, ratios[1], min(ratios[-1], 1 / NO_SIGNAL), count)[:-1], schedule.steps
            )
        return schedule.steps * (np.arange(1, count + 1) / count) ** (2 if self.spacing == "quadratic" else 1)

    def estimate(self, denoise: Denoise, schedule: GaussianSchedule, x: Tensor, t: int) -> State:
        x0 = denoise(x, t)
        if 0 < schedule.signal[t] < NO_SIGNAL:  # the true estimate is the data's mean, in any space
            return State(t, x, x0.clamp(-1, 1))
        return State(t, x, x0.clamp(-self.bound, self.bound) if self.clip else x0)

    def within(self, bound: float) -> Self:
        """A copy that clips to ± another bound."""
        other = copy(self)
        other.bound = bound
        return other


def log_spaced(schedule: GaussianSchedule, lowest: float, highest: float, count: int) -> Positions:
    """The fractional steps at which noise/signal rises geometrically between two values."""
    ratios = (schedule.noise[1:] / schedule.signal[1:]).log().numpy()
    wanted = np.linspace(np.log(highest), np.log(lowest), count)[::-1]  # a lone step is the highest
    return np.asarray(np.interp(wanted, ratios, np.arange(1, schedule.steps + 1)))
