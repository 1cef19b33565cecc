"""What the systems that work on images share."""

from collections.abc import Callable

import torch
from torch import Tensor

from zoo.core.errors import ArgumentError, ZooError
from zoo.core.runtime.devices import image_chunks
from zoo.datasets.base import Dataset
from zoo.datasets.images import ImageDataset
from zoo.systems.base import System
from zoo.systems.inputs import ImagesLike, as_images


class ImageSystem(System):
    """A system that reads or makes square images of one size."""

    size: int
    channels: int

    def check(self, data: Dataset | None) -> None:
        if data is None:
            return
        if not isinstance(data, ImageDataset):
            raise ArgumentError("type", "this system trains on images, which the data set does not hold.")
        for name in ("size", "channels"):
            if (mine := getattr(self, name)) != (theirs := getattr(data, name)):
                raise ZooError(f'its {name} is {mine}, but the data has {theirs}. Write "${{data.{name}}}".')

    def chunks(self, n: int, first: int = 0) -> list[range]:
        return image_chunks(n, self.size, self.device, first)

    def in_chunks(self, function: Callable[..., Tensor], *inputs: Tensor | None) -> Tensor:
        """Runs inference on the rows of the inputs, a chunk at a time."""
        assert inputs[0] is not None
        with self.inference():
            pieces = [[x if x is None else x[c.start : c.stop] for x in inputs] for c in self.chunks(len(inputs[0]))]
            return torch.cat([function(*piece) for piece in pieces]).contiguous()

    def accept(self, images: ImagesLike) -> Tensor:
        """Checks a user's image or images, and returns a float32 batch on the system's device."""
        return as_images(images, self.size, self.channels).to(self.device)
