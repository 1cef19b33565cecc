"""Chooses the held-out examples by their content, so that names, order and other files have no say."""

import hashlib
from abc import abstractmethod
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from zoo.datasets.base import EmptySplitError, Indices, Split, SplitName

Keys = NDArray[np.uint64]
"""A hash of each example's content, which its copies and its mirror image share."""

FEW = 10


class KeyedSplit(Split):
    """A split whose examples are known again wherever they turn up."""

    @property
    @abstractmethod
    def keys(self) -> Keys: ...

    @abstractmethod
    def subset(self, rows: Indices) -> Self:
        """Some of its examples, under `subset_fingerprint`."""

    def subset_fingerprint(self, rows: Indices) -> str:
        return hashlib.sha256(self.fingerprint.encode() + rows.astype("<i8").tobytes()).hexdigest()


Examples = TypeVar("Examples", bound=KeyedSplit)


def content_key(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def held_out(keys: Keys, fraction: float) -> NDArray[np.bool_]:
    """Which examples are held out: those whose keys lie in the lowest `fraction` of all possible keys.

    Chance could leave a small folder with none or with all, so the count is kept within half of its due, and is
    exact when fewer than `FEW` are due. Only then can a new example move another, and at most one.
    """
    distinct = np.unique(keys)
    due = int(len(distinct) * fraction)
    slack = due // 2 if due >= FEW else 0
    lowest = np.count_nonzero(distinct / 2.0**64 < fraction)
    count = np.clip(lowest, due - slack, min(due + slack, len(distinct) - 1))
    return np.isin(keys, distinct[:count])


def side(examples: Examples, held: NDArray[np.bool_], name: SplitName) -> Examples:
    """The examples on one side of a holdout."""
    if name == "test" and not held.any():
        raise EmptySplitError(
            "the data has no test split, and too few different examples, or too small a data.holdout, to hold any out."
        )
    return examples.subset(np.flatnonzero(held if name == "test" else ~held))
