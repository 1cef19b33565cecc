"""What image data sets share: sizing, flips, and a held-out split where the source has none."""

import copy
import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from zoo.core.errors import ZooError, suggest
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import Draws
from zoo.datasets import former
from zoo.datasets.base import Batch, Dataset, Indices, SplitName
from zoo.datasets.holdout import KeyedSplit, Keys, content_key, held_out, side
from zoo.datasets.pixels import Pixels as Pixels
from zoo.datasets.pixels import black_and_white, check_shape, image_key

Side = Annotated[int, Field(ge=4, le=4096)]
Channels = Literal[1, 3]

LUMA = (0.299, 0.587, 0.114)
CHUNK = 256
KEY_SIDE = 32


@dataclass(frozen=True)
class Images:
    """Square images as a source holds them.

    Args:
        count: How many there are.
        load: Gives the bytes (N, C, H, W) of the images at some indices. Numbers of another type are taken to run
            from 0 to 1, −1 to 1 or 0 to 255, or to have 10 to 16 bits, whichever fits the whole training split.
        fingerprint: A hash of the content.
        labels: The class of each image, if known.
        classes: The name of each class.
        captions: The sentences of each image, if known.
        embeddings: Precomputed embeddings of those sentences, (count, captions, width).
        crop: Like `load`, for training: also takes where to crop each image, as (N, 2) numbers on [0, 1).
        keys: A 64-bit hash of each image, the same at any size; None hashes what `load` gives, once.
    """

    count: int
    load: Callable[[Indices], NDArray[Any]]
    fingerprint: str
    labels: Indices | None = None
    classes: tuple[str, ...] = ()
    captions: Sequence[Sequence[str]] = ()
    embeddings: NDArray[np.float32] | None = None
    crop: Callable[[Indices, NDArray[np.float32]], Pixels] | None = None
    keys: Keys | None = None

    def with_text(self, captions: Sequence[Sequence[str]], embeddings: NDArray[np.float32] | None = None) -> "Images":
        embedded = None if embeddings is None else hashlib.sha256(np.ascontiguousarray(embeddings).data).hexdigest()
        fingerprint = json_fingerprint([self.fingerprint, captions, embedded])
        return replace(self, captions=captions, embeddings=embeddings, fingerprint=fingerprint)

    def chunks(self) -> Iterator[NDArray[Any]]:
        with progress("checking", self.count) as advance:
            for start in range(0, self.count, CHUNK):
                yield (pixels := self.load(np.arange(start, min(start + CHUNK, self.count))))
                advance(len(pixels))

    @classmethod
    def in_memory(cls, pixels: NDArray[Any], labels: Indices | None, classes: Sequence[str]) -> "Images":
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

    @abstractmethod
    def read(self, split: SplitName) -> Images | None:
        """The source's own split. Only the test split may be None."""

    def whole(self, name: SplitName) -> KeyedSplit:
        return _ImageSplit(self, name if self._source(name) else "train")

    def split(self, name: SplitName) -> KeyedSplit:
        if name not in get_args(SplitName):
            raise ZooError(f'There is no split "{name}". {suggest(name, get_args(SplitName))}')
        if (name == "train" and not self.holdout) or self._source("test"):
            return self.whole(name)
        images = self.whole("train")
        if self.is_former:
            return side(images, former.held_by_position(len(images), self.holdout), name)
        return side(images, held_out(images.keys, self.holdout), name)

    def example(self, size: int) -> Batch:
        return {
            "image": torch.zeros(size, self.channels, self.size, self.size),
            "label": torch.zeros(size, dtype=torch.int64),
            "caption": ["an example"] * size,
        }

    @cached_property
    def _sources(self) -> dict[SplitName, Images | None]:
        return {}

    def _source(self, name: SplitName) -> Images | None:
        if name not in self._sources:
            if (images := self.read(name)) and images.keys is None:  # with keys, nothing need be loaded yet
                check_shape(images.load(np.arange(min(images.count, 1))))
            self._sources[name] = images
        return self._sources[name]

    def _images(self, name: SplitName) -> Images:
        images = self._source(name)
        assert images is not None
        return images

    @cached_property
    def _range(self) -> tuple[int, int]:
        """Black and white, for a source that does not give bytes."""
        ends = np.array([(pixels.min(), pixels.max()) for pixels in self._images("train").chunks()])
        return black_and_white(float(ends.min()), float(ends.max()), ends.dtype)

    def _levels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """A source's pixels, from 0 to 255."""
        if pixels.dtype == np.uint8:
            return pixels
        black, white = self._range
        return ((pixels.astype(np.float32) - black) * (255 / (white - black))).clip(0, 255)

    def _keys(self, name: SplitName) -> Keys:
        images = self._images(name)
        if images.keys is not None:
            return images.keys
        first = images.load(np.arange(1))
        source = [type(self).__qualname__, images.fingerprint, images.count, content_key(first.tobytes())]
        record = cache_folder("fingerprints") / f"{json_fingerprint(source)[:32]}-keys.npy"
        if not record.exists():
            with atomic(record) as draft:
                np.save(draft, self._at_key_size(name, first.shape)._hash_images(name))
        keys: Keys = np.load(record)
        return keys

    def _at_key_size(self, name: SplitName, shape: tuple[int, ...]) -> Self:
        """A source that fits its images to the spec is read again at one size, so that all sizes share a holdout."""
        may_be_fitted = shape[-1] == self.size != KEY_SIDE or shape[1] == self.channels == 1
        if not may_be_fitted:
            return self
        twin = self.unopened()
        twin.size, twin.channels = KEY_SIDE, 3
        return twin if twin._images(name).count == self._images(name).count else self

    def _hash_images(self, name: SplitName) -> Keys:
        chunks = (self._levels(pixels).round().astype(np.uint8) for pixels in self._images(name).chunks())
        return np.array([image_key(image) for chunk in chunks for image in chunk], np.uint64)


class _ImageSplit(KeyedSplit):
    def __init__(self, dataset: ImageDataset, source: SplitName) -> None:
        self.dataset, self.source, self.images = dataset, source, dataset._images(source)
        self.rows, self.fingerprint = np.arange(self.images.count), self.images.fingerprint
        self.classes, self.captions, self.embeddings = self.images.classes, self.images.captions, self.images.embeddings

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> Keys:
        return self.dataset._keys(self.source)[self.rows]

    def subset(self, rows: Indices) -> Self:
        part = copy.copy(self)
        part.rows, part.fingerprint = self.rows[rows], self.subset_fingerprint(rows)
        if self.captions:
            part.captions = [self.captions[row] for row in rows]
        if self.embeddings is not None:
            part.embeddings = self.embeddings[rows]
        return part

    def batch(self, indices: Indices, draws: Draws | None = None) -> Batch:
        rows, dataset = self.rows[indices], self.dataset
        crop = self.images.crop
        pixels = crop(rows, draws.uniform("crop", 2).numpy()) if crop and draws else self.images.load(rows)
        image = to_images(dataset._levels(pixels), dataset.size, dataset.channels)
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
