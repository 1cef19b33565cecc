"""Features of generated and real images, each computed once."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from zoo.architectures.features import FeatureNetwork, Features
from zoo.core.distributed import gathered_objects, largest, processes, rank
from zoo.core.runtime.devices import autocast, image_chunks
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.host import true_fp32
from zoo.core.runtime.progress import progress
from zoo.datasets.base import Indices, Split, SplitName, chosen_rows
from zoo.datasets.image_folder import SampleFolder
from zoo.datasets.images import Channels, to_bytes
from zoo.metrics.base import Subject

PUBLISHED_SAMPLES = 50_000
CHUNK_SIDE = 64  # chunks are sized as for images of this side, whatever the network enlarges them to


@dataclass
class ImageFiles:
    """A folder of images that stands in for a generator, so that any model's samples can be scored."""

    root: Path
    size: int
    channels: Channels
    device: torch.device

    usual_metrics = ("frechet",)
    needs_conditions = False
    trained_on = None

    def __post_init__(self) -> None:
        self.images = SampleFolder(root=self.root, size=self.size, channels=self.channels, holdout=0).split("train")
        self._order = chosen_rows(len(self.images), len(self.images))

    def sample_for(self, split: Split | None, numbers: range, seed: int) -> Tensor:
        return _load(self.images, self._order[numbers.start : numbers.stop])

    def protocol(self) -> dict[str, Any]:
        return {"files": self.images.fingerprint[:16]}


def generated_features(subject: Subject, network: FeatureNetwork, samples: int, split: SplitName) -> Features:
    """Of `samples` images from a generator, or of as many as a folder has."""
    system = subject.system
    count = min(samples, len(system.images)) if isinstance(system, ImageFiles) else samples
    conditions = subject.split(split) if system.needs_conditions else None

    def extract() -> Features:
        return _extract(network, subject, "generated", count, lambda c: system.sample_for(conditions, c, subject.seed))

    key = json_fingerprint([network.protocol, count, conditions and conditions.fingerprint])
    return subject.shared(key, extract)


def real_features(subject: Subject, network: FeatureNetwork, samples: int, name: SplitName) -> Features:
    """Of up to `samples` images of a split, or of all of it from 50,000 on. They are cached on disk."""
    split = subject.split(name)
    rows = chosen_rows(len(split), len(split) if samples >= PUBLISHED_SAMPLES else samples)
    # The first image also stands for the side, the channels and the decoder that delivered it.
    first = to_bytes(_load(split, rows[:1])).tolist()
    key = json_fingerprint([network.protocol, split.fingerprint, len(rows), first])
    path = cache_folder("features") / f"{key}.safetensors"
    if largest(not path.exists()):  # each machine has a cache of its own
        found = _extract(network, subject, "real", len(rows), lambda c: _load(split, rows[c.start : c.stop]))
        with atomic(path) as draft:
            safetensors.torch.save_file(found._asdict(), draft)
    return Features(**safetensors.torch.load_file(path))


def _load(split: Split, rows: Indices) -> Tensor:
    return torch.as_tensor(split.batch(rows)["image"])


def _extract(
    network: FeatureNetwork, subject: Subject, title: str, count: int, images: Callable[[range], Tensor]
) -> Features:
    """Processes take the chunks in turn, and each ends with the features of all, in order."""
    device, parts = subject.system.device, {}
    chunks = image_chunks(count, subject.system.size, device)[rank() :: processes()]
    network.to(device).eval()
    with torch.no_grad(), true_fp32(), progress(f"{title} features", sum(map(len, chunks))) as advance:
        for chunk in chunks:
            as_saved = to_bytes(images(chunk)).to(device)
            for piece in image_chunks(len(chunk), CHUNK_SIDE, device):
                with autocast("fp32", device):
                    features = network(as_saved[piece.start : piece.stop])
                parts[chunk[piece.start]] = [values.cpu() for values in features]
            advance(len(chunk))
    network.cpu()  # leaves the device's memory to training
    parts = {start: part for share in gathered_objects(parts) for start, part in share.items()}
    return Features(*(torch.cat(column) for column in zip(*(parts[start] for start in sorted(parts)), strict=True)))
