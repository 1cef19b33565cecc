"""A sampler of Gaussian diffusion."""

from pydantic import PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.samplers.base import Noise, Sampler, Spacing, State
from zoo.schedules.base import GaussianSchedule


@register("sampler", "my_name", example={"steps": 4})
class MyName(Sampler):
    """x_s = signal_s·x̂_0 + noise_s·ε̂: keeps the noise that the estimate implies, and draws none."""

    def __init__(self, *, steps: PositiveInt | None = 20, spacing: Spacing = "uniform", clip: bool = True) -> None:
        super().__init__(steps=steps, spacing=spacing, clip=clip)

    def step(self, schedule: GaussianSchedule, now: State, s: int, before: State | None, noise: Noise) -> Tensor:
        implied = schedule.convert(now.x0, "x0", "noise", now.x, now.t)
        return schedule.diffuse(now.x0, s, implied)
