"""Text to image: StackGAN-v2 with mutual-information maximisation."""

from typing import Annotated, Literal, Self

import torch
from torch import Tensor, nn

from zoo.architectures.adversarial import GANDiscriminator
from zoo.architectures.critics import CriticFactory
from zoo.architectures.stackgan import TreeDrawing, TreeGenerator
from zoo.architectures.text import TextEncoder
from zoo.augments.base import Augment
from zoo.conditioners.base import Conditioner
from zoo.conditioners.text import Text
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, Mark
from zoo.datasets.base import Batch
from zoo.estimators.base import Estimator
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.gan import GAN, GANTensors, Players
from zoo.systems.tensors import published


class StackTensors(GANTensors):
    logged = ("global_information", "local_information", "variety")
    stream = "noise"
    _drawing: TreeDrawing

    @published
    def mu(self) -> Tensor:
        """The mean of the sentence's condition, (N, condition_dim)."""
        return self._drawing.mu

    @published
    def log_variance(self) -> Tensor:
        """ln σ² of the condition."""
        return self._drawing.log_variance

    @published
    def y(self) -> Tensor:
        """The generator's input [c, z], with c = μ + σ·ε."""
        return self._drawing.y

    @published
    def features(self) -> Tensor:
        """h_0, the feature map of the first branch."""
        return self._drawing.features

    @published
    def global_information(self) -> Tensor:
        """Î(T_G) between h_0 and the generator's input; 0 without that critic."""
        return self._information("global")

    @published
    def local_information(self) -> Tensor:
        """Î(T_L) between each position of h_0 and the generator's input; 0 without that critic."""
        return self._information("local")

    @published
    def _told(self) -> Tensor | None:
        """The discriminators judge against μ, and the generator's loss reaches it through them."""
        return None if self._condition is None else self.mu

    def _information(self, critic: str) -> Tensor:
        system = self.system
        if critic not in system.critics:
            return self.y.new_zeros(())
        # y is detached, so that the gradient reaches the generator only through h_0.
        y = self.y.detach()[:, : system.informed_dim]
        scores = system.critics[critic](self.features, y, system.estimator.negatives(len(y)))
        return torch.as_tensor(system.estimator(scores[0], scores[1:]))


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
class MIStackGAN(GAN):
    """StackGAN-v2 (Zhang et al., 2018): a `gan` with mutual information between its input and first feature map.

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
        critic_optimizer: The critics'; null takes the same settings.
        conditioner: What it is told about each example, in place of the captions through `text_encoder`.
    """

    tensors = StackTensors
    generator: TreeGenerator

    def __init__(
        self,
        *,
        text_encoder: TextEncoder | None = None,
        generator: TreeGenerator,
        discriminator: GANDiscriminator,
        global_critic: CriticFactory | None = None,
        local_critic: CriticFactory | None = None,
        estimator: Annotated[Estimator, Default({"type": "jensen_shannon"})],
        information: Literal["condition_and_noise", "condition"] = "condition_and_noise",
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        discriminator_optimizer: OptimizerFactory | None = None,
        critic_optimizer: OptimizerFactory | None = None,
        conditioner: Annotated[Conditioner | None, Mark.ADDED] = None,
        augment: Annotated[Augment | None, Mark.ADDED] = None,
        players: Annotated[Players, Mark.ADDED] = "in_turn",
    ) -> None:
        if conditioner is None:
            if text_encoder is None:
                raise ArgumentError("text_encoder", 'give one, such as {"type": "word_encoder"}, or a conditioner.')
            conditioner, self.renamed = Text(encoder=text_encoder, dropout=0), {"conditioner.encoder": "text_encoder"}
        if conditioner.takes == "text":
            self.usual_metrics = ("caption_variety", "colour_agreement")
        self.helpers = {"critics": critic_optimizer or optimizer}
        self.judged_width = generator.condition_dim
        super().__init__(
            generator=generator,
            discriminator=discriminator,
            conditioner=conditioner,
            augment=augment,
            losses=losses,
            players=players,
            optimizer=optimizer,
            discriminator_optimizer=discriminator_optimizer,
        )
        self.estimator = estimator
        self.informed_dim = generator.condition_dim if information == "condition" else self.latent_dim
        self.critics = nn.ModuleDict()
        for name, factory in {"global": global_critic, "local": local_critic}.items():
            if factory:
                self.critics[name] = factory(generator.width, generator.sizes[0], self.informed_dim)

    def draw_twice(self, request: Batch, numbers: range, seed: int) -> tuple[Tensor, Tensor]:
        """They differ in z alone: a latent is [ε, z], and the conditioning's noise ε is held."""
        one, other = self.latents(2 * len(numbers), seed=seed, first=2 * numbers.start).chunk(2)
        held = self.generator.condition_dim
        other = torch.cat([one[:, :held], other[:, held:]], 1)
        return self.decode_for(request, one), self.decode_for(request, other)

    def conflicts(self, source: Self) -> list[str]:
        return ["information"] if self.informed_dim != source.informed_dim else []
