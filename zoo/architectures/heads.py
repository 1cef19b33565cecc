"""Heads that turn an encoder into a discriminator."""

from typing import Annotated

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.adversarial import Discriminators, Encoder, Head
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


class ScoredEncoder(Discriminators):
    """An encoder with a head, as a discriminator. The first of its features is the code.

    It judges a condition c by projection (Miyato and Koyama, 2018): C(x, c) = ⟨V·h, c⟩/sqrt(width) + w·h, for the
    encoder's hidden features h.
    """

    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self.sizes, self.channels, self.condition_dim = [encoder.size], encoder.channels, 0

    def serve(self, condition_width: int) -> None:
        self.condition_dim = condition_width
        if condition_width:
            self.projection = nn.Linear(self.encoder.hidden_dim, condition_width + 1)

    def features(self, images: list[Tensor]) -> list[Tensor]:
        return list(self.encoder.with_hidden(images[0])) if self.condition_dim else [self.encoder(images[0])]

    def forward(self, features: list[Tensor], condition: Tensor | None) -> Tensor:
        score: Tensor = self.head(features[0])
        if condition is None:
            return score[:, None, None]
        direction, offset = self._projected(features[1])
        return torch.stack([(direction * condition).sum(1) + offset, score], 1)[:, None]

    def best_matches(self, images: Tensor, conditions: Tensor) -> Tensor:
        """For each image, the row of `conditions` that suits it best."""
        direction, _ = self._projected(self.encoder.with_hidden(images)[1])
        return conditions[(direction @ conditions.T).argmax(1)]

    def _projected(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        projected = self.projection(hidden).to(self.projection.weight.dtype)
        return projected[:, :-1] * self.condition_dim**-0.5, projected[:, -1]
