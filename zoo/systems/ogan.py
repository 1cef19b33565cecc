"""O-GAN: a GAN whose discriminator doubles as an encoder."""

import math
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor

from zoo.architectures.adversarial import Encoder, GANGenerator, Head
from zoo.architectures.heads import ScoredEncoder
from zoo.augments.base import Augment
from zoo.conditioners.base import Conditioner, Unconditional
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default, Mark
from zoo.datasets.base import Batch
from zoo.losses.base import Term
from zoo.losses.correlation import correlation, normalize
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.gan.family import GAN, STOCK, Players
from zoo.systems.gan.tensors import GANTensors
from zoo.systems.images import blend
from zoo.systems.inputs import ImagesLike
from zoo.systems.tensors import published


class OGANTensors(GANTensors):
    logged = ("rho", "gap", "variety")

    @published
    def rho(self) -> Tensor:
        """The batch mean of ρ(z, E(G(z)))."""
        return correlation(self.z, self.code).mean()

    @published
    def gap(self) -> Tensor:
        """The batch mean of Δ = D(x) − D(G(z))."""
        return (self.real_score - self.fake_score).mean()


EXAMPLE = {
    "extends": "specs/quick/ogan.json",
    "data": {"size": 16, "count": 64},
    "system": {"generator": {"latent_dim": 8, "width": 4}, "encoder": {"width": 4}},
}


@register("system", "ogan", example=EXAMPLE)
class OGAN(GAN):
    """O-GAN (Su, 2019): a `gan` whose discriminator is a head on an encoder, which learns to recover z from G(z).

    The networks "generator" and "discriminator" (encoder and head) step together, from one pass of the
    encoder over real images and one over fakes.

    Args:
        encoder: E.
        head: Turns a code into a score.
        conditioner: What both are told about each example; null for nothing.
    """

    tensors = OGANTensors
    usual_metrics = ("latent_correlation", "reconstruction")
    discriminator: ScoredEncoder

    def __init__(
        self,
        *,
        generator: GANGenerator,
        encoder: Encoder,
        head: Annotated[Head, Default({"type": "mean_head"})],
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        discriminator_optimizer: OptimizerFactory | None = None,
        conditioner: Annotated[Conditioner | None, Mark.ADDED] = None,
        augment: Annotated[Augment | None, Mark.ADDED] = None,
        players: Annotated[Players, Mark.ADDED] = "together",
    ) -> None:
        self.renamed = {"discriminator.": "encoder."}
        super().__init__(
            generator=generator,
            discriminator=ScoredEncoder(encoder, head),
            conditioner=conditioner or Unconditional(),
            augment=augment,
            losses=losses,
            players=players,
            optimizer=optimizer,
            discriminator_optimizer=discriminator_optimizer,
        )
        self.check_encoder(encoder)
        if head.latent_dim not in (None, self.latent_dim):
            raise ArgumentError("head.latent_dim", f"the generator has {self.latent_dim}. Match it.")

    @property
    def encoder(self) -> Encoder:
        return self.discriminator.encoder

    @property
    def head(self) -> Head:
        return self.discriminator.head

    def encode(self, images: ImagesLike) -> Tensor:
        """N(E(x)), (N, latent_dim). The raw code's mean is the score and its spread is arbitrary."""
        return normalize(self.in_chunks(self.encoder, self.accept(images)))

    def reconstruct(self, images: ImagesLike, *, scale: float = 1.0) -> Tensor:
        """G(scale·N(E(x))). The paper's previews use a scale of 0.9."""
        if not math.isfinite(scale):
            raise ZooError(f"The scale must be a finite number, not {scale}.")
        images = self.accept(images)
        return self.in_chunks(self.decode, scale * self.encode(images), self.recognised(images))

    def interpolate(self, a: ImagesLike, b: ImagesLike, n: int = 8, *, linear: bool = False) -> Tensor:
        """Decodes blends of the codes of two images, or of two batches pair after pair.

        Args:
            a: The first image, (C, H, W), or a batch of them.
            b: The last image, or as many as `a` has.
            n: Frames for each pair.
            linear: Leave the blends as they are. By default they are normalised again, since the midpoint
                of two unrelated codes has a spread of only 0.71.
        """
        codes, first, last = blend(self.encode(a), self.encode(b), n), self.recognised(a), self.recognised(b)
        conditions = None if first is None or last is None else blend(first, last, n)
        return self.in_chunks(self.decode, codes if linear else normalize(codes), conditions)

    def recognised(self, images: ImagesLike) -> Tensor | None:
        """A code does not hold the condition. This is the usual one that the discriminator finds each image to suit."""
        count = len(self.class_names) or STOCK
        usual = self.usual_conditions((torch.arange(count, device=self.device) + 0.5) / count)
        if usual is None:
            return None
        return self.in_chunks(lambda part: self.discriminator.best_matches(part, usual), self.accept(images))

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        pairs = torch.stack([batch["image"], self.reconstruct(batch["image"])], 1)
        return {**super().preview(batch), "reconstructions": pairs.flatten(0, 1)}
