"""What motion data sets share: features kept in one mapped file, and batches of whole clips or of windows."""

import copy
import hashlib
import json
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import numpy as np
import torch
from filelock import FileLock
from pydantic import Field
from torch import Tensor

from zoo.core.errors import ArgumentError, ZooError, listed, suggest
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import note
from zoo.core.runtime.randomness import Draws
from zoo.core.runtime.reading import legible
from zoo.datasets.base import Batch, Dataset, EmptySplitError, Indices, SplitName
from zoo.datasets.holdout import KeyedSplit, Keys, content_key
from zoo.datasets.motion_sources import Clip, LeftOut, Source
from zoo.motion.features import to_features
from zoo.motion.skeletons import SKELETONS, SkeletonName

Frames = Annotated[int, Field(ge=2, le=100_000)]
Rate = Annotated[float, Field(ge=1, le=1000)]

CACHE_FORMAT = 3
"""Raise it whenever the same source comes to give other features."""
OVERHANG = 3
"""A clip this much too long is trimmed, as the benchmarks trim 199 frames to 196. A longer one is divided."""
SMALLEST_STD = 1e-4


class MotionDataset(Dataset):
    """Delivers "features" (N, F, W), zero after each clip's "frames" (a list), with its "index" and a "caption".

    A subclass defines `read`.

    Args:
        skeleton: Whose features they are: "humanml3d" has 22 joints and 263 features, "kit_ml" 21 and 251.
        fps: Frames per second of the delivered clips.
        min_frames: Shorter clips are left out.
        max_frames: Longer clips are divided into equal parts, each with the captions of the whole.
        window: Train on random windows of this many frames; null keeps clips whole.
        whole_every: With a `window`, keep the clips of every such step whole all the same.
    """

    def __init__(
        self,
        skeleton: SkeletonName,
        fps: float,
        min_frames: int,
        max_frames: int,
        window: int | None = None,
        whole_every: int | None = None,
    ) -> None:
        if max_frames < min_frames:
            raise ArgumentError("max_frames", f"it must be at least {min_frames}, the shortest clip.")
        self.skeleton, self.fps, self.min_frames, self.max_frames = skeleton, fps, min_frames, max_frames
        self.window, self.whole_every = window, whole_every

    @abstractmethod
    def read(self, split: SplitName) -> Source: ...

    def split(self, name: SplitName) -> "Motions":
        if name not in get_args(SplitName):
            raise ZooError(f'There is no split "{name}". {suggest(name, get_args(SplitName))}')
        if name not in self._splits:
            self._splits[name] = self._open_split(name)
        return self._splits[name]

    def open(self, source: Source, name: str) -> "Motions":
        """A source's clips, converted once into the cache."""
        settings = [CACHE_FORMAT, type(self).__qualname__, self.skeleton, self.fps, self.min_frames, self.max_frames]
        folder = cache_folder("motions") / json_fingerprint([settings, source.key, "keyed", self.is_former])[:32]
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with atomic(folder) as draft:
                    self._store(source.clips(), draft)
        index = json.loads((folder / "index.json").read_bytes())
        reasons = [
            f"{len(names):,} {reason}: {', '.join(names[:5])}{', …' if len(names) > 5 else ''}"
            for reason, names in index["left_out"].items()
        ]
        if not index["names"]:
            raise EmptySplitError(f"the {name} split has no usable motions.{listed(reasons)}")
        if reasons:
            note(f"The {name} split has {len(index['names']):,} clips. Left out:{listed(reasons)}")
        return Motions(self, index, folder / "features.f32")

    def features(self, joints: Tensor) -> Tensor:
        """Of joints (F, J, 3) in metres, at the data set's rate."""
        return to_features(joints, SKELETONS[self.skeleton], self.feature_fps)

    @property
    def feature_fps(self) -> float | None:
        """The rate that contacts and headings are adjusted to. None leaves them as published, as version 0.1 did."""
        return None if self.is_former or self.fps == SKELETONS[self.skeleton].fps else self.fps

    def example(self, size: int) -> Batch:
        frames = min(self.window or self.max_frames, self.max_frames)
        return {
            "features": torch.zeros(size, frames, SKELETONS[self.skeleton].width),
            "frames": [frames] * size,
            "index": torch.arange(size),
            "caption": ["an example"] * size,
        }

    @cached_property
    def _splits(self) -> dict[SplitName, "Motions"]:
        return {}

    def _open_split(self, name: SplitName) -> "Motions":
        return self.open(self.read(name), name)

    def _store(self, clips: Iterable[Clip | LeftOut], folder: Path) -> None:
        index: dict[str, Any] = {"names": [], "lengths": [], "keys": [], "captions": [], "tagged": {}, "left_out": {}}
        digest = hashlib.sha256()
        recipe = [CACHE_FORMAT, self.skeleton, self.fps]
        if self.feature_fps:
            recipe.append(self.feature_fps)
        folder.mkdir()
        with (folder / "features.f32").open("wb") as file:
            for clip in map(self._checked, clips):
                if isinstance(clip, LeftOut):
                    index["left_out"].setdefault(clip.reason, []).append(clip.name)
                    continue
                index["tagged"] |= {caption: list(tokens) for caption, tokens in clip.captions.items() if tokens}
                origin = json.dumps([*recipe, clip.origin]).encode()
                parts = self._divide(len(clip.features))
                for part in parts:
                    content = clip.features[part].numpy().astype("<f4").tobytes()
                    file.write(content)
                    digest.update(content if clip.origin is None else origin)
                    index["names"].append(clip.name if len(parts) == 1 else f"{clip.name}[{part.start}:{part.stop}]")
                    index["lengths"].append(part.stop - part.start)
                    index["keys"].append(content_key(content) if clip.key is None else clip.key)
                    index["captions"].append(list(clip.captions))
        index["fingerprint"] = json_fingerprint([digest.hexdigest(), index["lengths"], index["captions"]])
        (folder / "index.json").write_text(json.dumps(index))

    def _checked(self, clip: Clip | LeftOut) -> Clip | LeftOut:
        if isinstance(clip, Clip) and len(clip.features) < self.min_frames:
            return LeftOut(clip.name, f"shorter than {self.min_frames} frames")
        if isinstance(clip, Clip) and not clip.features.isfinite().all():
            return LeftOut(clip.name, "with NaN or infinite values")
        return clip

    def _divide(self, frames: int) -> list[slice]:
        if frames <= self.max_frames + OVERHANG:
            return [slice(0, min(frames, self.max_frames))]
        count = math.ceil(frames / self.max_frames)
        if frames // count < self.min_frames:  # equal parts would be too short, so they overlap
            starts = (k * (frames - self.min_frames) // (count - 1) for k in range(count))
            return [slice(start, start + self.min_frames) for start in starts]
        return [slice(*edges) for edges in pairwise(k * frames // count for k in range(count + 1))]


class Motions(KeyedSplit):
    """The clips of one split.

    Attributes:
        names: Each clip's id in the source.
        lengths: Each clip's frames.
        tagged: The `word/POS` tokens of each caption, where the source has them.
        left_out: The names of the clips that could not be used, by reason.
    """

    def __init__(self, dataset: MotionDataset, index: Mapping[str, Any], features: Path) -> None:
        self.dataset, self.fingerprint = dataset, index["fingerprint"]
        self.captions = [list(map(legible, each)) for each in index["captions"]] if any(index["captions"]) else []
        self.names: Sequence[str] = index["names"]
        self.lengths: Indices = np.array(index["lengths"], dtype=np.int64)
        self.tagged: Mapping[str, Sequence[str]] = {legible(text): words for text, words in index["tagged"].items()}
        self.left_out: Mapping[str, Sequence[str]] = index["left_out"]
        self._keys: Keys = np.array(index["keys"], dtype=np.uint64)
        self._starts = self.lengths.cumsum() - self.lengths
        self._rows = np.asarray(np.memmap(features, "<f4", "r")).reshape(-1, SKELETONS[dataset.skeleton].width)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def keys(self) -> Keys:
        return self._keys

    def subset(self, rows: Indices) -> Self:
        part = copy.copy(self)
        part.fingerprint = self.subset_fingerprint(rows)
        part.names = [self.names[row] for row in rows]
        if self.captions:
            part.captions = [self.captions[row] for row in rows]
        part.lengths, part._keys, part._starts = self.lengths[rows], self._keys[rows], self._starts[rows]
        return part

    def clip(self, index: int) -> Tensor:
        """The features (frames, W) of one clip, not normalised."""
        start = self._starts[index]
        return torch.tensor(self._rows[start : start + self.lengths[index]])

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Each feature's mean and deviation (W,). As in HumanML3D, features of one kind share their mean deviation."""
        frames = np.concatenate(list(map(np.arange, self._starts, self._starts + self.lengths)))
        blocks = np.array_split(frames, math.ceil(len(frames) / 8192))
        mean = np.sum([self._rows[block].sum(0, dtype=np.float64) for block in blocks], 0) / len(frames)
        std = np.sqrt(np.sum([np.square(self._rows[block] - mean).sum(0) for block in blocks], 0) / len(frames))
        _, *groups = SKELETONS[self.dataset.skeleton].groups.values()
        for group in [slice(1, 3), *groups]:  # the root's turn and height stand alone
            std[group] = std[group].mean()
        std[std < SMALLEST_STD] = 1  # scaling up what never varies would magnify rounding errors
        return torch.from_numpy(mean).float(), torch.from_numpy(std).float()

    def batch(self, indices: Indices, draws: Draws | None = None) -> Batch:
        starts, frames = self._starts[indices], self.lengths[indices]
        window, whole_every = self.dataset.window, self.dataset.whole_every
        if draws and window and not (whole_every and draws.step % whole_every == 0):
            spare = np.maximum(frames - window, 0)
            starts, frames = starts + draws.integers("window", 1 << 30).numpy() % (spare + 1), frames - spare
        features = np.zeros((len(indices), frames.max(initial=0), self._rows.shape[1]), np.float32)
        for row, start, count in zip(features, starts, frames, strict=True):
            row[:count] = self._rows[start : start + count]
        choices = draws.integers("caption", 1 << 30).numpy() if draws else np.zeros_like(indices)
        batch = {"features": torch.from_numpy(features), "frames": frames.tolist(), "index": torch.tensor(indices)}
        return batch | self.text_batch(indices, choices)
