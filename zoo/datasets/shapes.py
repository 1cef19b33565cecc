"""Procedural coloured shapes, whose factors can be measured again from the pixels."""

import hashlib
import math
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.runtime.randomness import derive_seed
from zoo.datasets.base import Indices, SplitName
from zoo.datasets.holdout import content_key
from zoo.datasets.images import Channels, ImageDataset, Images, Pixels, Side, to_bytes

SHAPES = ("circle", "square", "triangle", "cross")
COLOURS = {
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "yellow": (1, 1, 0),
    "magenta": (1, 0, 1),
    "cyan": (0, 1, 1),
}
POSITIONS = (
    *("at the top left", "at the top", "at the top right"),
    *("on the left", "in the centre", "on the right"),
    *("at the bottom left", "at the bottom", "at the bottom right"),
)
RADIUS = (0.18, 0.23)
OFFSET = (-0.15, 0.15)
BRIGHTNESS = (-0.9, -0.3)
CONTRAST = 1.25


class Factors(NamedTuple):
    """What varies, each (N,). Lengths are fractions of the image's side.

    Args:
        shape: An index into `SHAPES`.
        colour: An index into `COLOURS`.
        radius: That of a circle with the same area.
        x: The centroid's offset to the right of the middle.
        y: The centroid's offset below the middle.
        brightness: The background's value, which is added to the shape too.
    """

    shape: Tensor
    colour: Tensor
    radius: Tensor
    x: Tensor
    y: Tensor
    brightness: Tensor


@register("dataset", "shapes", example={"size": 16, "count": 64})
class Shapes(ImageDataset):
    """Captioned pictures of one coloured shape, drawn on demand: no files and no download.

    Args:
        count: Training images. The test split has a fifth as many.
        label: The factor that serves as the class label.
        hide_combinations: Keep a sixth of the combinations of colour and position for the test split alone.
        seed: Seeds the factors.
    """

    def __init__(
        self,
        *,
        size: Side = 32,
        channels: Channels = 3,
        count: PositiveInt = 20_000,
        label: Literal["shape", "colour"] = "shape",
        hide_combinations: bool = False,
        seed: NonNegativeInt = 0,
    ) -> None:
        super().__init__(size=size, channels=channels)
        self.count, self.label, self.hide_combinations, self.seed = count, label, hide_combinations, seed

    def factors(self, split: SplitName) -> Factors:
        """The true factors of every image in a split."""
        count = self.count if split == "train" else math.ceil(self.count / 5)
        draws = np.random.default_rng(derive_seed(self.seed, "shapes", split)).random((count, 6))
        shape, colour, *rest = torch.from_numpy(draws).T
        ranges = (RADIUS, OFFSET, OFFSET, BRIGHTNESS)
        continuous = ((low + (high - low) * u).float() for u, (low, high) in zip(rest, ranges, strict=True))
        factors = Factors((shape * len(SHAPES)).long(), (colour * len(COLOURS)).long(), *continuous)
        if split == "test" or not self.hide_combinations:
            return factors
        others = 1 + (colour * (len(COLOURS) - 1)).long()  # any colour but the one hidden at this position
        return factors._replace(colour=(cells(factors) + others) % len(COLOURS))

    def read(self, split: SplitName) -> Images:
        factors = self.factors(split)

        def load(indices: Indices) -> Pixels:
            return to_bytes(render(Factors(*(factor[indices] for factor in factors)), self.size)).numpy()

        labels, classes = (factors.shape, SHAPES) if self.label == "shape" else (factors.colour, tuple(COLOURS))
        fingerprint = hashlib.sha256(b"".join(factor.numpy().tobytes() for factor in factors)).hexdigest()
        keys = np.array([content_key(row.tobytes()) for row in np.stack(factors, 1)], np.uint64)
        captions = [[text] for text in describe(factors)]
        return Images(len(labels), load, fingerprint, labels.numpy(), classes, captions, keys=keys)


def render(factors: Factors, size: int) -> Tensor:
    """Draws antialiased images (N, 3, size, size) in [−1, 1]."""
    coverage = _coverages(factors.radius, factors.x, factors.y, size)[torch.arange(len(factors.x)), factors.shape]
    ink = CONTRAST * torch.tensor(list(COLOURS.values()))[factors.colour]
    return factors.brightness.view(-1, 1, 1, 1) + ink[:, :, None, None] * coverage[:, None]


def measure(images: Tensor) -> Factors:
    """Estimates the factors of colour images (N, 3, H, H), such as a model's samples."""
    images, size = images.float().cpu(), images.shape[-1]
    brightness = images.flatten(1).median(1).values
    ink = images - brightness.view(-1, 1, 1, 1)
    strength = ink.amax(1)
    coverage = strength / strength.flatten(1).topk(max(size**2 // 50, 1)).values.mean(1).view(-1, 1, 1)
    coverage = torch.where(coverage > 0.1, coverage.clamp(max=1), 0)  # faint specks are not the shape
    area = coverage.sum((1, 2)).clamp(min=1e-6)
    x, y = (coverage.sum(1) @ _centres(size)) / area, (coverage.sum(2) @ _centres(size)) / area
    radius = (area / math.pi).sqrt() / size
    shape = (_coverages(radius, x, y, size) - coverage[:, None]).square().sum((2, 3)).argmin(1)
    palette = torch.nn.functional.normalize(torch.tensor(list(COLOURS.values())).float())
    colour = ((ink * coverage[:, None]).sum((2, 3)) @ palette.T).argmax(1)
    return Factors(shape, colour, radius, x, y, brightness)


def cells(factors: Factors) -> Tensor:
    """Which of the nine `POSITIONS` each shape is in."""
    return 3 * _band(factors.y, OFFSET, 3) + _band(factors.x, OFFSET, 3)


def is_hidden(factors: Factors) -> Tensor:
    """Whether each combination of colour and position is one that `hide_combinations` keeps from training."""
    return factors.colour == cells(factors) % len(COLOURS)


def describe(factors: Factors) -> list[str]:
    """Captions such as "a small red circle at the top left on a dark background"."""
    sizes, shades = _band(factors.radius, RADIUS, 2), _band(factors.brightness, BRIGHTNESS, 2)
    rows = torch.stack([sizes, factors.colour, factors.shape, cells(factors), shades], 1).tolist()
    return [
        f"a {('small', 'large')[size]} {list(COLOURS)[colour]} {SHAPES[shape]} {POSITIONS[cell]} "
        f"on a {('dark', 'light')[shade]} background"
        for size, colour, shape, cell, shade in rows
    ]


def _band(values: Tensor, limits: tuple[float, float], bands: int) -> Tensor:
    return ((values - limits[0]) / (limits[1] - limits[0]) * bands).long().clamp(0, bands - 1)


def _centres(size: int) -> Tensor:
    return (torch.arange(size) + 0.5) / size - 0.5


def _coverages(radius: Tensor, x: Tensor, y: Tensor, size: int) -> Tensor:
    """How much of each pixel each of the shapes would cover, at equal area: (N, shapes, size, size)."""
    r = radius.view(-1, 1, 1)
    across = (_centres(size).view(1, 1, -1) - x.view(-1, 1, 1)).abs()
    down = _centres(size).view(1, -1, 1) - y.view(-1, 1, 1)
    far, near = torch.maximum(across, down.abs()), torch.minimum(across, down.abs())
    arm = r * math.sqrt(math.pi / 20)  # half the side of each of a cross's five squares
    distances = [
        torch.hypot(across, down) - r,
        far - r * math.sqrt(math.pi) / 2,
        torch.maximum(down, (math.sqrt(3) * across - down) / 2) - r * math.sqrt(math.pi / math.sqrt(27)),
        torch.maximum(far - 3 * arm, near - arm),
    ]
    return (0.5 - size * torch.stack(distances, 1)).clamp(0, 1)
