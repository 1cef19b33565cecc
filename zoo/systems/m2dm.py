"""Text to motion: priority-centric discrete diffusion."""

import math
from typing import Annotated, Self

from pydantic import NonNegativeFloat
from torch import Tensor

from zoo.architectures.text import TextEncoder
from zoo.architectures.token_denoiser import TokenDenoiser
from zoo.conditioners.base import Conditioner
from zoo.conditioners.guidance import Guidance
from zoo.conditioners.text import Text
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default, Fraction, Mark
from zoo.datasets.base import Batch
from zoo.datasets.motions import Frames
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.masking import TokenSampler
from zoo.schedules.masking import MaskSchedule
from zoo.scorers.base import Scorer
from zoo.systems import motion_tokenizer
from zoo.systems.masked import MaskedMotions
from zoo.systems.token_agent import TokenAgent
from zoo.systems.tokenizer import ClipTokenizer

EXAMPLE = {
    "data": motion_tokenizer.DATA,
    "stages": {"tokenizer": motion_tokenizer.EXAMPLE},
    "system": {
        "text_encoder": {"type": "word_encoder", "width": 8, "vocabulary": 40, "max_words": 10},
        "denoiser": {"type": "token_transformer", "width": 8, "layers": 1, "heads": 2},
        "schedule": {"steps": 5},
        "losses": {"denoise": {"type": "variational_bound"}},
        "optimizer": {"type": "adam"},
    },
}


@register("system", "m2dm", example=EXAMPLE)
class M2DM(MaskedMotions):
    """Text to motion with important tokens recovered first (Kong et al., 2023): `masked`, on a caption's words.

    It needs the stage "tokenizer", and a dynamic scorer also needs the stage "agent".

    Args:
        text_encoder: Gives a feature for each word of a caption.
        text_dropout: How often training hides the caption, which guidance needs.
        max_frames: The longest motion that it trains on and makes.
        conditioner: What the denoiser is told, in place of `text_encoder` and `text_dropout`.
    """

    def __init__(
        self,
        *,
        tokenizer: ClipTokenizer,
        agent: TokenAgent | None = None,
        text_encoder: TextEncoder,
        denoiser: TokenDenoiser,
        schedule: Annotated[MaskSchedule, Default({"type": "sine_priority"})],
        scorer: Annotated[Scorer, Default({"type": "static"})],
        losses: dict[str, Term],
        sampler: Annotated[TokenSampler, Default({"type": "token_ancestral"}), Mark.INCIDENTAL],
        guidance: Annotated[NonNegativeFloat, Mark.INCIDENTAL] = 2.0,
        optimizer: OptimizerFactory,
        text_dropout: Fraction = 0.1,
        max_frames: Annotated[Frames, Default("${data.max_frames}")],
        conditioner: Annotated[Conditioner | None, Mark.ADDED] = None,
    ) -> None:
        self.uses_text_encoder = conditioner is None
        if conditioner is None:
            if not text_encoder.gives_words:
                raise ArgumentError("text_encoder.type", "the denoiser attends to words, which it does not give.")
            conditioner = Text(encoder=text_encoder, dropout=text_dropout)
            self.renamed = {"conditioner.encoder": "text_encoder"}
        super().__init__(
            tokenizer=tokenizer,
            agent=agent,
            schedule=schedule,
            scorer=scorer,
            denoiser=denoiser,
            conditioner=conditioner,
            losses=losses,
            sampler=sampler,
            guidance=guidance,
            optimizer=optimizer,
            max_frames=max_frames,
        )
        for name in [*conditioner.networks, "denoiser"]:  # its parameters are listed after those of its stages
            self._modules[name] = self._modules.pop(name)

    @property
    def is_guided(self) -> bool:
        return self.guidance != 1 if self.uses_text_encoder else super().is_guided

    def chosen_guidance(self, weight: float | None, request: Batch | None) -> Guidance:
        """Any sentence is guided, even without `text_dropout`: the null word is trained beside every caption."""
        if not self.uses_text_encoder:
            return super().chosen_guidance(weight, request)
        weight = self.guidance if weight is None else weight
        if not 0 <= weight < math.inf:
            raise ZooError(f"Guidance is a number from 0 up, not {weight}. At 1 there is none.")
        return Guidance(1.0 if request is None else weight)

    def completed(self, request: Batch | None, uniform: Tensor) -> Batch | None:
        return request if self.uses_text_encoder else super().completed(request, uniform)

    def inherit(self, source: Self) -> None:
        if self.uses_text_encoder != source.uses_text_encoder:
            raise ArgumentError("conditioner", "the checkpoint was trained with its text_encoder. Set this to null.")
        super().inherit(source)
