"""Mask-and-replace diffusion on a frozen tokeniser's tokens. Shapes: S packed tokens, K codes, M words."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from zoo.architectures.quantizer import token_counts
from zoo.architectures.sequences import Layout
from zoo.architectures.token_denoiser import TokenDenoiser
from zoo.conditioners.base import Conditioner
from zoo.conditioners.guidance import Guidance
from zoo.conditioners.text import Text
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, Mark
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch, Split
from zoo.datasets.motions import Frames
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.masking import Predict, TokenSampler
from zoo.schedules.masking import MaskSchedule
from zoo.scorers.base import Evidence, Scorer
from zoo.spaces.base import Space
from zoo.systems.family import Formed, Stepwise
from zoo.systems.masked.tensors import MaskedTensors
from zoo.systems.token_agent import TokenAgent
from zoo.systems.tokenized import Tokenized
from zoo.systems.tokenizer import Tokenizer
from zoo.systems.tokenizer.family import EXAMPLE as TOKENIZER

EXAMPLE = {
    "data": TOKENIZER["data"],
    "stages": {"tokenizer": TOKENIZER},
    "system": {
        "denoiser": {"type": "token_transformer", "text_dim": 8, "width": 8, "layers": 1, "heads": 2},
        "conditioner": {"type": "labels", "width": 8},
        "schedule": {"steps": 5},
        "losses": {"denoise": {"type": "variational_bound"}},
        "optimizer": {"type": "adam"},
    },
}


@register("system", "masked", example=EXAMPLE)
class Masked(Tokenized, Stepwise, Formed):
    """Mask-and-replace diffusion on the tokens of images or motions, with important ones recovered first.

    It needs the stage "tokenizer", and a dynamic scorer also needs the stage "agent".

    Args:
        schedule: The forward process.
        scorer: Gives each token its importance.
        denoiser: Predicts the clean tokens.
        conditioner: What the denoiser is told.
        sampler: The sampler used unless another is asked for.
        guidance: g in ln P(none) + g·(ln P(condition) − ln P(none)), unless another is asked for.
        optimizer: The optimiser of the denoiser and the conditioner.
        max_frames: The longest motion that it trains on and makes; null for images.
    """

    tensors = MaskedTensors
    sampler_type = TokenSampler
    sampler: TokenSampler
    schedule: MaskSchedule

    def __init__(
        self,
        *,
        tokenizer: Tokenizer,
        agent: TokenAgent | None = None,
        schedule: Annotated[MaskSchedule, Default({"type": "sine_priority"})],
        scorer: Annotated[Scorer, Default({"type": "static"})],
        denoiser: TokenDenoiser,
        conditioner: Annotated[Conditioner, Default({"type": "none"})],
        losses: dict[str, Term],
        sampler: Annotated[TokenSampler, Default({"type": "token_ancestral"}), Mark.INCIDENTAL],
        guidance: Annotated[float, Mark.INCIDENTAL] = 1.0,
        optimizer: OptimizerFactory,
        max_frames: Annotated[Frames | None, Default("${data.max_frames}")] = None,
    ) -> None:
        phase = dict.fromkeys(["denoiser", *conditioner.networks], optimizer)
        super().__init__(space=tokenizer.space, conditioner=conditioner, losses=losses, phases=[phase])
        self.hold(tokenizer, max_frames)
        self.agent, self.denoiser, self.codes = agent, denoiser, tokenizer.codebook.codes
        self.schedule, self.scorer, self.sampler, self.guidance = schedule, scorer, sampler, guidance
        self.counts = nn.Buffer(torch.zeros(self.codes, dtype=torch.int64))
        # Words are read one by one, so the encoder's vector of a sentence needs neither a cache nor a batch.
        self.reads_words = isinstance(conditioner, Text) and conditioner.encoder.gives_words
        if self.reads_words:
            self.smallest_batch = 1
        self._check_parts()
        with self.blaming("denoiser"):
            denoiser.serve(tokenizer.grid, conditioner.width)

    @staticmethod
    def space_of(slots: Mapping[str, Any]) -> Space:
        space: Space = slots["tokenizer"].space
        return space

    def importance(self, tokens: Tensor, layout: Layout) -> Tensor:
        """F of packed clean tokens."""
        return self.scorer(tokens, layout, Evidence(self.counts, self.agent))

    def condition_of(self, request: Batch | None, count: int) -> tuple[Tensor, Tensor]:
        """What the denoiser attends to, (N, M, width), and which of it is valid. Of the null condition, nothing is."""
        if request is not None and self.is_conditional:
            return self.conditioner.sequence(request)
        blank = torch.zeros(count, 1, self.conditioner.width or self.denoiser.text_dim, device=self.device)
        return blank, blank.new_zeros(count, 1, dtype=torch.bool)

    def predictor(self, request: Batch | None, layout: Layout, guidance: Guidance) -> Predict:
        """All that a sampler sees of the model: its logits of x_0, guided. The condition is read once."""
        words, valid = self.condition_of(request, len(layout))
        hidden = guidance.hidden(len(layout), self.device)
        memory = self.denoiser.read(guidance.repeated(words), guidance.repeated(valid) & ~hidden[:, None])
        both = layout.repeated(guidance.copies)

        def predict(x: Tensor, t: int) -> Tensor:
            steps = torch.full((len(both),), t, device=x.device)
            return guidance(self.denoiser(guidance.repeated(x), both, steps, memory).float())

        return predict

    def walk(
        self, sampler: TokenSampler, predict: Predict, layout: Layout, seed: int, numbers: range, known: Tensor | None
    ) -> Tensor:
        """The packed tokens of the samples with these numbers. Those of `known` are kept, unless they are negative."""
        noise = SampleNoise(seed, numbers, (self.max_tokens, 2), self.device)
        return sampler(
            predict,
            lambda x0: self.importance(x0, layout),
            self.schedule,
            self.codes,
            lambda: torch.special.ndtr(layout.pack(noise())),
            known,
        )

    def prepare(self, split: Split | None) -> None:
        assert split is not None
        if self.agent and not self.shares_tokens(self.agent):
            raise ArgumentError("scorer", 'the stage "agent" was trained on another tokeniser. Give both the same.')
        super().prepare(split)
        with torch.no_grad():
            self.denoiser.adopt(self.tokenizer.codebook(torch.arange(self.codes, device=self.device)))
            for _, _, tokens in self.tokenizer.tokenized(split, range(len(split))):
                self.counts.add_(token_counts(tokens, self.codes))

    def attach(self, split: Split | None) -> None:
        if not self.reads_words:
            super().attach(split)

    def protocol(self) -> dict[str, Any]:
        sampler = {"steps": len(self.sampler.times(self.schedule)) - 1, "truncation": self.sampler.truncation}
        return {**sampler, "guidance": self.guidance if self.is_guided else 1.0, **super().protocol()}

    def _check_parts(self) -> None:
        if self.denoiser.codes != self.codes:
            raise ArgumentError("denoiser.codes", f"the tokeniser has {self.codes}. Match it.")
        if (self.sampler.steps or 0) > self.schedule.steps:
            raise ArgumentError("sampler.steps", f"the schedule has only {self.schedule.steps}. Use at most that.")
        if self.scorer.needs_agent and self.agent is None:
            raise ArgumentError("scorer.type", 'it needs the stage "agent", as in specs/ablations/m2dm_dynamic.json.')
        if self.agent and not self.scorer.needs_agent:
            raise ArgumentError("scorer.type", 'it does not use the stage "agent". Set stages.agent to "$remove".')
        bounds = [name for name, term in self.terms.items() if "model_posterior" in term.needs]
        if bounds and not self.scorer.by_code:
            reason = "it needs an importance that depends on the code alone, or it would give the clean tokens away."
            raise ArgumentError(f"losses.{bounds[0]}.type", f'{reason} With this scorer, use "token_cross_entropy".')
