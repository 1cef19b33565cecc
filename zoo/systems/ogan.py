"""O-GAN: a GAN whose discriminator doubles as an encoder."""

import math
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.architectures.base import Encoder, Generator, Head
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default
from zoo.datasets.base import Batch
from zoo.losses.base import Term
from zoo.losses.correlation import correlation, normalize
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.collapse import relative_variety
from zoo.systems.images import LatentGenerator, blend
from zoo.systems.tensors import Tensors, published


class OGANTensors(Tensors["OGAN"]):
    """Real and fake images pass through the encoder apart: joined, they would share batch statistics."""

    logged = ("rho", "gap", "variety")

    @published
    def real(self) -> Tensor:
        """Real images x, (N, C, H, W)."""
        # A penalty may differentiate with respect to them. It costs nothing if none does.
        return torch.as_tensor(self.batch["image"]).detach().requires_grad_()

    @published
    def z(self) -> Tensor:
        """Standard normal latents, (N, latent_dim)."""
        return self.draws.normal("z", self.system.latent_dim).to(self.real.dtype)

    @published
    def fake(self) -> Tensor:
        """G(z)."""
        return self.system.decode(self.z)

    @published
    def code(self) -> Tensor:
        """E(G(z)), not normalised."""
        return torch.as_tensor(self.system.encoder(self.fake))

    @published
    def real_code(self) -> Tensor:
        """E(x), not normalised."""
        return torch.as_tensor(self.system.encoder(self.real))

    @published
    def real_score(self) -> Tensor:
        """D(x), (N,)."""
        return torch.as_tensor(self.system.head(self.real_code))

    @published
    def fake_score(self) -> Tensor:
        """D(G(z)), (N,)."""
        return torch.as_tensor(self.system.head(self.code))

    @published
    def mixed(self) -> Tensor:
        """A random blend of each real image with its fake."""
        weights = self.draws.uniform("mix", 1, 1, 1).to(self.real.dtype)
        return self.real.lerp(self.fake, weights).detach().requires_grad_()

    @published
    def mixed_score(self) -> Tensor:
        """D of those blends, (N,)."""
        return torch.as_tensor(self.system.head(self.system.encoder(self.mixed)))

    @published
    def rho(self) -> Tensor:
        """The batch mean of ρ(z, E(G(z)))."""
        return correlation(self.z, self.code).mean()

    @published
    def gap(self) -> Tensor:
        """The batch mean of Δ = D(x) − D(G(z))."""
        return (self.real_score - self.fake_score).mean()

    @published
    def variety(self) -> Tensor:
        """The spread of the fakes across the batch, relative to that of the real images."""
        return relative_variety(self.fake, self.real)


EXAMPLE = {
    "extends": "specs/quick/ogan.json",
    "data": {"size": 16, "count": 64},
    "system": {"generator": {"latent_dim": 8, "width": 4}, "encoder": {"width": 4}},
}


@register("system", "ogan", example=EXAMPLE)
class OGAN(LatentGenerator):
    """O-GAN (Su, 2019): the discriminator is a head on an encoder, which learns to recover z from G(z).

    The networks "generator" and "discriminator" (encoder and head) step together, from one pass of the
    encoder over real images and one over fakes.

    Args:
        generator: G.
        encoder: E.
        head: Turns a code into a score.
        optimizer: The generator's optimiser.
        discriminator_optimizer: The optimiser of the encoder and head.
    """

    tensors = OGANTensors
    smallest_batch = 2
    usual_metrics = ("latent_correlation", "reconstruction")

    def __init__(
        self,
        *,
        generator: Generator,
        encoder: Encoder,
        head: Annotated[Head, Default({"type": "mean_head"})],
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        discriminator_optimizer: OptimizerFactory | None = None,
    ) -> None:
        phase = {"discriminator": discriminator_optimizer or optimizer, "generator": optimizer}
        super().__init__(size=generator.size, channels=generator.channels, losses=losses, phases=[phase])
        for name in ("latent_dim", "size", "channels"):
            if getattr(encoder, name) != getattr(generator, name):
                raise ArgumentError(f"encoder.{name}", f"the generator has {getattr(generator, name)}. Match it.")
        if head.latent_dim not in (None, generator.latent_dim):
            raise ArgumentError("head.latent_dim", f"the generator has {generator.latent_dim}. Match it.")
        self.generator, self.latent_dim = generator, generator.latent_dim
        self.discriminator = nn.ModuleDict({"encoder": encoder, "head": head})

    @property
    def encoder(self) -> nn.Module:
        return self.discriminator["encoder"]

    @property
    def head(self) -> nn.Module:
        return self.discriminator["head"]

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        return torch.as_tensor(self.generator(z))

    def encode(self, images: Tensor) -> Tensor:
        """N(E(x)), (N, latent_dim). The raw code's mean is the score and its spread is arbitrary."""
        return normalize(self.in_chunks(self.encoder, self.accept(images)))

    def reconstruct(self, images: Tensor, *, scale: float = 1.0) -> Tensor:
        """G(scale·N(E(x))). The paper's previews use a scale of 0.9."""
        if not math.isfinite(scale):
            raise ZooError(f"The scale must be a finite number, not {scale}.")
        return self.in_chunks(self.decode, scale * self.encode(images))

    def interpolate(self, a: Tensor, b: Tensor, n: int = 8, *, linear: bool = False) -> Tensor:
        """Decodes blends of the codes of two images, or of two batches pair after pair.

        Args:
            a: The first image, (C, H, W), or a batch of them.
            b: The last image, or as many as `a` has.
            n: Frames for each pair.
            linear: Leave the blends as they are. By default they are normalised again, since the midpoint
                of two unrelated codes has a spread of only 0.71.
        """
        codes = blend(self.encode(a), self.encode(b), n)
        return self.in_chunks(self.decode, codes if linear else normalize(codes))

    def imitate(self, batch: Batch) -> Tensor:
        return self.sample(len(batch["image"]))

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        pairs = torch.stack([batch["image"], self.reconstruct(batch["image"])], 1)
        return {"samples": self.sample(32), "reconstructions": pairs.flatten(0, 1)}
