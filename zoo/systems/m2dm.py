"""Text to motion: priority-centric discrete diffusion. Shapes: S packed tokens, K codes."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from zoo.architectures.quantizer import token_counts
from zoo.architectures.sequences import Layout
from zoo.architectures.text import TextEncoder
from zoo.architectures.token_denoiser import TokenDenoiser
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default, Fraction, Mark
from zoo.core.runtime.devices import choose_precision
from zoo.core.runtime.progress import note, progress
from zoo.core.runtime.randomness import SampleNoise
from zoo.core.specs.building import create
from zoo.datasets.base import Batch, Split
from zoo.datasets.motions import Frames, Motions
from zoo.losses.base import Term
from zoo.motion.clips import Clips
from zoo.optimizers.base import OptimizerFactory
from zoo.samplers.masking import Predict, TokenSampler
from zoo.schedules.masking import MaskSchedule
from zoo.scorers.base import Evidence, Scorer
from zoo.systems import motion_tokenizer
from zoo.systems.infilling import Keep, bridged, kept_frames, stitched
from zoo.systems.m2dm_tensors import M2DMTensors
from zoo.systems.motion_tokenizer import MotionTokenizer
from zoo.systems.motions import Motion, in_chunks, shown, whole_clips
from zoo.systems.token_agent import TokenAgent
from zoo.systems.tokenized import Tokenized

SamplerLike = TokenSampler | Mapping[str, Any] | str | None
Text = str | Sequence[str] | None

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
class M2DM(Tokenized):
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
        super().__init__(tokenizer, max_frames, losses, [{"denoiser": optimizer, "text_encoder": optimizer}])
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
        self.usual_frames = nn.Buffer(torch.tensor(max_frames))

    def sample(
        self,
        n: int | None = None,
        *,
        text: Text = None,
        frames: int | Sequence[int] | None = None,
        seed: int = 0,
        first: int = 0,
        sampler: SamplerLike = None,
        guidance: float | None = None,
    ) -> list[Tensor]:
        """Makes motions, as float32 joint positions (frames, J, 3) in metres, at `fps` frames a second.

        Args:
            n: How many, which take the sentences and the lengths in turn. By default, one for each, or 4.
            text: The sentences. Without any, the motions are unconditional.
            frames: One length or several. By default, the median of the training clips.
            seed: Sample i of a seed has the same noise whatever its sentence, and for any `n`.
            first: The number of the first sample.
            sampler: A sampler or its entry, such as `{"type": "token_ancestral", "steps": 20}`.
            guidance: 1 is plain conditioning. By default, the spec's.
        """
        if n is None:
            n = max(_count(text), _count(frames)) if text is not None or _count(frames) > 1 else 4
        if not isinstance(n, Integral) or n < 1:
            raise ZooError(f"The first argument is a number of motions, not {n!r}. Pass sentences as text=[...].")
        lengths = np.atleast_1d(int(self.usual_frames) if frames is None else frames).tolist() or [0]
        lengths = [lengths[i % len(lengths)] for i in range(first, first + n)]
        tokens = self.sample_tokens(self._sentences(text, n, first), lengths, seed, first, sampler, guidance)
        return [joints[:length] for joints, length in zip(self.detokenize(tokens), lengths, strict=True)]

    def infill(
        self,
        motions: Motion | Sequence[Motion],
        keep: Keep,
        *,
        text: Text = None,
        seed: int = 0,
        sampler: SamplerLike = None,
        guidance: float | None = None,
    ) -> list[Tensor]:
        """Keeps some frames of each motion exactly, where they stand, and generates the rest.

        Args:
            motions: Joint positions (frames, J, 3), or several. Frames that are not kept may hold anything, NaN too.
            keep: The frames to keep: slices, ranges or numbers, as in `[range(20), slice(-20, None)]`, or a mask.
            text: Sentences, which the motions take in turn. A lone motion is filled once for each.
            seed: As for `sample`.
            sampler: As for `sample`.
            guidance: As for `sample`.
        """
        given, stride = self.accept(motions), self.tokenizer.stride
        if len(given) == 1:
            given *= _count(text)
        masks = [kept_frames(keep, len(joints), stride) for joints in given]
        given = [bridged(joints, mask) for joints, mask in zip(given, masks, strict=True)]
        known = [
            tokens.where(F.pad(mask, (0, -len(mask) % stride), value=True).view(-1, stride).all(1).to(self.device), -1)
            for tokens, mask in zip(self.tokenize(given), masks, strict=True)
        ]
        sentences, lengths = self._sentences(text, len(given), 0), [len(joints) for joints in given]
        made = self.detokenize(self.sample_tokens(sentences, lengths, seed, 0, sampler, guidance, known))
        return [stitched(a.cpu(), b, mask).to(self.device) for a, b, mask in zip(made, given, masks, strict=True)]

    def tokenize(self, motions: Motion | Sequence[Motion]) -> list[Tensor]:
        """The tokens of each motion (frames, J, 3)."""
        return self.tokenizer.tokenize(motions)

    def detokenize(self, tokens: Tensor | Sequence[Tensor]) -> list[Tensor]:
        """The motion of each token sequence."""
        return self.tokenizer.detokenize(tokens)

    def importance(self, tokens: Tensor, layout: Layout) -> Tensor:
        """F of packed clean tokens."""
        return self.scorer(tokens, layout, Evidence(self.counts, self.agent))

    def chosen_sampler(self, sampler: SamplerLike) -> TokenSampler:
        """The sampler that a user names, or else its own."""
        if sampler is None or isinstance(sampler, TokenSampler):
            return sampler or self.sampler
        entry = {"type": sampler} if isinstance(sampler, str) else sampler
        made: TokenSampler = create("sampler", entry, base=TokenSampler)
        return made

    def sample_tokens(
        self,
        sentences: Sequence[str] | None,
        lengths: Sequence[int],
        seed: int,
        first: int = 0,
        sampler: SamplerLike = None,
        guidance: float | None = None,
        known: Sequence[Tensor] | None = None,
    ) -> list[Tensor]:
        """A token sequence for each length in frames. Tokens of `known` are kept, unless they are negative."""
        for length in lengths:
            if not isinstance(length, Integral) or not 1 <= length <= self.max_frames:
                raise ZooError(f"The model makes motions of 1 to {self.max_frames} frames, not {length!r}.")
        if guidance is not None and not 0 <= guidance < math.inf:
            raise ZooError(f"Guidance is a number from 0 up, not {guidance}. At 1 there is none.")
        chosen = self.chosen_sampler(sampler)
        tokens: list[Tensor] = []
        with self.inference(), progress("motions", len(lengths)) as advance:
            for chunk in in_chunks(len(lengths)):
                rows = slice(chunk.start, chunk.stop)
                layout = Layout(lengths[rows], self.device).grouped(self.tokenizer.stride)
                noise = SampleNoise(seed, [first + i for i in chunk], (self.max_tokens, 2), self.device)
                packed = chosen(
                    self._predictor(sentences and sentences[rows], layout, guidance),
                    lambda x0: self.importance(x0, layout),  # noqa: B023
                    self.schedule,
                    self.codes,
                    lambda: torch.special.ndtr(layout.pack(noise())),  # noqa: B023
                    torch.cat(list(known[rows])) if known else None,
                )
                tokens += layout.split(packed)
                advance(len(chunk))
        return tokens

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

    def preview(self, batch: Batch) -> Mapping[str, Clips]:
        batch = shown(batch)
        tokens = self.sample_tokens(batch["caption"], batch["frames"], seed=0)
        return {"samples": self.clips(self.detokenize(tokens), batch["caption"])}

    def protocol(self) -> dict[str, Any]:
        """What its samples depend on, besides the weights and the seed."""
        sampler = {"steps": len(self.sampler.times(self.schedule)) - 1, "truncation": self.sampler.truncation}
        return {**sampler, "guidance": self.guidance, "precision": choose_precision(self.precision, self.device)}

    def _sentences(self, text: Text, n: int, first: int) -> list[str] | None:
        if text is None:
            return None
        texts = [text] if isinstance(text, str) else list(text)
        if not texts or not all(isinstance(each, str) and each.strip() for each in texts):
            raise ZooError("Give one or more sentences, none of them empty.")
        for remark in self.text_encoder.remarks(texts) if first == 0 else []:
            note(remark)
        return [texts[i % len(texts)] for i in range(first, first + n)]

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


def _count(requests: Any) -> int:
    """How many sentences or lengths were given. One alone, or none, counts as one."""
    return max(np.size(requests), 1)
