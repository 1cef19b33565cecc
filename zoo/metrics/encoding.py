"""Scores of systems that encode images."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from zoo.core.catalogue import register
from zoo.datasets.base import Batch, Split, SplitName, chosen_rows
from zoo.losses.correlation import correlation
from zoo.metrics.base import Metric, NotMeasurableError, Score, Subject, mean_score
from zoo.systems.abilities import Encodes, Reconstructs, require
from zoo.systems.image_system import ImageSystem
from zoo.systems.images import ImageGenerator, LatentGenerator

Samples = Annotated[int, Field(ge=2)]


class _EncoderMetric(Metric):
    applies_to: tuple[type, ...] = (LatentGenerator,)
    ability: type = Encodes

    def check(self, system: object) -> None:
        super().check(system)
        require(system, self.ability)


@register("metric", "latent_correlation")
class LatentCorrelation(_EncoderMetric):
    """ρ(z, E(G(z))) on fresh latents in evaluation mode, ± its standard error. 1 is perfect.

    Args:
        samples: How many latents.
    """

    score_names = ("latent_correlation",)

    def __init__(self, *, samples: Samples = 1000) -> None:
        self.samples = samples

    def __call__(self, subject: Subject) -> list[Score]:
        system = subject.system
        z = system.latents(self.samples, seed=subject.seed)
        rho = system.in_chunks(lambda part: correlation(part, system.encode(system.decode(part))), z)
        return [mean_score("latent_correlation", rho, vars(self) | {"seed": subject.seed} | system.protocol())]


@register("metric", "reconstruction")
class Reconstruction(_EncoderMetric):
    """The squared pixel error of reconstructions, and its ratio to the error against those of other images.

    A ratio of 1 means that a reconstruction says nothing about its image.

    Args:
        samples: How many images, at most.
        split: The split that they come from.
    """

    score_names = ("reconstruction_error", "reconstruction_ratio")
    applies_to = (ImageSystem,)
    ability = Reconstructs

    def __init__(self, *, samples: Samples = 1000, split: SplitName = "test") -> None:
        self.samples, self.split = samples, split

    def fetch(self, subject: Subject) -> None:
        if len(subject.split(self.split)) < 2:
            raise NotMeasurableError(f"it needs at least 2 images in the {self.split} split.")

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        system, split = subject.system, subject.split(self.split)
        matched, sums = [], torch.zeros(4, system.channels * system.size**2, dtype=torch.float64)
        for batch in _batches(system, split, self.samples):
            x, y = (images.cpu().flatten(1).double() for images in (batch["image"], system.reconstruct(batch["image"])))
            matched.append((x - y).square().mean(1))
            sums += torch.stack([x, y, x**2, y**2]).sum(1)
        errors = torch.cat(matched)
        n, (x, y, xx, yy) = len(errors), sums
        # The sum over all pairs, less the matched ones.
        mismatched = ((n * (xx + yy) - 2 * x * y).mean() - errors.sum()) / (n * (n - 1))
        protocol = _protocol(subject, split, self.split, n)
        return [
            mean_score("reconstruction_error", errors, protocol),
            mean_score("reconstruction_ratio", errors / mismatched, protocol),
        ]


@register("metric", "linear_probe")
class LinearProbe(_EncoderMetric):
    """The test accuracy of logistic regression on the codes N(E(x)), ± its standard error.

    Args:
        samples: How many images of each split, at most.
        penalty: The factor of half the squared weights, added to the mean cross-entropy.
    """

    score_names = ("linear_probe",)

    def __init__(self, *, samples: Samples = 10_000, penalty: PositiveFloat = 1e-3) -> None:
        self.samples, self.penalty = samples, penalty

    def fetch(self, subject: Subject) -> None:
        if len(subject.split("train").classes) < 2 or len(subject.split("test", disjoint=True)) < 2:
            raise NotMeasurableError("it needs labelled data with a test split. Put each class in a subfolder.")

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        train, test = (subject.split(name, disjoint=True) for name in ("train", "test"))
        (codes, labels), (test_codes, test_labels) = (self._encoded(subject.system, each) for each in (train, test))
        classify = fit_logistic(codes, labels, len(train.classes), self.penalty)
        right = classify(test_codes).argmax(1) == test_labels
        protocol = _protocol(subject, test, "test", len(right)) | {"fitted_on": len(codes), "penalty": self.penalty}
        return [mean_score("linear_probe", right.double(), protocol)]

    def _encoded(self, system: Any, split: Split) -> tuple[Tensor, Tensor]:
        pairs = [(system.encode(b["image"]).cpu().double(), b["label"]) for b in _batches(system, split, self.samples)]
        return torch.cat([codes for codes, _ in pairs]), torch.cat([labels for _, labels in pairs])


def fit_logistic(features: Tensor, labels: Tensor, classes: int, penalty: float) -> Callable[[Tensor], Tensor]:
    """Fits multinomial logistic regression by L-BFGS, and returns the map from features to logits."""
    weight = features.new_zeros(classes, features.shape[1], requires_grad=True)
    bias = features.new_zeros(classes, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=300, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(F.linear(features, weight, bias), labels) + penalty / 2 * weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    return lambda x: F.linear(x, weight.detach(), bias.detach())


def _batches(system: ImageGenerator, split: Split, at_most: int) -> Iterator[Batch]:
    rows = chosen_rows(len(split), at_most)
    return (split.batch(rows[chunk.start : chunk.stop]) for chunk in system.chunks(len(rows)))


def _protocol(subject: Subject, split: Split, name: str, samples: int) -> dict[str, Any]:
    return {"samples": samples, "split": name, "data": split.fingerprint[:16], **subject.system.protocol()}
