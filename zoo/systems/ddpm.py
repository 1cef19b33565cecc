"""Denoising diffusion probabilistic models."""

from typing import Annotated

from pydantic import PositiveInt

from zoo.architectures.base import Denoiser
from zoo.conditioners.base import Conditioner, Unconditional
from zoo.conditioners.labels import ClassNumbers
from zoo.core.catalogue import register
from zoo.core.markers import Default, Fraction, Mark
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.base import Sampler
from zoo.schedules.base import GaussianSchedule, Prediction
from zoo.spaces.base import ImageSpace
from zoo.spaces.standard import Pixels
from zoo.systems.diffusion import ImageDiffusion
from zoo.times.base import Times
from zoo.times.standard import Uniform

EXAMPLE = {
    "data": {"type": "shapes", "size": 8, "count": 64},
    "system": {
        "denoiser": {"type": "unet", "width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4},
        "schedule": {"type": "linear_alpha", "steps": 50},
        "losses": {"denoise": {"type": "noise_mse"}},
        "sampler": {"type": "ddim", "steps": 4},
    },
}


@register("system", "ddpm", example=EXAMPLE)
class DDPM(ImageDiffusion):
    """Denoising diffusion (Ho et al., 2020): `diffusion` on pixels, which predicts the noise at uniform steps.

    It is class-conditional when its denoiser has `classes`.

    Args:
        label_dropout: How often training hides that label, which guidance needs.
        space: What it models; null for the pixels.
        times: Where training draws t; null for uniformly.
        conditioner: What the network is told, in place of that label.
    """

    def __init__(
        self,
        *,
        denoiser: Denoiser,
        schedule: Annotated[GaussianSchedule, Default({"type": "linear_alpha"})],
        prediction: Prediction = "noise",
        losses: dict[str, Term],
        sampler: Annotated[Sampler, Default({"type": "ancestral"}), Mark.INCIDENTAL],
        optimizer: Annotated[OptimizerFactory, Default({"type": "adam", "lr": 2e-4})],
        label_dropout: Fraction = 0.1,
        size: Annotated[PositiveInt, Default("${data.size}")],
        channels: Annotated[PositiveInt, Default("${data.channels}")],
        space: Annotated[ImageSpace | None, Mark.ADDED] = None,
        times: Annotated[Times | None, Mark.ADDED] = None,
        conditioner: Annotated[Conditioner | None, Mark.ADDED] = None,
        guidance: Annotated[float, Mark.INCIDENTAL, Mark.ADDED] = 1.0,
    ) -> None:
        if space is None:
            space, self.renamed = Pixels(size=size, channels=channels), {"space.": ""}
        if conditioner is None:
            conditioner = ClassNumbers(denoiser.classes, label_dropout) if denoiser.classes else Unconditional()
        super().__init__(
            space=space,
            schedule=schedule,
            times=times or Uniform(),
            prediction=prediction,
            denoiser=denoiser,
            conditioner=conditioner,
            losses=losses,
            sampler=sampler,
            guidance=guidance,
            optimizer=optimizer,
        )
