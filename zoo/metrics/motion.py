"""Scores of motion systems that need no evaluator. Distances are in centimetres."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from zoo.architectures.quantizer import perplexity, token_counts
from zoo.core.catalogue import register
from zoo.core.runtime.randomness import Draws
from zoo.datasets import gaits
from zoo.datasets.base import SplitName
from zoo.metrics.base import NotMeasurableError, Score, Subject, mean_score, ratio_score
from zoo.metrics.clips import ClipMetric, Samples, generated, tokenizer_of
from zoo.motion.features import to_joints
from zoo.motion.skeletons import Skeleton
from zoo.systems.m2dm import M2DM
from zoo.systems.motion_family import MotionGenerator
from zoo.systems.motion_tokenizer import MotionTokenizer
from zoo.systems.token_agent import NEVER, TokenAgent, drawn_order, kept_count
from zoo.systems.tokenized import Tokenized

CENTIMETRES = 100
GROUNDED = 0.05
"""A foot within this many metres of a clip's lowest foot counts as on the floor."""
RANDOM_CHOICES = 8


@register("metric", "code_usage")
class CodeUsage(ClipMetric):
    """The share of codes that a split uses, and their perplexity: how many evenly used codes would say as much."""

    applies_to = (MotionTokenizer, Tokenized)
    score_names = ("code_usage", "code_perplexity")

    def __init__(self, *, samples: Samples = 50_000, split: SplitName = "train") -> None:
        super().__init__(samples=samples, split=split)

    def __call__(self, subject: Subject) -> list[Score]:
        tokens = torch.cat([tokens.cpu() for _, _, tokens in self.tokenized(subject)])
        counts, protocol = token_counts(tokens, tokenizer_of(subject.system).codebook.codes), self.protocol(subject)
        figures = {"code_usage": (counts > 0).double().mean(), "code_perplexity": perplexity(counts)}
        return [Score(name, float(value), protocol) for name, value in figures.items()]


@register("metric", "joint_error")
class JointError(ClipMetric):
    """The mean distance from real joints to reconstructed ones, relative to the root, with its standard error.

    "joint_error" compares them as the features hold them, each body seen from its own heading.
    "joint_error[with drift]" keeps the world's axes, so the error in heading, which builds up over a clip, counts too.
    """

    applies_to = (MotionTokenizer, Tokenized)
    score_names = ("joint_error",)

    def __call__(self, subject: Subject) -> list[Score]:
        tokenizer, totals, lengths = tokenizer_of(subject.system), [], []
        for features, frames, tokens in self.tokenized(subject):
            both = torch.stack([features, tokenizer.denormalized(tokenizer.decode(tokens, frames))])
            views = [to_joints(both[..., None, :], tokenizer.skeleton)[:, :, :, 0], to_joints(both, tokenizer.skeleton)]
            errors = torch.stack([real - decoded for real, decoded in views])
            distances = (errors[..., 1:, :] - errors[..., :1, :]).norm(dim=-1).mean(-1)
            totals.append(CENTIMETRES * (distances * frames.valid).sum(-1).cpu())
            lengths += frames.lengths
        named = zip(["joint_error", "joint_error[with drift]"], torch.cat(totals, 1), strict=True)
        return [
            ratio_score(name, total, torch.tensor(lengths).float(), self.protocol(subject)) for name, total in named
        ]


@register("metric", "smoothness")
class Smoothness(ClipMetric):
    """Jitter and foot sliding of motions generated for a split's captions and lengths, beside its real clips.

    Jitter is the mean acceleration of the joints, in cm/frame². Sliding is the mean horizontal step, in cm/frame, of
    a foot within 5 cm of the floor. The errors are standard errors.
    """

    applies_to = (MotionGenerator,)
    score_names = ("jitter", "foot_sliding")

    def __init__(self, *, samples: Samples = 1000, split: SplitName = "test") -> None:
        super().__init__(samples=samples, split=split)

    def __call__(self, subject: Subject) -> list[Score]:
        system, split, rows = subject.system, self.motions(subject), self.rows(subject)
        protocol = self.sampling_protocol(subject)
        sides = {"": generated(subject, split, rows), "[real]": [split.clip(row) for row in rows]}
        measured = {side: torch.stack([roughness(f, system.skeleton) for f in each]).T for side, each in sides.items()}
        scores = [
            ratio_score(name + side, CENTIMETRES * values[row], values[row + 1].clamp(min=1e-9), protocol)
            for name, row in {"jitter": 0, "foot_sliding": 2}.items()
            for side, values in measured.items()
        ]
        return [*scores, ratio_score("jitter[ratio]", measured[""][0], measured["[real]"][0], protocol)]


@register("metric", "importance")
class Importance(ClipMetric):
    """The spread of the importance F over a split's tokens. If it is narrow, priority can change little."""

    applies_to = (M2DM,)
    score_names = ("importance",)

    def __call__(self, subject: Subject) -> list[Score]:
        system, stride = subject.system, subject.system.tokenizer.stride
        each = [system.importance(tokens, frames.grouped(stride)) for _, frames, tokens in self.tokenized(subject)]
        importance = torch.cat(each).cpu().numpy()
        figures = {"deviation": importance.std()} | {f"percentile {q}": np.percentile(importance, q) for q in (5, 95)}
        return [Score(f"importance[{name}]", float(value), self.protocol(subject)) for name, value in figures.items()]


@register("metric", "token_selection")
class TokenSelection(ClipMetric):
    """The squared error of clips decoded from a share of their tokens, over that of as many random tokens.

    The tokens are drawn by the agent as in training, or are its highest ranked, or are evenly spaced. The errors
    are standard errors.

    Args:
        kept: The share of tokens to keep.
    """

    applies_to = (TokenAgent, M2DM)
    score_names = ("selection",)

    def __init__(
        self, *, kept: Annotated[float, Field(gt=0, lt=1)] = 0.25, samples: Samples = 1000, split: SplitName = "test"
    ) -> None:
        super().__init__(samples=samples, split=split)
        self.kept = kept

    def fetch(self, subject: Subject) -> None:
        if getattr(subject.system, "agent", subject.system) is None:
            raise NotMeasurableError("the system has no agent.")
        super().fetch(subject)

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        agent = getattr(subject.system, "agent", subject.system)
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
        random, protocol = (
            torch.cat(errors.pop("random")),
            self.protocol(subject) | {"kept": self.kept, "seed": subject.seed},
        )
        return [ratio_score(f"selection[{name}]", torch.cat(each), random, protocol) for name, each in errors.items()]


@register("metric", "gait_obedience")
class GaitObedience(ClipMetric):
    """The share of the gaits' captions whose action and direction, measured from the joints, come out right."""

    applies_to = (MotionGenerator,)
    score_names = ("gait_obedience",)

    def fetch(self, subject: Subject) -> None:
        if not all(captions and set(captions) <= gaits.CAPTIONS.keys() for captions in self.motions(subject).captions):
            raise NotMeasurableError("it needs the captions of the built-in gaits.")

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        system, split, rows = subject.system, self.motions(subject), self.rows(subject)
        asked = [gaits.CAPTIONS[split.captions[row][0]] for row in rows]
        found = [
            gaits.measure(to_joints(each, system.skeleton), system.fps) for each in generated(subject, split, rows)
        ]
        right = torch.tensor([mine[:2] == theirs[:2] for mine, theirs in zip(found, asked, strict=True)])
        return [mean_score("gait_obedience", right.float(), self.sampling_protocol(subject))]


def roughness(features: Tensor, skeleton: Skeleton) -> Tensor:
    """The sum and the count of a clip's accelerations, then those of its grounded feet's steps."""
    joints = to_joints(features, skeleton)
    feet, acceleration = joints[:, skeleton.feet], joints.diff(2, 0).norm(dim=-1).mean(-1)
    low = feet[..., 1] < feet[..., 1].min() + GROUNDED
    grounded = low[1:] & low[:-1]
    sliding = feet.diff(dim=0)[..., ::2].norm(dim=-1)[grounded]
    return torch.tensor([acceleration.sum(), len(acceleration), sliding.sum(), len(sliding)])
