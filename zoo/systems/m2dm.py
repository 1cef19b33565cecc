"""Text to motion: priority-centric discrete diffusion. Shapes: S packed tokens, K codes."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from zoo.architectures.quantizer import token_counts
from zoo.architectures.sequences import Layout
from zoo.architectures.text import TextEncoder
from zoo.architectures.token_denoiser import TokenDenoiser
from zoo.conditioners.text import Text
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, Fraction, Mark
from zoo.core.runtime.devices import choose_precision
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch, Split
from zoo.datasets.motions import Frames, Motions
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.masking import Predict, TokenSampler
from zoo.schedules.masking import MaskSchedule
from zoo.scorers.base import Evidence, Scorer
from zoo.spaces.standard import MotionFeatures
from zoo.systems import motion_tokenizer
from zoo.systems.m2dm_tensors import M2DMTensors
from zoo.systems.motion_family import Given, MotionGenerator, Order
from zoo.systems.motion_tokenizer import MotionTokenizer
from zoo.systems.motions import Motion, whole_clips
from zoo.systems.token_agent import TokenAgent
from zoo.systems.tokenized import Tokenized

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
class M2DM(MotionGenerator, Tokenized):
    """Mask-and-replace diffusion on motion tokens, with important ones recovered first (Kong et al., 2023).

    It needs the stage "tokenizer", and a dynamic scorer also needs the stage "agent".

    Args:
        text_encoder: Gives a feature for each word of a caption.
        denoiser: Predicts the clean tokens.
        schedule: The forward process.
        scorer: Gives each token its importance.
        sampler: The sampler used unless another is asked for.
        guidance: g in ln P(no text) + g·(ln P(text) − ln P(no text)), unless another is asked for.
        optimizer: The optimiser of the denoiser and the text encoder.
        text_dropout: How often training hides the caption, which guidance needs.
        max_frames: The longest motion that it trains on and makes.
    """

    tensors = M2DMTensors
    sampler_type = TokenSampler
    usual_metrics = ("code_usage", "joint_error", "smoothness")

    def __init__(
        self,
        *,
        tokenizer: MotionTokenizer,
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
    ) -> None:
        super().__init__(
            space=MotionFeatures(skeleton=tokenizer.skeleton.name, fps=tokenizer.fps, max_frames=max_frames),
            conditioner=Text(encoder=text_encoder, dropout=text_dropout),
            losses=losses,
            phases=[{"denoiser": optimizer, "text_encoder": optimizer}],
        )
        self.tokenizer, self.stride, self.max_tokens = tokenizer, tokenizer.stride, -(-max_frames // tokenizer.stride)
        self.smallest_batch = 1
        self.codes = tokenizer.codebook.codes
        if denoiser.codes != self.codes:
            raise ArgumentError("denoiser.codes", f"the tokeniser has {self.codes}. Match it.")
        if denoiser.text_dim != text_encoder.width:
            raise ArgumentError("denoiser.text_dim", f"the text encoder gives {text_encoder.width}. Match it.")
        if type(text_encoder).words is TextEncoder.words:
            raise ArgumentError("text_encoder.type", "the denoiser attends to words, which this encoder does not give.")
        if (sampler.steps or 0) > schedule.steps:
            raise ArgumentError("sampler.steps", f"the schedule has only {schedule.steps}. Use at most that.")
        if scorer.needs_agent and agent is None:
            raise ArgumentError("scorer.type", 'it needs the stage "agent", as in specs/ablations/m2dm_dynamic.json.')
        if agent and not scorer.needs_agent:
            raise ArgumentError("scorer.type", 'it does not use the stage "agent". Set stages.agent to "$remove".')
        for name in [name for name, term in losses.items() if "model_posterior" in term.needs and not scorer.by_code]:
            reason = "it needs an importance that depends on the code alone, or it would give the clean tokens away."
            raise ArgumentError(f"losses.{name}.type", f'{reason} With this scorer, use "token_cross_entropy".')
        self.agent, self.text_encoder, self.denoiser = agent, text_encoder, denoiser
        self.schedule, self.scorer, self.sampler = schedule, scorer, sampler
        self.guidance, self.text_dropout = guidance, text_dropout
        self.counts = nn.Buffer(torch.zeros(self.codes, dtype=torch.int64))

    def tokenize(self, motions: Motion | Sequence[Motion]) -> list[Tensor]:
        """The tokens of each motion (frames, J, 3)."""
        return self.tokenizer.tokenize(motions)

    def detokenize(self, tokens: Tensor | Sequence[Tensor]) -> list[Tensor]:
        """The motion of each token sequence."""
        return self.tokenizer.detokenize(tokens)

    def importance(self, tokens: Tensor, layout: Layout) -> Tensor:
        """F of packed clean tokens."""
        return self.scorer(tokens, layout, Evidence(self.counts, self.agent))

    def inherit(self, source: Self) -> None:
        Tokenized.inherit(self, source)

    def attach(self, split: Split | None) -> None:
        pass

    def draw_chunk(self, request: Batch | None, order: Order, given: Sequence[Given]) -> list[Tensor]:
        layout, stride, known = Layout(order.lengths, self.device).grouped(self.stride), self.stride, None
        if given:
            whole = [F.pad(kept, (0, -len(kept) % stride), value=True).view(-1, stride).all(1) for _, kept in given]
            known = torch.cat(self.tokenize([joints for joints, _ in given])).where(
                torch.cat(whole).to(self.device), -1
            )
        noise = SampleNoise(order.seed, order.numbers, (self.max_tokens, 2), self.device)
        packed = order.sampler(
            self._predictor(request and request["caption"], layout, order.guidance.weight),
            lambda x0: self.importance(x0, layout),
            self.schedule,
            self.codes,
            lambda: torch.special.ndtr(layout.pack(noise())),
            known,
        )
        return self.tokenizer.decode_all(layout.split(packed))

    def prepare(self, split: Split | None) -> None:
        assert isinstance(split, Motions)
        if not all(split.captions):
            raise ArgumentError("text_encoder", "the data has clips without a caption. Give each at least one.")
        if self.agent and not self.shares_tokens(self.agent):
            raise ArgumentError("scorer", 'the stage "agent" was trained on another tokeniser. Give both the same.')
        self.text_encoder.prepare(split)
        self.usual_frames.fill_(int(np.median(split.lengths)))
        with torch.no_grad():
            self.denoiser.adopt(self.tokenizer.codebook(torch.arange(self.codes, device=self.device)))
            for batch in whole_clips(split, range(len(split))):
                tokens = self.tokenizer.encode(batch["features"].to(self.device), Layout(batch["frames"], self.device))
                self.counts.add_(token_counts(tokens, self.codes))

    def protocol(self) -> dict[str, Any]:
        """What its samples depend on, besides the weights and the seed."""
        sampler = {"steps": len(self.sampler.times(self.schedule)) - 1, "truncation": self.sampler.truncation}
        return {**sampler, "guidance": self.guidance, "precision": choose_precision(self.precision, self.device)}

    def _predictor(self, sentences: Sequence[str] | None, layout: Layout, guidance: float | None) -> Predict:
        guidance = self.guidance if guidance is None else guidance
        words, valid = self.text_encoder.words(sentences or ["none"] * len(layout))
        valid, copies = valid & bool(sentences), 2 if sentences and guidance != 1 else 1
        text = self.denoiser.read(words.repeat(copies, 1, 1), torch.cat([valid, torch.zeros_like(valid)][:copies]))
        both = layout.repeated(copies)

        def predict(x: Tensor, t: int) -> Tensor:
            steps = torch.full((len(both),), t, device=x.device)
            logits = self.denoiser(x.repeat(copies), both, steps, text).float().chunk(copies)
            return torch.as_tensor(logits[1].lerp(logits[0], guidance) if copies == 2 else logits[0])

        return predict
