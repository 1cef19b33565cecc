"""Scores of latent directions."""

from collections.abc import Iterator
from itertools import combinations
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import Draws
from zoo.edits.base import apply_edits
from zoo.edits.measuring import measure_edits
from zoo.losses.directions import cosines
from zoo.metrics.base import Metric, Score, Subject, ratio_score
from zoo.systems.directions import LatentDirections


@register("metric", "direction_cosines")
class DirectionCosines(Metric):
    """The cosine between each pair of directions. Small values show only that the penalty was optimised."""

    applies_to = (LatentDirections,)
    score_names = ("cosine", "largest_cosine")

    def __call__(self, subject: Subject) -> list[Score]:
        table = cosines(subject.system.directions.detach())
        pairs = combinations(enumerate(subject.system.edits), 2)
        scores = [Score(f"cosine[{a}, {b}]", float(table[i, j]), {}) for (i, a), (j, b) in pairs]
        return scores + _largest("largest_cosine", scores)


class _Trials(Metric):
    """Makes one edit at a time on latents that training never saw, with amounts drawn as in training.

    Args:
        samples: How many latents.
    """

    applies_to = (LatentDirections,)

    def __init__(self, *, samples: Annotated[int, Field(ge=2)] = 256) -> None:
        self.samples = samples

    def trials(self, subject: Subject) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
        """The number of the edit, its coefficients (N, n), and the images before and after, on the CPU."""
        system: LatentDirections = subject.system
        z = system.latents(self.samples, seed=subject.seed)
        asked = system.draw_coefficients(Draws(subject.seed, 0, self.samples))  # training starts at step 1
        with progress("edits", self.samples) as advance:
            for chunk in system.chunks(self.samples):
                rows = slice(chunk.start, chunk.stop)
                before = system.edit(z[rows]).cpu()
                for i, alone in enumerate(system.one_at_a_time(asked[rows])):
                    yield i, alone, before, system.steer(z[rows], alone.to(system.device)).cpu()
                advance(len(chunk))

    def protocol(self, subject: Subject) -> dict[str, Any]:
        system = subject.system
        ranges = {name: list(edit.limits(system.size)) for name, edit in system.edits.items()}
        return {"samples": self.samples, "seed": subject.seed, "ranges": ranges, **system.protocol()}


@register("metric", "edit_error")
class EditError(_Trials):
    """Each edit's masked squared error, as a fraction of the error of not moving, ± its standard error."""

    score_names = ("edit_error",)

    def __call__(self, subject: Subject) -> list[Score]:
        edits = subject.system.edits
        errors: list[list[Tensor]] = [[] for _ in edits]
        for i, asked, before, after in self.trials(subject):
            target, mask = apply_edits(list(edits.values()), before, asked)
            errors[i].append(torch.stack([((x - target).square() * mask).sum((1, 2, 3)) for x in (after, before)]))
        moved_and_still = (torch.cat(parts, 1) for parts in errors)
        return [
            ratio_score(f"edit_error[{name}]", moved, still, self.protocol(subject))
            for name, (moved, still) in zip(edits, moved_and_still, strict=True)
        ]


@register("metric", "cross_talk")
class CrossTalk(_Trials):
    """The change measured in each attribute per unit asked of each, ± its standard error. The identity is ideal.

    Both are coefficients: half-sides for shifts, intensity, ln α for zoom, and 45 degrees. The change is
    measured by finding the joint edit that best turns the image before into the image after.
    """

    score_names = ("cross_talk", "largest_cross_talk")

    def __call__(self, subject: Subject) -> list[Score]:
        edits = subject.system.edits
        rows: list[list[Tensor]] = [[] for _ in edits]
        for i, asked, before, after in self.trials(subject):
            rows[i].append(torch.cat([asked[:, i, None], measure_edits(list(edits.values()), before, after)], 1))
        scores, between = [], []
        for cause, parts in zip(edits, rows, strict=True):
            asked, *measured = torch.cat(parts).T
            for effect, change in zip(edits, measured, strict=True):  # the least-squares slope through 0
                scores.append(
                    ratio_score(f"cross_talk[{cause} → {effect}]", asked * change, asked**2, self.protocol(subject))
                )
                between += scores[-1:] if cause != effect else []
        return scores + _largest("largest_cross_talk", between)


def _largest(name: str, scores: list[Score]) -> list[Score]:
    """The largest magnitude, if there is one. Signs vary with the seed, so their mean over seeds would say nothing."""
    return [Score(name, max(abs(score.value) for score in scores), scores[0].protocol)] if scores else []
