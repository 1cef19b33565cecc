"""What a motion data set reads, before it is divided into clips and cached."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Clip:
    """A motion as a source holds it.

    Args:
        name: Its id in the source.
        features: (frames, W), not normalised.
        captions: Its sentences, each with its `word/POS` tokens if the source has them.
        origin: For features that were computed, what from, as JSON values. It stands for them in the fingerprint,
            since their last bits differ between processors.
        key: What it shares with the other clips of its take, and with their copies; None hashes the features.
    """

    name: str
    features: Tensor
    captions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    origin: Any = None
    key: int | None = None


@dataclass(frozen=True)
class LeftOut:
    """A motion that the source holds and training cannot use."""

    name: str
    reason: str


@dataclass(frozen=True)
class Source:
    """One split of a source.

    Args:
        key: JSON values that change whenever the clips would.
        clips: Reads them, which happens only if they are not in the cache.
    """

    key: Any
    clips: Callable[[], Iterable[Clip | LeftOut]]
