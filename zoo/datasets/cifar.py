"""CIFAR-10."""

import re
from pathlib import Path

import numpy as np

from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import Fraction
from zoo.core.runtime.reading import reading
from zoo.datasets.base import Indices, SplitName
from zoo.datasets.images import Channels, ImageDataset, Images, Pixels, Side
from zoo.datasets.pickles import unpickle
from zoo.datasets.sources import as_folder, download, list_files

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
BATCHES = {"train": r"data_batch_\d(\.bin)?", "test": r"test_batch(\.bin)?"}
RECORD_BYTES = 1 + 3 * 32 * 32


@register("dataset", "cifar10")
class CIFAR10(ImageDataset):
    """CIFAR-10 (Krizhevsky, 2009): 50,000 and 10,000 colour images of 32×32 pixels, in ten classes.

    Args:
        root: The binary or Python release, whole or in part, as a folder or an archive; null downloads it.
    """

    URL = "https://www.cs.toronto.edu/~kriz/"
    CHECKSUMS = {"cifar-10-python.tar.gz": "md5:c58f30108f718f92721af3b95e74349a"}  # noqa: RUF012

    def __init__(
        self,
        *,
        root: Path | None = None,
        size: Side = 32,
        channels: Channels = 3,
        flip: bool = False,
        holdout: Fraction = 0.1,
    ) -> None:
        super().__init__(size=size, channels=channels, flip=flip, holdout=holdout)
        self.root = root

    def read(self, split: SplitName) -> Images | None:
        root = Path(self.root or download("cifar10", self.URL, self.CHECKSUMS))
        # By name without the suffix, so that a folder with both releases counts each batch once.
        batches = {file.stem: file for file in _files(root) if re.fullmatch(BATCHES[split], file.name)}
        if not batches:
            if split == "test":
                return None
            raise ZooError(f"{root} has no data_batch_1 or data_batch_1.bin. Give CIFAR-10's folder or archive.")
        pixels, labels = zip(*(_read_batch(batches[name]) for name in sorted(batches)), strict=True)
        with reading(root):
            return Images.in_memory(np.concatenate(pixels), np.concatenate(labels), CLASSES)


def _files(root: Path) -> list[Path]:
    """The files at `root`, or those in the archive that was downloaded into it."""
    files = list_files(as_folder(root))
    if not any(re.fullmatch(BATCHES["train"], file.name) for file in files):
        for file in files:
            if re.fullmatch(r"cifar-10-.*\.(tar\.gz|tgz|tar|zip)", file.name):
                return list_files(as_folder(file))
    return files


def _read_batch(path: Path) -> tuple[Pixels, Indices]:
    with reading(path):
        if path.suffix == ".bin":
            data = np.fromfile(path, np.uint8)
            if not data.size or data.size % RECORD_BYTES:
                raise ValueError(f"its size is not a whole number of {RECORD_BYTES}-byte records")
            records = data.reshape(-1, RECORD_BYTES)
            return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0].astype(np.int64)
        stored = batch.items() if isinstance(batch := unpickle(path), dict) else ()
        # Batches that were read and saved again under Python 3 have bytes for keys.
        fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in stored}
        if not {"data", "labels"} <= fields.keys():
            raise ValueError('it lacks "data" and "labels"')
        return np.asarray(fields["data"], np.uint8).reshape(-1, 3, 32, 32), np.asarray(fields["labels"], np.int64)
