"""The scores of the text-to-motion benchmarks (Guo et al., 2022), on embeddings (N, width)."""

from collections import defaultdict
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from zoo.architectures.evaluators import Evaluator
from zoo.architectures.text_motion_match import FRAMES_PER_STEP, PUBLISHED_FRAMES
from zoo.core.catalogue import register
from zoo.core.markers import Default
from zoo.core.runtime.randomness import derive_seed
from zoo.datasets.base import SplitName
from zoo.datasets.humanml3d import HumanML3D, KitML
from zoo.datasets.motions import Motions
from zoo.metrics.base import NotMeasurableError, Score, Subject
from zoo.metrics.clips import ClipMetric, generate_features
from zoo.metrics.statistics import frechet_distance
from zoo.systems.motions import in_chunks

CANDIDATES = 32
DIVERSITY_PAIRS = 300
VERSIONS, VERSION_PAIRS = 30, 10
PUBLISHED = {"repeats": 20, "varied_texts": 100, "split": "test"}
PUBLISHED_NAMES = {
    **{f"r_precision_{k}": f"R-precision top {k}" for k in (1, 2, 3)},
    "frechet": "FID",
    "matching_distance": "MM-Dist",
    "diversity": "Diversity",
    "multimodality": "MultiModality",
}
EXAMPLE = {"evaluator": {"width": 8, "steps": 2}, "samples": 32, "split": "train", "repeats": 2, "varied_texts": 1}


@register("metric", "text_motion", example=EXAMPLE)
class TextMotion(ClipMetric):
    """R-precision, FID, MM-Dist, Diversity and MultiModality, of generated motions and, where it applies, real ones.

    Each repeat draws captions, crops and samples afresh. The error is 1.96 standard errors over the repeats. The
    scores have their published names only with the standard evaluator, a benchmark's whole test split and the
    default counts.

    Args:
        evaluator: Embeds the captions and the motions.
        repeats: How often everything is measured.
        varied_texts: How many captions are each generated 30 times for MultiModality; 0 leaves it out.
    """

    needs_text = True
    score_names = (*PUBLISHED_NAMES, *PUBLISHED_NAMES.values())

    def __init__(
        self,
        *,
        evaluator: Annotated[Evaluator, Default({"type": "trained_evaluator"})],
        samples: Annotated[int, Field(ge=CANDIDATES)] = 5000,
        split: SplitName = "test",
        repeats: PositiveInt = 20,
        varied_texts: NonNegativeInt = 100,
    ) -> None:
        super().__init__(samples=samples, split=split)
        self.evaluator, self.repeats, self.varied_texts = evaluator, repeats, varied_texts

    def fetch(self, subject: Subject) -> None:
        split = self.motions(subject)
        if len(split) < CANDIDATES or not all(split.captions):
            raise NotMeasurableError(f"it needs {CANDIDATES} clips or more in the {self.split} split, all captioned.")
        self.evaluator.check(self._training(subject))

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        self.evaluator.fetch(self._training(subject))
        self.evaluator.network.to(subject.system.device)
        figures = defaultdict(list)
        with torch.no_grad():
            for repeat in range(self.repeats):
                for key, value in self._measure(subject, derive_seed(subject.seed, "repeat", repeat)).items():
                    figures[key].append(value)

        settings, count = {name: getattr(self, name) for name in PUBLISHED}, len(self.rows(subject))
        protocol = self.sampling_protocol(subject) | settings | self.evaluator.protocol
        citable = (
            self.evaluator.label == "standard" and settings == PUBLISHED and is_whole(self.motions(subject), count)
        )
        caveats = (f"only {count} clips",) if count < DIVERSITY_PAIRS else ()
        scores = []
        for (name, real), values in figures.items():
            marks = ", ".join(filter(None, ["" if citable else self.evaluator.label, "real" if real else ""]))
            title = (PUBLISHED_NAMES[name] if citable else name) + (f"[{marks}]" if marks else "")
            error = float(1.96 * np.std(values) / len(values) ** 0.5) if len(values) > 1 else None
            scores.append(Score(title, float(np.mean(values)), protocol, error, caveats))
        return scores

    def _training(self, subject: Subject) -> Motions:
        split = subject.split("train", disjoint=True)
        assert isinstance(split, Motions)
        return split

    def _measure(self, subject: Subject, seed: int) -> dict[tuple[str, bool], float]:
        """Each score, by its name and whether it is of the real motions."""
        split, random = self.motions(subject), np.random.default_rng(seed)
        rows = random.permutation(self.rows(subject))
        captions = split.text_batch(rows, random.integers(1 << 30, size=len(rows)))["caption"]
        clips = [cropped(split.clip(row), random) for row in rows]
        lengths = [len(clip) for clip in clips]
        texts = torch.cat([self.evaluator.texts(captions[c.start : c.stop], split) for c in in_chunks(len(rows))]).cpu()
        real, made = self._embed(clips), self._embed(generate_features(subject.system, captions, lengths, seed))

        figures = {("frechet", False): frechet_distance(real, made)}
        for is_real, motions in ((False, made), (True, real)):
            figures |= {(f"r_precision_{k}", is_real): share for k, share in enumerate(r_precision(texts, motions), 1)}
            figures["matching_distance", is_real] = float((texts - motions).norm(dim=1).mean())
            figures["diversity", is_real] = pair_distance(motions, DIVERSITY_PAIRS, random)
        if self.varied_texts:
            captions, lengths = (
                np.repeat(each[: self.varied_texts], VERSIONS).tolist() for each in (captions, lengths)
            )
            versions = self._embed(generate_features(subject.system, captions, lengths, seed, len(rows))).split(
                VERSIONS
            )
            figures["multimodality", False] = float(
                np.mean([pair_distance(v, VERSION_PAIRS, random) for v in versions])
            )
        return figures

    def _embed(self, clips: list[Tensor]) -> Tensor:
        return torch.cat([self.evaluator.motions(clips[c.start : c.stop]) for c in in_chunks(len(clips))]).cpu()


def is_whole(split: Motions, count: int) -> bool:
    """Whether that many clips are all of a benchmark's split, at their published lengths."""
    published = isinstance(split.dataset, HumanML3D | KitML) and split.dataset.max_frames == PUBLISHED_FRAMES
    return published and count == len(split) and "missing" not in split.left_out


def cropped(clip: Tensor, random: np.random.Generator) -> Tensor:
    """A random stretch of a multiple of four frames: as many as fit or, one time in three, four fewer."""
    steps = len(clip) // FRAMES_PER_STEP - (random.random() < 1 / 3)
    length = min(max(steps, 1) * FRAMES_PER_STEP, len(clip))
    return clip[(start := random.integers(len(clip) - length + 1)) : start + length]


def r_precision(texts: Tensor, motions: Tensor) -> list[float]:
    """How often a text's own motion is among its nearest 1, 2 and 3, in full batches of 32. A tie counts against it."""
    count = len(texts) - len(texts) % CANDIDATES
    distances = torch.cdist(*(each[:count].double().unflatten(0, (-1, CANDIDATES)) for each in (texts, motions)))
    rank = (distances <= distances.diagonal(dim1=1, dim2=2)[:, :, None]).sum(2)
    return [float((rank <= k).double().mean()) for k in (1, 2, 3)]


def pair_distance(embeddings: Tensor, pairs: int, random: np.random.Generator) -> float:
    """The mean distance between two random choices of rows. As published, a row may meet itself."""
    first, second = (embeddings[random.permutation(len(embeddings))[:pairs]] for _ in range(2))
    return float((first - second).norm(dim=1).mean())
