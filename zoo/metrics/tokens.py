"""Scores of tokenisers, and of the systems that work on their tokens."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from zoo.architectures.quantizer import perplexity, token_counts
from zoo.architectures.sequences import Layout
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import SplitName
from zoo.metrics.base import NotMeasurableError, Score, Subject, ratio_score
from zoo.metrics.clips import Samples, SplitMetric
from zoo.metrics.motion import CENTIMETRES
from zoo.motion.features import to_joints
from zoo.systems.masked import Masked
from zoo.systems.token_agent import NEVER, TokenAgent, drawn_order, kept_count
from zoo.systems.tokenized import Tokenized
from zoo.systems.tokenizer import ClipTokenizer, Tokenizer

RANDOM_CHOICES = 8


class TokenMetric(SplitMetric):
    """Scores the tokens of a split."""

    applies_to: tuple[type, ...] = (Tokenizer, Tokenized)

    def tokenized(self, subject: Subject) -> Iterator[tuple[Tensor, Layout, Tensor]]:
        """What `Tokenizer.tokenized` gives, with the system ready for inference."""
        with subject.system.inference():
            yield from tokenizer_of(subject.system).tokenized(self.examples(subject), self.rows(subject))


@register("metric", "code_usage")
class CodeUsage(TokenMetric):
    """The share of codes that a split uses, and their perplexity: how many evenly used codes would say as much."""

    score_names = ("code_usage", "code_perplexity")

    def __init__(self, *, samples: Samples = 50_000, split: SplitName = "train") -> None:
        super().__init__(samples=samples, split=split)

    def __call__(self, subject: Subject) -> list[Score]:
        tokens = torch.cat([tokens.cpu() for _, _, tokens in self.tokenized(subject)])
        counts, protocol = token_counts(tokens, tokenizer_of(subject.system).codebook.codes), self.protocol(subject)
        figures = {"code_usage": (counts > 0).double().mean(), "code_perplexity": perplexity(counts)}
        return [Score(name, float(value), protocol) for name, value in figures.items()]


@register("metric", "joint_error")
class JointError(TokenMetric):
    """The mean distance from real joints to reconstructed ones, relative to the root, with its standard error.

    "joint_error" compares them as the features hold them, each body seen from its own heading.
    "joint_error[with drift]" keeps the world's axes, so the error in heading, which builds up over a clip, counts too.
    """

    score_names = ("joint_error",)

    def check(self, system: Any) -> None:
        super().check(system)
        if not isinstance(tokenizer_of(system), ClipTokenizer):
            raise ArgumentError("type", "it scores the tokens of motions, and these are of images. Choose another.")

    def __call__(self, subject: Subject) -> list[Score]:
        tokenizer, totals, lengths = tokenizer_of(subject.system), [], []
        assert isinstance(tokenizer, ClipTokenizer)
        for features, frames, tokens in self.tokenized(subject):
            both = torch.stack([features, tokenizer.space.decode(tokenizer.from_tokens(tokens, frames))])
            views = [to_joints(both[..., None, :], tokenizer.skeleton)[:, :, :, 0], to_joints(both, tokenizer.skeleton)]
            errors = torch.stack([real - decoded for real, decoded in views])
            distances = (errors[..., 1:, :] - errors[..., :1, :]).norm(dim=-1).mean(-1)
            totals.append(CENTIMETRES * (distances * frames.valid).sum(-1).cpu())
            lengths += frames.lengths
        named = zip(["joint_error", "joint_error[with drift]"], torch.cat(totals, 1), strict=True)
        return [
            ratio_score(name, total, torch.tensor(lengths).float(), self.protocol(subject)) for name, total in named
        ]


@register("metric", "importance")
class Importance(TokenMetric):
    """The spread of the importance F over a split's tokens. If it is narrow, priority can change little."""

    applies_to = (Masked,)
    score_names = ("importance",)

    def __call__(self, subject: Subject) -> list[Score]:
        system, stride = subject.system, subject.system.tokenizer.stride
        each = [system.importance(tokens, frames.grouped(stride)) for _, frames, tokens in self.tokenized(subject)]
        importance = torch.cat(each).cpu().numpy()
        figures = {"deviation": importance.std()} | {f"percentile {q}": np.percentile(importance, q) for q in (5, 95)}
        return [Score(f"importance[{name}]", float(value), self.protocol(subject)) for name, value in figures.items()]


@register("metric", "token_selection")
class TokenSelection(TokenMetric):
    """The squared error of examples decoded from a share of their tokens, over that of as many random tokens.

    The tokens are drawn by the agent as in training, or are its highest ranked, or are evenly spaced. The errors
    are standard errors.

    Args:
        kept: The share of tokens to keep.
    """

    applies_to = (TokenAgent, Masked)
    score_names = ("selection",)

    def __init__(
        self, *, kept: Annotated[float, Field(gt=0, lt=1)] = 0.25, samples: Samples = 1000, split: SplitName = "test"
    ) -> None:
        super().__init__(samples=samples, split=split)
        self.kept = kept

    def fetch(self, subject: Subject) -> None:
        agent_of(subject.system)
        super().fetch(subject)

    def __call__(self, subject: Subject) -> list[Score]:
        agent = agent_of(subject.system)
        errors: dict[str, list[Tensor]] = {}
        for number, (features, frames, tokens) in enumerate(self.tokenized(subject)):
            layout = frames.grouped(agent.tokenizer.stride)
            logits, count = agent.padded_logits(tokens, layout), kept_count(layout, self.kept)
            uniform = Draws(subject.seed, number, RANDOM_CHOICES).uniform("choice", *logits.shape).to(logits.device)
            middles = (torch.arange(layout.longest, device=count.device) + 0.5) / count[:, None]
            orders = {
                "random": drawn_order(NEVER * ~layout.valid, uniform),
                "drawn": drawn_order(logits, uniform),
                "highest": logits.argsort(descending=True)[None],
                "evenly spaced": (middles * layout.valid.sum(1, keepdim=True)).long()[None],
            }
            for name, order in orders.items():
                errors.setdefault(name, []).append(agent.errors(tokens, order, count, features, frames).mean(0).cpu())
        random = torch.cat(errors.pop("random"))
        protocol = self.protocol(subject) | {"kept": self.kept, "seed": subject.seed}
        return [ratio_score(f"selection[{name}]", torch.cat(each), random, protocol) for name, each in errors.items()]


def tokenizer_of(system: Tokenizer | Tokenized) -> Tokenizer:
    return system.tokenizer if isinstance(system, Tokenized) else system


def agent_of(system: TokenAgent | Masked) -> TokenAgent:
    agent = system.agent if isinstance(system, Masked) else system
    if agent is None:
        raise NotMeasurableError("the system has no agent.")
    return agent
