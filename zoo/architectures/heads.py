"""Heads that turn an encoder into a discriminator."""

from typing import Annotated

from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.base import Head
from zoo.core.catalogue import register
from zoo.core.markers import Default


@register("architecture", "mean_head")
class MeanHead(Head):
    """D(x) = avg(E(x)): the one degree of freedom that the Pearson term leaves to the score."""

    def forward(self, code: Tensor) -> Tensor:
        return code.mean(1)


@register("architecture", "learned_head", example={"latent_dim": 8})
class LearnedHead(Head):
    """D(x) = T(E(x)), with a small network T.

    Args:
        latent_dim: The length of the code.
        hidden: The widths of its hidden layers; none makes it linear.
    """

    def __init__(
        self,
        *,
        latent_dim: Annotated[PositiveInt, Default("${system.generator.latent_dim}")],
        hidden: tuple[PositiveInt, ...] = (128,),
    ) -> None:
        super().__init__()
        self.latent_dim, self.layers = latent_dim, nn.Sequential()
        for inputs, outputs in zip((latent_dim, *hidden), hidden, strict=False):
            self.layers.extend([nn.Linear(inputs, outputs), nn.LeakyReLU(0.2)])
        self.layers.append(nn.Linear((latent_dim, *hidden)[-1], 1))

    def forward(self, code: Tensor) -> Tensor:
        score: Tensor = self.layers(code)
        return score[:, 0].to(code.dtype)
