"""What image data sets share: sizing, flips, and a held-out split where the source has none."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from zoo.core.errors import ZooError, suggest
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.randomness import Draws, derive_seed
from zoo.datasets.base import Batch, Dataset, EmptySplitError, Indices, Split, SplitName

Pixels = NDArray[np.uint8]
Side = Annotated[int, Field(ge=4, le=4096)]
Channels = Literal[1, 3]

LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Images:
    """Square images as a source holds them.

    Args:
        count: How many there are.
        load: Gives the bytes (N, C, H, W) of the images at some indices.
        fingerprint: A hash of the content.
        labels: The class of each image, if known.
        classes: The name of each class.
        captions: The sentences of each image, if known.
        embeddings: Precomputed embeddings of those sentences, (count, captions, width).
        crop: Like `load`, for training: also takes where to crop each image, as (N, 2) numbers on [0, 1).
    """

    count: int
    load: Callable[[Indices], Pixels]
    fingerprint: str
    labels: Indices | None = None
    classes: tuple[str, ...] = ()
    captions: Sequence[Sequence[str]] = ()
    embeddings: NDArray[np.float32] | None = None
    crop: Callable[[Indices, NDArray[np.float32]], Pixels] | None = None

    def with_text(self, captions: Sequence[Sequence[str]], embeddings: NDArray[np.float32] | None = None) -> "Images":
        embedded = None if embeddings is None else hashlib.sha256(np.ascontiguousarray(embeddings).data).hexdigest()
        fingerprint = json_fingerprint([self.fingerprint, captions, embedded])
        return replace(self, captions=captions, embeddings=embeddings, fingerprint=fingerprint)

    @classmethod
    def in_memory(cls, pixels: Pixels, labels: Indices | None, classes: Sequence[str]) -> "Images":
        digest = hashlib.sha256(np.ascontiguousarray(pixels).data)
        if labels is None:
            return cls(len(pixels), pixels.__getitem__, digest.hexdigest())
        if len(labels) != len(pixels) or not all(0 <= label < len(classes) for label in np.unique(labels)):
            raise ValueError(f"the labels do not fit {len(pixels):,} images of {len(classes)} classes.")
        digest.update(labels.astype("<i8").data)
        return cls(len(pixels), pixels.__getitem__, digest.hexdigest(), labels.astype(np.int64), tuple(classes))


class ImageDataset(Dataset):
    """Delivers "image" (N, C, H, W) in [−1, 1], and "label" and "caption" where the source has them.

    A subclass defines `read`.

    Args:
        size: The side of the delivered images, in pixels.
        channels: 3 for colour, 1 for grey.
        flip: Mirror half of the training images, left to right.
        holdout: The fraction kept out of training as the test split, if the source has none of its own.
    """

    def __init__(self, *, size: int, channels: int, flip: bool = False, holdout: float = 0.0) -> None:
        self.size, self.channels, self.flip, self.holdout = size, channels, flip, holdout
        self._sources: dict[SplitName, Images | None] = {}

    @abstractmethod
    def read(self, split: SplitName) -> Images | None:
        """The source's own split. Only the test split may be None."""

    def whole(self, name: SplitName) -> Split:
        images = self._source(name) or self._source("train")
        assert images is not None
        return _ImageSplit(self, images, np.arange(images.count), images.fingerprint)

    def split(self, name: SplitName) -> Split:
        if name not in get_args(SplitName):
            raise ZooError(f'There is no split "{name}". {suggest(name, get_args(SplitName))}')
        if (name == "train" and not self.holdout) or self._source("test"):
            return self.whole(name)
        images = self._source("train")
        assert images is not None
        # Its own fixed seed, so that runs with different seeds are scored on the same images.
        shuffled = np.random.default_rng(derive_seed("holdout")).permutation(images.count)
        held = int(images.count * self.holdout)
        if name == "test" and not held:
            raise EmptySplitError(
                "the data has no test split, and too few images, or too small a data.holdout, to hold any out."
            )
        rows = np.sort(shuffled[:held] if name == "test" else shuffled[held:])
        fingerprint = hashlib.sha256(images.fingerprint.encode() + rows.astype("<i8").tobytes()).hexdigest()
        return _ImageSplit(self, images, rows, fingerprint)

    def example(self, size: int) -> Batch:
        return {
            "image": torch.zeros(size, self.channels, self.size, self.size),
            "label": torch.zeros(size, dtype=torch.int64),
            "caption": ["an example"] * size,
        }

    def _source(self, name: SplitName) -> Images | None:
        if name not in self._sources:
            self._sources[name] = self.read(name)
        return self._sources[name]


class _ImageSplit(Split):
    def __init__(self, dataset: ImageDataset, images: Images, rows: Indices, fingerprint: str) -> None:
        self.dataset, self.images, self.rows = dataset, images, rows
        self.fingerprint, self.classes = fingerprint, images.classes
        if images.captions:
            self.captions = [images.captions[row] for row in rows]
        if images.embeddings is not None:
            self.embeddings = images.embeddings[rows]

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, indices: Indices, draws: Draws | None = None) -> Batch:
        rows, dataset = self.rows[indices], self.dataset
        crop = self.images.crop
        pixels = crop(rows, draws.uniform("crop", 2).numpy()) if crop and draws else self.images.load(rows)
        image = to_images(pixels, dataset.size, dataset.channels)
        if draws and dataset.flip:
            image = torch.where(draws.uniform("flip", 1, 1, 1) < 0.5, image.flip(3), image)
        batch: Batch = {"image": image}
        if self.images.labels is not None:
            batch["label"] = torch.from_numpy(self.images.labels[rows])
        choices = draws.integers("caption", 1 << 30).numpy() if draws else np.zeros_like(indices)
        return batch | self.text_batch(indices, choices)


def to_images(pixels: Pixels, size: int, channels: int) -> Tensor:
    """Maps bytes (N, C, H, W) to float32 images in [−1, 1] of the given side and channels."""
    images = torch.from_numpy(pixels).float()
    if images.shape[1] > channels:
        images = (images * torch.tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True).round()
    if images.shape[2:] != (size, size):
        images = F.interpolate(images, (size, size), mode="bicubic", antialias=True).round().clamp(0, 255)
    return (images / 127.5 - 1).expand(-1, channels, -1, -1).contiguous()


def to_bytes(images: Tensor) -> Tensor:
    """Rounds images in [−1, 1] to the nearest bytes."""
    return ((images.float() + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)
