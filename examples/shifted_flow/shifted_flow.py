"""The shifted schedule of Stable Diffusion 3, as a plugin. Every prediction, loss, sampler and conditioner fits it."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from zoo import register
from zoo.schedules import GaussianSchedule, RectifiedFlow


@register("schedule", "shifted_flow", example={"steps": 50})
class ShiftedFlow(GaussianSchedule):
    """Rectified flow with noise = shift·u/(1 + (shift − 1)·u), where u = t/T (Esser et al., 2024, eq. 23).

    That divides signal/noise by the shift at every t, so training and sampling both dwell on the noisier times,
    where the layout of an image is decided.

    Args:
        steps: T.
        shift: 1 is plain rectified flow.
    """

    def __init__(self, *, steps: Annotated[int, Field(ge=2)] = 1000, shift: PositiveFloat = 3.0) -> None:
        u = RectifiedFlow(steps=steps).noise
        noise = shift * u / (shift * u + (1 - u))
        super().__init__(signal=1 - noise, noise=noise)
