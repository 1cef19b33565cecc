"""The interface of data sets."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.markers import interface
from zoo.core.randomness import Draws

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
    """

    fingerprint: str
    classes: tuple[str, ...] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, indices: Indices, draws: Draws | None = None) -> Batch:
        """Loads examples, augmented if there are `draws`. Several threads may call it at once."""


@interface("dataset")
class Dataset(ABC):
    """Says where data is and what shape it has."""

    @abstractmethod
    def split(self, name: SplitName) -> Split:
        """Opens a split, downloading it if need be."""

    @abstractmethod
    def example(self, size: int) -> Batch:
        """A batch of the right shapes, made without reading anything."""
