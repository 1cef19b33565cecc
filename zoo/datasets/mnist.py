"""MNIST and Fashion-MNIST, in the IDX format."""

import gzip
import math
import re
from pathlib import Path
from typing import ClassVar

import numpy as np

from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import Fraction
from zoo.core.runtime.reading import reading
from zoo.datasets.base import SplitName
from zoo.datasets.images import Channels, ImageDataset, Images, Pixels, Side
from zoo.datasets.sources import as_folder, download, list_files

IDX_NAME = r"(train|t10k)-(images|labels)[-.]idx[13]-ubyte(\.gz)?"


@register("dataset", "mnist")
class MNIST(ImageDataset):
    """MNIST (LeCun et al., 1998): 60,000 and 10,000 grey digits of 28×28 pixels.

    Args:
        root: A folder or an archive of the IDX files, gzipped or not, whole or in part; null downloads them.
    """

    CLASSES: ClassVar[tuple[str, ...]] = tuple("0123456789")
    URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
    CHECKSUMS: ClassVar = {
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    }

    def __init__(
        self,
        *,
        root: Path | None = None,
        size: Side = 28,
        channels: Channels = 1,
        flip: bool = False,
        holdout: Fraction = 0.1,
    ) -> None:
        super().__init__(size=size, channels=channels, flip=flip, holdout=holdout)
        self.root = root

    def read(self, split: SplitName) -> Images | None:
        root = Path(self.root or download(type(self).__name__.lower(), self.URL, self.CHECKSUMS))
        files = self._find(root, "train" if split == "train" else "t10k")
        if "images" not in files:
            if split == "test":
                return None
            raise ZooError(f"{root} has no train-images-idx3-ubyte[.gz]. Give the folder of the IDX files.")
        pixels = _read_idx(files["images"], dimensions=3)[:, None]
        labels = _read_idx(files["labels"], dimensions=1).astype(np.int64) if "labels" in files else None
        with reading(files.get("labels", root)):
            return Images.in_memory(pixels, labels, self.CLASSES)

    def _find(self, root: Path, prefix: str) -> dict[str, Path]:
        """The files of one split, under "images" and "labels"."""
        one_file = root.is_file() and re.fullmatch(IDX_NAME, root.name)
        candidates = sorted(root.parent.iterdir()) if one_file else list_files(as_folder(root))
        matches = [(re.fullmatch(IDX_NAME, file.name), file) for file in candidates]
        found = [(match[2], file) for match, file in matches if match and match[1] == prefix and file.is_file()]
        # Both data sets use the same file names, so two copies at one depth may be different data.
        images = [file for content, file in found if content == "images"]
        nearest = {file.parent for file in images if len(file.parts) == min(len(f.parts) for f in images)}
        if len(nearest) > 1:
            raise ZooError(f"{root} has IDX files in {' and '.join(sorted(map(str, nearest)))}. Give one.")
        return dict(sorted(found, key=lambda entry: -len(entry[1].parts)))


@register("dataset", "fashion_mnist")
class FashionMNIST(MNIST):
    """Fashion-MNIST (Xiao et al., 2017): 60,000 and 10,000 grey pictures of clothes, of 28×28 pixels."""

    CLASSES = (
        "t-shirt",
        "trouser",
        "pullover",
        "dress",
        "coat",
        "sandal",
        "shirt",
        "sneaker",
        "bag",
        "ankle-boot",
    )
    URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
    CHECKSUMS: ClassVar = {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    }


def _read_idx(path: Path, dimensions: int) -> Pixels:
    """Reads two zero bytes, a type (8 for bytes), a count of dimensions, their sizes, and the data."""
    with reading(path):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if data[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError(f"it is not an IDX file of bytes in {dimensions} dimensions")
        shape = np.frombuffer(data, ">u4", dimensions, offset=4).tolist()
        values = np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions)
        if values.size != math.prod(shape) or not values.size:
            raise ValueError(f"its header announces {math.prod(shape):,} values, but it holds {values.size:,}")
        return values.reshape(shape)
