"""A data set of images. To read files, take `root: Path | None = None`, which --data sets."""

import numpy as np
from pydantic import PositiveInt
from zoo.core.catalogue import register
from zoo.datasets.base import SplitName
from zoo.datasets.images import Channels, ImageDataset, Images, Side


@register("dataset", "my_dataset", example={"size": 8, "count": 16})
class MyDataset(ImageDataset):
    """Plain squares, each of one random colour.

    Args:
        count: How many images each split has.
    """

    def __init__(self, *, size: Side = 32, channels: Channels = 3, count: PositiveInt = 1000) -> None:
        super().__init__(size=size, channels=channels)
        self.count = count

    def read(self, split: SplitName) -> Images:
        generator = np.random.default_rng(0 if split == "train" else 1)
        pixels = generator.integers(256, size=(self.count, 3, 1, 1), dtype=np.uint8)  # resized on delivery
        return Images.in_memory(pixels, labels=None, classes=())
