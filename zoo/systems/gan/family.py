"""A generator against a discriminator, with or without a condition."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from zoo.architectures.adversarial import Discriminators, Encoder, GANDiscriminator, GANGenerator
from zoo.architectures.heads import MeanHead, ScoredEncoder
from zoo.architectures.stackgan import TreeGenerator
from zoo.augments.base import Augment
from zoo.conditioners.base import Conditioner, Label
from zoo.conditioners.text import Text
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default
from zoo.core.runtime.progress import note
from zoo.datasets.base import Batch, Split
from zoo.losses.adversarial import Penalty
from zoo.losses.base import Term
from zoo.losses.text_to_image import ColourConsistency
from zoo.optimizers.base import OptimizerFactory
from zoo.spaces.standard import Pixels
from zoo.systems.gan.game import Game
from zoo.systems.gan.tensors import GANTensors
from zoo.systems.image_family import LatentFamily

Players = Literal["together", "in_turn"]

STOCK = 256
"""How many training captions, as its text encoder reads them, a run keeps to draw when it is given none."""

EXAMPLE = {
    "extends": "specs/quick/gan.json",
    "data": {"size": 16, "count": 64},
    "system": {"generator": {"latent_dim": 8, "width": 4}, "discriminator": {"width": 4}, "conditioner": {"width": 4}},
}


@register("system", "gan", example=EXAMPLE)
class GAN(LatentFamily):
    """A generative adversarial network (Goodfellow et al., 2014). O-GAN and MI-StackGAN are members of its family.

    The networks are "generator", "discriminator", and those of the conditioner, which take the generator's side.

    Args:
        generator: G.
        discriminator: D. An encoder scores with the mean of its code.
        conditioner: What both are told about each example.
        augment: Transforms all that the discriminator scores.
        players: Both step from one pass, or the generator steps on fresh scores from the stepped discriminator.
        optimizer: The optimiser of the generator and the conditioner.
        discriminator_optimizer: The discriminator's; null takes the same settings.

    Attributes:
        helpers: A paper's further networks on the generator's side, with their optimisers.
        judged_width: The length of what the discriminator judges against, if that is not the conditioner's vector.
    """

    tensors = GANTensors
    smallest_batch = 2
    helpers: Mapping[str, OptimizerFactory] = {}
    judged_width: int | None = None

    def __init__(
        self,
        *,
        generator: GANGenerator,
        discriminator: GANDiscriminator,
        conditioner: Annotated[Conditioner, Default({"type": "none"})],
        augment: Augment | None = None,
        losses: dict[str, Term],
        players: Players = "together",
        optimizer: OptimizerFactory,
        discriminator_optimizer: OptimizerFactory | None = None,
    ) -> None:
        with self.blaming("generator"):
            generator.serve(conditioner.width)
        judge = self._fitted(discriminator, generator, conditioner)
        allies = dict.fromkeys(["generator", *conditioner.networks], optimizer) | dict(self.helpers)
        game = Game(losses, list(allies), conditional=bool(conditioner.width))
        opponent = {"discriminator": discriminator_optimizer or optimizer}
        super().__init__(
            space=Pixels(size=generator.size, channels=generator.channels),
            conditioner=conditioner,
            losses=game.terms,
            phases=[opponent | allies] if players == "together" else [opponent, allies],
        )
        self.generator, self.discriminator, self.augment = generator, judge, augment
        self.game, self.sides, self.latent_dim = game, dict.fromkeys(allies, "generator"), generator.latent_dim
        self._check_losses()
        self._told_of_stock = False
        if isinstance(conditioner, Text):
            self.stock = nn.Buffer(conditioner.encoder.blank.repeat(STOCK, 1))

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        return self.generator.draw(z, self.condition(z) if condition is None else condition).images[-1]

    def draw(self, request: Batch | None, numbers: range, seed: int) -> Tensor:
        return self.decode_for(request, self.latents(len(numbers), seed=seed, first=numbers.start))

    def decode_for(self, request: Batch | None, z: Tensor) -> Tensor:
        """The images of some latents, for a request that has a row for each."""
        with self.inference():
            pieces = self.pieces(request, range(len(z)))
            return torch.cat([self.decode(z[rows], self.embedded(asked)) for asked, _, rows in pieces]).contiguous()

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor | None:
        if label is None:
            return self.usual_conditions(self.digits(z))
        if not self.conditioner.takes:
            raise ZooError("This generator takes no class or caption.")
        return super().condition(z, label, first)

    def usual_conditions(self, uniform: Tensor) -> Tensor | None:
        """Conditions like those that it trained on, for samples that were left open: one for each number on [0, 1)."""
        if not self.is_conditional:
            return None
        with self.inference():
            if isinstance(self.conditioner, Text):
                return self._from_stock(self.conditioner, uniform)
            if (request := self.conditioner.stand_in(uniform)) is not None:
                return self.embedded(request)
        if not self.conditioner.dropout:
            raise ZooError(f"This model never trained without its condition. Give it some {self.conditioner.takes}.")
        return uniform.new_zeros(len(uniform), self.conditioner.width)

    def imitate(self, batch: Batch) -> Tensor:
        return self.draw(batch, range(len(batch["image"])), 0)

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        if self.conditioner.takes == "text":
            return {"beside_real": torch.stack([batch["image"], self.imitate(batch)], 1).flatten(0, 1)}
        return {"samples": self.sample(32, label=self.class_names or None)}

    def prepare(self, split: Split | None) -> None:
        self.game.check_sides()
        super().prepare(split)
        self._restock(split)

    def attach(self, split: Split | None) -> None:
        super().attach(split)
        self._restock(split)  # a fine-tuned model reads with the vocabulary that it inherited
        for remark in self.game.remarks:
            note(remark)
        penalised = any(term.weight and isinstance(term.loss, Penalty) for term in self.terms.values())
        if penalised and any(isinstance(layer, _BatchNorm) for layer in self.discriminator.modules()):
            note('Batch statistics tie the gradients in a penalty together. Try the "normalization": "layer".')

    def after_step(self, step: int) -> None:
        if self.augment is not None:
            self.augment.after_step(step)

    def inherit(self, source: Self) -> None:
        if (self.conditioner.takes, self.conditioner.width) != (source.conditioner.takes, source.conditioner.width):
            raise ArgumentError("conditioner", "the checkpoint's networks were built for another. Match it.")
        super().inherit(source)

    def private_state(self) -> list[str]:
        return ["stock"] if isinstance(self.conditioner, Text) else []

    def _fitted(self, network: GANDiscriminator, generator: GANGenerator, conditioner: Conditioner) -> Discriminators:
        judge = ScoredEncoder(network, MeanHead()) if isinstance(network, Encoder) else network
        assert isinstance(judge, Discriminators)
        with self.blaming("discriminator"):
            for name, value in {"size": judge.sizes[-1], "channels": judge.channels}.items():
                if value != getattr(generator, name):
                    raise ArgumentError(name, f"the generator has {getattr(generator, name)}. Match it.")
            if isinstance(judge, ScoredEncoder):
                judge.encoder.serve(generator.latent_dim)
            judge.serve((self.judged_width or conditioner.width) if conditioner.width else 0)
        return judge

    def check_encoder(self, encoder: Encoder) -> None:
        if encoder.latent_dim != self.latent_dim:
            with self.blaming("discriminator"):
                raise ArgumentError("latent_dim", f"the generator has {self.latent_dim}. Match it.")

    def _check_losses(self) -> None:
        if self.augment is not None:
            self.game.check_augment(self.augment)
        for name, term in self.terms.items():
            if {"code", "real_code"}.intersection(term.needs):
                if not isinstance(self.discriminator, ScoredEncoder):
                    cause = "this loss asks for an encoder's code, and the discriminator is no encoder"
                    raise ArgumentError(f"losses.{name}.type", f"{cause}. Make it one, such as dcgan_encoder.")
                self.check_encoder(self.discriminator.encoder)
            compares_scales = term.weight and isinstance(term.loss, ColourConsistency)
            if compares_scales and not isinstance(self.generator, TreeGenerator):
                cause = "this loss compares the scales of a generator, and this one draws only one"
                raise ArgumentError(f"losses.{name}.type", f"{cause}. Drop it, or use stack_generator.")

    def _restock(self, split: Split | None) -> None:
        if split is not None and isinstance(self.conditioner, Text):
            read = self.conditioner.encoder.read_batch(split.texts(np.arange(STOCK)))
            self.stock.copy_(read[:, : self.stock.shape[1]])  # its room was fixed before the captions were known

    def _from_stock(self, text: Text, uniform: Tensor) -> Tensor:
        if self.stock.is_meta or self.stock.any():
            return torch.as_tensor(text.encoder(self.stock[(uniform * STOCK).long().clamp(max=STOCK - 1)]))
        if not self._told_of_stock:
            self._told_of_stock = True
            note("This model holds no captions, as no export does, so it draws their mean. Give it some text.")
        return uniform.new_zeros(len(uniform), text.width)
