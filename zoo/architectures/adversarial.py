"""The interfaces of a GAN's networks."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zoo.core.errors import ArgumentError
from zoo.core.markers import interface


@dataclass(frozen=True)
class Drawing:
    """What a generator made: its images in [−1, 1] at each size that it draws, smallest first."""

    images: list[Tensor]


@interface("architecture")
class GANGenerator(nn.Module):
    """The generator of a GAN: a `Generator` of one image, or a `TreeGenerator` of several sizes."""

    latent_dim: int
    size: int
    channels: int

    def serve(self, condition_width: int) -> None:
        """Fits itself to a conditioner's vectors, unless their width is 0. A system calls it once, as it is built."""
        if condition_width:
            raise ArgumentError("type", "this generator takes no conditioner's vectors. It needs a `serve` that does.")

    def draw(self, z: Tensor, condition: Tensor | None) -> Drawing:
        """From latents (N, latent_dim), and vectors (N, width) if it serves a conditioner."""
        raise NotImplementedError


class Generator(GANGenerator):
    """Maps latents (N, latent_dim) to images (N, channels, size, size) in [−1, 1].

    One that serves a conditioner takes its vectors as a second argument.
    """

    def draw(self, z: Tensor, condition: Tensor | None) -> Drawing:
        return Drawing([self(z) if condition is None else self(z, condition)])


@interface("architecture")
class GANDiscriminator(nn.Module):
    """The discriminator of a GAN: `Discriminators`, or an `Encoder`, on whose code the system puts a head."""

    channels: int


class Discriminators(GANDiscriminator):
    """Judges images at each of `sizes`: against a condition unless `condition_dim` is 0, and alone."""

    condition_dim: int
    sizes: list[int]

    def serve(self, condition_width: int) -> None:
        """Fits itself to conditions of this width, which is 0 for none. A system calls it once, as it is built."""
        if condition_width != self.condition_dim:
            raise ArgumentError("condition_dim", f"the condition has {condition_width} values. Match it.")

    def features(self, images: list[Tensor]) -> list[Tensor]:
        """The work on the images of each size that does not depend on the condition, with a row for each example."""
        raise NotImplementedError

    def forward(self, features: list[Tensor], condition: Tensor | None) -> Tensor:
        """Logits (N, scales, heads): the conditional head, if there is a condition, then the unconditional one."""
        raise NotImplementedError


class Encoder(GANDiscriminator):
    """Maps images (N, channels, size, size) in [−1, 1] to codes (N, latent_dim)."""

    latent_dim: int
    size: int

    def serve(self, latent_dim: int) -> None:
        """Takes the length of the generator's latents, if its spec left its own open."""

    @property
    def hidden_dim(self) -> int:
        return self.latent_dim

    def with_hidden(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The codes, and the features (N, hidden_dim) to judge a condition by. By default those are the codes too."""
        code = self(images)
        return code, code


@interface("architecture")
class Head(nn.Module):
    """Maps codes (N, latent_dim) to realness scores (N,). Its `latent_dim` is None if any will do."""

    latent_dim: int | None = None


def joined(z: Tensor, condition: Tensor | None) -> Tensor:
    """[z, c], with c scaled so that a wide condition of unit variance weighs as much as z, and does not drown it."""
    return z if condition is None else torch.cat([z, condition * (z.shape[1] / condition.shape[1]) ** 0.5], 1)
