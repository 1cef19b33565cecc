"""An augment: a differentiable transform of all that a GAN's discriminator scores."""

from pydantic import PositiveFloat
from torch import Tensor

from zoo.augments import Augment
from zoo.core.catalogue import register
from zoo.core.runtime.randomness import Draws


@register("augment", "my_name")
class MyName(Augment):
    """Instance noise: x + σ·ε.

    Args:
        deviation: σ.
    """

    def __init__(self, *, deviation: PositiveFloat = 0.1) -> None:
        super().__init__()
        self.deviation = deviation

    def forward(self, images: Tensor, draws: Draws) -> Tensor:
        return images + self.deviation * draws.normal("instance noise", *images.shape[1:])
