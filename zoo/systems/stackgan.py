"""Text to image: StackGAN-v2 with mutual-information maximisation."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.architectures.critics import CriticFactory
from zoo.architectures.stackgan import Discriminators, TreeGenerator
from zoo.architectures.text import TextEncoder
from zoo.conditioners.base import Label
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default
from zoo.core.runtime.progress import note
from zoo.datasets.base import Batch, Split
from zoo.estimators.base import Estimator
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.collapse import relative_variety
from zoo.systems.images import LatentGenerator
from zoo.systems.tensors import Tensors, published

STOCK = 256
"""How many training captions, as its text encoder reads them, a model keeps to draw when it is given none."""


def wrong_pairs(classes: Tensor) -> tuple[Tensor, Tensor]:
    """A permutation of the batch that gives each example one of another class, and where it succeeded.

    Grouped by class and rotated half way, it succeeds everywhere unless one class fills over half the batch.
    """
    first_of_class = (classes[:, None] == classes).int().argmax(1)  # so that the classes' order is random
    grouped = first_of_class.argsort(stable=True)
    partners = grouped.roll(len(classes) // 2)[grouped.argsort()]
    return partners, classes[partners] != classes


class StackTensors(Tensors["MIStackGAN"]):
    logged = ("global_information", "local_information", "variety")

    @published
    def reals(self) -> list[Tensor]:
        """The real images at each scale, smallest first."""
        image, (*smaller, _) = self.batch["image"], self.system.generator.sizes
        return [*(F.interpolate(image, (side, side), mode="bilinear", antialias=True) for side in smaller), image]

    @published
    def mu(self) -> Tensor:
        """The mean of the sentence's condition, (N, condition_dim)."""
        return self._conditioning[0]

    @published
    def log_variance(self) -> Tensor:
        """ln σ² of the condition."""
        return self._conditioning[1]

    @published
    def y(self) -> Tensor:
        """The generator's input [c, z], with c = μ + σ·ε."""
        noise = self.draws.normal("noise", self.system.latent_dim).to(self.mu.dtype)
        return generator_input(self.mu, self.log_variance, noise)

    @published
    def features(self) -> Tensor:
        """h_0, the feature map of the first branch."""
        return self._generated[0]

    @published
    def fakes(self) -> list[Tensor]:
        """The generated images at each scale, smallest first."""
        return self._generated[1]

    @published
    def real_logits(self) -> Tensor:
        """Of the real images with their sentences: (N, scales, 2), conditional then unconditional."""
        return self._judge(self._real_features, self.mu.detach())

    @published
    def wrong_logits(self) -> Tensor:
        """Of real images of other classes. They are this batch's, permuted, so their features are reused."""
        return self._judge([h.index_select(0, self._wrong[0]) for h in self._real_features], self.mu.detach())

    @published
    def is_wrong(self) -> Tensor:
        """1 where that image's class really differs, and 0 where the batch had none to offer, (N,)."""
        return self._wrong[1].to(self.mu.dtype)

    @published
    def fake_logits(self) -> Tensor:
        """Of the fakes, for the discriminator: the fakes and μ are detached."""
        return self._judge(self.system.discriminator.features([s.detach() for s in self.fakes]), self.mu.detach())

    @published
    def generator_logits(self) -> Tensor:
        """Of the fakes, for the generator: nothing is detached."""
        return self._judge(self.system.discriminator.features(self.fakes), self.mu)

    @published
    def global_information(self) -> Tensor:
        """Î(T_G) between h_0 and the generator's input; 0 without that critic."""
        return self._information("global")

    @published
    def local_information(self) -> Tensor:
        """Î(T_L) between each position of h_0 and the generator's input; 0 without that critic."""
        return self._information("local")

    @published
    def variety(self) -> Tensor:
        """The spread of the fakes across the batch, relative to that of the real images."""
        return relative_variety(self.fakes[-1], self.reals[-1])

    @published
    def _conditioning(self) -> tuple[Tensor, Tensor]:
        encoder = self.system.text_encoder
        return self.system.generator.condition(encoder(encoder.read_batch(self.batch)))

    @published
    def _generated(self) -> tuple[Tensor, list[Tensor]]:
        features, fakes = self.system.generator(self.y)
        return features, fakes

    @published
    def _real_features(self) -> list[Tensor]:
        return self.system.discriminator.features(self.reals)

    @published
    def _wrong(self) -> tuple[Tensor, Tensor]:
        captions = self.batch["caption"]  # without labels, each different caption is a class
        by_caption = [captions.index(caption) for caption in captions]
        return wrong_pairs(torch.as_tensor(self.batch.get("label", by_caption), device=self.mu.device))

    def _judge(self, features: list[Tensor], mu: Tensor) -> Tensor:
        return torch.as_tensor(self.system.discriminator(features, mu))

    def _information(self, critic: str) -> Tensor:
        system = self.system
        if critic not in system.critics:
            return self.y.new_zeros(())
        # y is detached, so that the gradient reaches the generator only through h_0.
        y = self.y.detach()[:, : system.informed_dim]
        scores = system.critics[critic](self.features, y, system.estimator.negatives(len(y)))
        return system.estimator(scores[0], scores[1:])


EXAMPLE = {
    "extends": "specs/quick/mi_stackgan.json",
    "data": {"size": 16, "count": 64},
    "system": {
        "text_encoder": {"width": 8, "vocabulary": 50},
        "generator": {"width": 4, "condition_dim": 4, "noise_dim": 3},
        "discriminator": {"width": 4},
    },
}


@register("system", "mi_stackgan", example=EXAMPLE)
class MIStackGAN(LatentGenerator):
    """StackGAN-v2 (Zhang et al., 2018), with mutual information between its input and first feature map.

    Each step generates once, steps the "discriminator", and then steps the "generator", the "text_encoder"
    and the "critics" on the same fakes.

    Args:
        text_encoder: Embeds the captions.
        generator: Draws an image at each scale.
        discriminator: Judges each scale.
        global_critic: T_G.
        local_critic: T_L.
        estimator: Turns the critics' scores into Î.
        information: What h_0 should tell of: all of y = [c, z] (the paper's Our2), or c alone (Our1).
        optimizer: The optimiser of the generator and the text encoder.
        discriminator_optimizer: The discriminator's; null takes the same settings.
        critic_optimizer: The critics'; null takes the same settings.
    """

    tensors = StackTensors
    usual_metrics = ("caption_variety", "colour_agreement")
    needs_conditions = True
    smallest_batch = 2

    def __init__(
        self,
        *,
        text_encoder: TextEncoder,
        generator: TreeGenerator,
        discriminator: Discriminators,
        global_critic: CriticFactory | None = None,
        local_critic: CriticFactory | None = None,
        estimator: Annotated[Estimator, Default({"type": "jensen_shannon"})],
        information: Literal["condition_and_noise", "condition"] = "condition_and_noise",
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        discriminator_optimizer: OptimizerFactory | None = None,
        critic_optimizer: OptimizerFactory | None = None,
    ) -> None:
        phases = [
            {"discriminator": discriminator_optimizer or optimizer},
            {"generator": optimizer, "text_encoder": optimizer, "critics": critic_optimizer or optimizer},
        ]
        super().__init__(size=generator.sizes[-1], channels=generator.channels, losses=losses, phases=phases)
        if generator.text_dim != text_encoder.width:
            raise ArgumentError("generator.text_dim", f"the text encoder gives {text_encoder.width}. Match it.")
        for name in ("sizes", "channels", "condition_dim"):
            if getattr(discriminator, name) != getattr(generator, name):
                raise ArgumentError("discriminator", f"the generator has {name} {getattr(generator, name)}. Match it.")
        self.text_encoder, self.generator, self.discriminator = text_encoder, generator, discriminator
        self.estimator, self.latent_dim = estimator, generator.condition_dim + generator.noise_dim
        self.informed_dim = generator.condition_dim if information == "condition" else self.latent_dim
        self.critics = nn.ModuleDict()
        for name, factory in {"global": global_critic, "local": local_critic}.items():
            if factory:
                self.critics[name] = factory(generator.width, generator.sizes[0], self.informed_dim)
        self._remarked_on: list[str] = []
        self.stock = nn.Buffer(text_encoder.blank.repeat(STOCK, 1))

    def sample(
        self, n: int | None = None, *, text: str | Sequence[str] | None = None, seed: int = 0, first: int = 0
    ) -> Tensor:
        """Draws sentences.

        Args:
            n: How many images, which take the sentences in turn. By default, one for each, or 16.
            text: The sentences. Without any, it draws from a stock of training captions.
            seed: Sample i of a seed has the same noise whatever its sentence.
            first: The number of the first sample.
        """
        if isinstance(n, str | list):
            raise ZooError("The first argument is a number of images. Pass sentences as text=[...].")
        if n is None:
            n = 16 if text is None else 1 if isinstance(text, str) else len(text)
        z = self.latents(n, seed=seed, first=first)
        return self.in_chunks(self.decode, z, self.condition(z, text, first))

    def sample_for(self, split: Split | None, numbers: range, seed: int) -> Tensor:
        assert split is not None
        z = self.latents(len(numbers), seed=seed, first=numbers.start)
        return self.in_chunks(self.decode, z, self.text_encoder.read_batch(split.texts(np.array(numbers))))

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor:
        if label is None:
            return self.stock[self.pick(z, STOCK)]
        sentences = [label] if isinstance(label, str | int) else list(label)
        texts = [sentence for sentence in sentences if isinstance(sentence, str) and sentence.strip()]
        if not texts or len(texts) < len(sentences):
            raise ZooError("Give one or more sentences, none of them empty.")
        inputs = self.text_encoder.read([texts[i % len(texts)] for i in range(first, first + len(z))])
        if texts != self._remarked_on:  # once, though a command draws them in many batches
            self._remarked_on = texts
            for remark in self.text_encoder.remarks(texts):
                note(remark)
        return inputs

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """The largest images. A latent is [ε, z]: the noise of the conditioning, then the generator's own."""
        embedding = self.text_encoder(self.condition(z) if condition is None else condition)
        return torch.as_tensor(self.generator(generator_input(*self.generator.condition(embedding), z))[1][-1])

    def prepare(self, split: Split | None) -> None:
        if split is None or not split.captions:
            raise ArgumentError("text_encoder", "the data has no captions. Try --data captioned_images:PATH.")
        try:
            self.text_encoder.prepare(split)
        except ArgumentError as error:
            raise ArgumentError(f"text_encoder.{error.argument}", error.reason) from error
        self._restock(split)

    def attach(self, split: Split | None) -> None:
        assert split is not None
        self.text_encoder.attach(split)
        self._restock(split)  # a fine-tuned model reads with the vocabulary that it inherited

    def conflicts(self, source: Self) -> list[str]:
        return ["information"] if self.informed_dim != source.informed_dim else []

    def imitate(self, batch: Batch) -> Tensor:
        return self.in_chunks(self.decode, self.latents(len(batch["image"])), self.text_encoder.read_batch(batch))

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        return {"beside_real": torch.stack([batch["image"], self.imitate(batch)], 1).flatten(0, 1)}

    def _restock(self, split: Split) -> None:
        self.stock.copy_(self.text_encoder.read_batch(split.texts(np.arange(STOCK))))


def generator_input(mu: Tensor, log_variance: Tensor, noise: Tensor) -> Tensor:
    """y = [μ + σ·ε, z], from standard normal noise [ε, z]."""
    epsilon, z = noise.split([mu.shape[1], noise.shape[1] - mu.shape[1]], 1)
    return torch.cat([mu + (log_variance / 2).exp() * epsilon, z], 1)
