"""Scores of text-to-image systems: does an image follow its caption, and do images of one caption differ?"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from zoo.architectures.pretrained_text import PretrainedText
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default
from zoo.core.runtime.progress import progress
from zoo.datasets import shapes
from zoo.datasets.base import Indices, Split, SplitName, chosen_rows
from zoo.metrics.base import Metric, NotMeasurableError, Score, Subject, mean_score
from zoo.systems.abilities import takes
from zoo.systems.image_family import ImageFamily

Samples = Annotated[int, Field(ge=2)]

LEVELS = 4
FITTED_IMAGES = 10_000


class _CaptionMetric(Metric):
    """Draws the captions of a split: one for each image in random order, then the next of each, and so on.

    Args:
        samples: How many captions, at most.
        split: The split that they come from.
    """

    applies_to = (ImageFamily,)
    conditions: tuple[str, ...] = ("text",)
    fits = False

    def __init__(self, *, samples: Samples = 1000, split: SplitName = "test") -> None:
        self.samples, self.split = samples, split

    def check(self, system: object) -> None:
        super().check(system)
        if takes(system) not in self.conditions:
            raise ArgumentError("type", f"it needs a system whose conditioner takes {' or '.join(self.conditions)}.")

    def captioned(self, subject: Subject) -> Split:
        return subject.split(self.split, disjoint=self.fits)

    def fetch(self, subject: Subject) -> None:
        if len(self.captioned(subject).captions) < 2:
            raise NotMeasurableError(f"it needs at least 2 captioned images in the {self.split} split.")

    def chunks(self, subject: Subject) -> Iterator[range]:
        self.fetch(subject)
        count = min(self.samples, sum(map(len, self.captioned(subject).captions)))
        with progress("captions", count) as advance:
            for chunk in subject.system.chunks(count):
                yield chunk
                advance(len(chunk))

    def protocol(self, subject: Subject, samples: int) -> dict[str, Any]:
        data = {"split": self.split, "data": self.captioned(subject).fingerprint[:16]}
        return {"samples": samples, **data, "seed": subject.seed, **subject.system.protocol()}


@register("metric", "caption_variety")
class CaptionVariety(_CaptionMetric):
    """The mean absolute difference, on the scale −1 to 1, between two images that differ in their noise alone."""

    score_names = ("caption_variety",)

    def __call__(self, subject: Subject) -> list[Score]:
        system, split, differences = subject.system, self.captioned(subject), []
        for chunk in self.chunks(subject):
            a, b = system.draw_twice(split.texts(np.array(chunk)), chunk, subject.seed)
            differences.append((a - b).abs().mean((1, 2, 3)).cpu())
        values = torch.cat(differences)
        return [mean_score("caption_variety", values, self.protocol(subject, len(values)))]


@register("metric", "colour_agreement")
class ColourAgreement(_CaptionMetric):
    """How often an image's colours are nearer to what its own caption predicts than to what another's does.

    The colours are a 64-bin histogram of the central half of each side. Ridge regression from the sentence
    embedding, fitted on the real training images, makes the prediction. Chance is 0.5, and the real images'
    figure is given beside the samples'. It checks colour, not quality.

    Args:
        encoder: Embeds the captions for the regression.
        penalty: The ridge penalty for each fitted caption, on embeddings of unit mean variance.
    """

    fits = True
    score_names = ("colour_agreement",)

    def __init__(
        self,
        *,
        encoder: Annotated[PretrainedText, Default({"type": "pretrained_text"})],
        samples: Samples = 2000,
        split: SplitName = "test",
        penalty: PositiveFloat = 1.0,
    ) -> None:
        super().__init__(samples=samples, split=split)
        self.encoder, self.penalty = encoder, penalty

    def fetch(self, subject: Subject) -> None:
        super().fetch(subject)
        self.encoder.fetch()

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        train, split, system = subject.split("train", disjoint=True), self.captioned(subject), subject.system
        weights, offset = self._fit(train)
        self.encoder.attach(split)
        predicted, drawn, real = [], [], []
        for chunk in self.chunks(subject):
            texts = split.texts(np.array(chunk))
            predicted.append(self._embedded(texts["caption"]) @ weights + offset)
            drawn.append(colour_histograms(system.sample_for(split, chunk, subject.seed).cpu()))
            real.append(_real_histograms(split, texts["index"]))
        expected = torch.cat(predicted)
        protocol = self.protocol(subject, len(expected)) | {"encoder": self.encoder.fingerprint()[:16]}
        return [
            mean_score(name, agreement(torch.cat(found), expected), protocol | {"penalty": self.penalty})
            for name, found in {"colour_agreement": drawn, "colour_agreement[real images]": real}.items()
        ]

    def _fit(self, train: Split) -> tuple[Tensor, Tensor]:
        self.encoder.prepare(train)
        rows = chosen_rows(len(train), FITTED_IMAGES)
        counts = torch.tensor([len(train.captions[row]) for row in rows])
        y = _real_histograms(train, rows).repeat_interleave(counts, 0)
        x = self._embedded([caption for row in rows for caption in train.captions[row]])
        centred = x - x.mean(0)
        ridge = self.penalty * len(x) * torch.eye(x.shape[1])
        weights = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ y)
        return weights, y.mean(0) - x.mean(0) @ weights

    def _embedded(self, captions: list[str]) -> Tensor:
        return torch.as_tensor(self.encoder(self.encoder.read(captions))).double()


@register("metric", "shape_agreement")
class ShapeAgreement(_CaptionMetric):
    """On the built-in shapes, how often the colour, position and shape measured in an image are its caption's.

    A system that takes labels is scored on the factor that they name. If the data hides combinations of colour and
    position from training, those are also scored apart.
    """

    score_names = ("colour_right", "position_right", "shape_right")
    conditions = ("text", "label")

    def fetch(self, subject: Subject) -> None:
        if not isinstance(subject.data, shapes.Shapes) or subject.data.channels != 3:
            raise NotMeasurableError("it measures only the built-in shapes, in colour.")

    def __call__(self, subject: Subject) -> list[Score]:
        system, split, hits, rows = subject.system, self.captioned(subject), [], []
        for chunk in self.chunks(subject):
            rows.append(split.texts(np.array(chunk))["index"])
            if takes(system) == "label":
                request = system.request(range(len(chunk)), label=_class_names(split, rows[-1]))
                found = shapes.measure(system.draw(request, chunk, subject.seed))
            else:
                found = shapes.measure(system.sample_for(split, chunk, subject.seed))
            hits.append(torch.stack([found.colour, shapes.cells(found), found.shape]))
        assert isinstance(subject.data, shapes.Shapes)
        asked = shapes.Factors(*(factor[np.concatenate(rows)] for factor in subject.data.factors(self.split)))
        right = (torch.cat(hits, 1) == torch.stack([asked.colour, shapes.cells(asked), asked.shape])).double()
        groups = {"": right}
        if subject.data.hide_combinations and (hidden := shapes.is_hidden(asked)).any():
            groups["[unseen]"] = right[:, hidden]
        return [
            mean_score(f"{name}_right{group}", values, self.protocol(subject, len(values)))
            for group, table in groups.items()
            for name, values in zip(("colour", "position", "shape"), table, strict=True)
            if takes(system) == "text" or name == subject.data.label
        ]


def colour_histograms(images: Tensor) -> Tensor:
    """(N, 64): the share of the central pixels in each cell of the colour cube."""
    edge = images.shape[-1] // 4
    centre = images[:, :, edge:-edge, edge:-edge].expand(-1, 3, -1, -1)
    red, green, blue = ((centre + 1) / 2 * LEVELS).long().clamp(0, LEVELS - 1).flatten(2).unbind(1)
    return F.one_hot((red * LEVELS + green) * LEVELS + blue, LEVELS**3).sum(1).double() / red.shape[1]


def agreement(found: Tensor, expected: Tensor) -> Tensor:
    """For each row of `found`, the share of the other rows of `expected` that are further than its own."""
    distances = torch.cdist(found, expected, compute_mode="donot_use_mm_for_euclid_dist")
    wins = (1 + (distances - distances.diagonal()[:, None]).sign()) / 2  # a tie counts as half
    return (wins.sum(1) - 0.5) / (len(found) - 1)


def _class_names(split: Split, rows: Indices) -> list[str]:
    return [split.classes[label] for label in split.batch(rows)["label"]]


def _real_histograms(split: Split, rows: Indices) -> Tensor:
    pieces = np.array_split(rows, -(-len(rows) // 64))
    return torch.cat([colour_histograms(split.batch(piece)["image"]) for piece in pieces])
