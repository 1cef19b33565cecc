"""The interface of data sets."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.markers import interface
from zoo.core.runtime.randomness import Draws, derive_seed

Batch = dict[str, Any]
"""Values by name, each with one row per example: tensors, or lists for what varies in length."""
Indices = NDArray[np.int64]
SplitName = Literal["train", "test"]


class EmptySplitError(ZooError):
    """The data has no examples in the split that was asked for."""


class Split(ABC):
    """The examples of one split.

    Attributes:
        fingerprint: A hash of the content, wherever it is stored.
        classes: The name of each label, if there are labels.
        captions: The sentences of each example, if there are any.
        embeddings: Precomputed embeddings of those sentences, (examples, captions, width), if there are any.
    """

    fingerprint: str
    classes: tuple[str, ...] = ()
    captions: Sequence[Sequence[str]] = ()
    embeddings: NDArray[np.float32] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, indices: Indices, draws: Draws | None = None) -> Batch:
        """Loads examples, augmented if there are `draws`. Several threads may call it at once."""

    def texts(self, numbers: Indices) -> Batch:
        """Captions by number, with the "index" of their examples.

        The numbers run through a caption of each example, in a fixed random order, then through the next of each.
        """
        if not self.captions:
            raise ZooError("The data has no captions. Give some with --data captioned_images:PATH.")
        rounds, places = np.divmod(numbers, len(self))
        indices = chosen_rows(len(self), len(self))[places]
        return self.text_batch(indices, rounds) | {"index": indices}

    def text_batch(self, indices: Indices, choices: Indices) -> Batch:
        """The "caption", and the "embedding" if there is one, that each choice picks, counting round and round."""
        batch: Batch = {}
        if self.captions:
            owned = (self.captions[index] for index in indices)
            batch["caption"] = [captions[k % len(captions)] for captions, k in zip(owned, choices, strict=True)]
        if self.embeddings is not None:
            batch["embedding"] = torch.from_numpy(self.embeddings[indices, choices % self.embeddings.shape[1]])
        return batch


@interface("dataset")
class Dataset(ABC):
    """Says where data is and what shape it has.

    Attributes:
        test_is_fixed: Whether its test split is scored whole, as a benchmark's is, even if it repeats training data.
        is_former: Whether it reads and divides its files as `zoo.datasets.former` describes.
    """

    test_is_fixed = True
    is_former = False

    @abstractmethod
    def split(self, name: SplitName) -> Split:
        """Opens a split, downloading it if need be."""

    def whole(self, name: SplitName) -> Split:
        """A split for a model that has seen none of the data: all of it, if the source does not divide it."""
        return self.split(name)

    @abstractmethod
    def example(self, size: int) -> Batch:
        """A batch of the right shapes, made without reading anything."""

    def unopened(self) -> Self:
        """A copy that has forgotten all that its cached properties read."""
        twin = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(twin, name)
        return twin

    def formerly(self) -> Self:
        """The same data, for a run that began before the holdout went by content."""
        twin = self.unopened()
        twin.is_former = True
        return twin

    def as_trained(self, fingerprints: Collection[str]) -> Self:
        """Itself, unless only its former reading gives a training split with one of these fingerprints."""
        if fingerprints and not self._trains_on(fingerprints) and (former := self.formerly())._trains_on(fingerprints):
            return former
        return self

    def _trains_on(self, fingerprints: Collection[str]) -> bool:
        with suppress(ZooError):  # it is raised again when the split is asked for
            return self.split("train").fingerprint in fingerprints
        return False


def chosen_rows(count: int, at_most: int) -> Indices:
    """A random choice of rows, in random order. It ignores the seed, so all runs meet the same examples."""
    return np.random.default_rng(derive_seed("scored rows")).permutation(count)[:at_most]
