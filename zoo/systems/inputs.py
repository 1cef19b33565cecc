"""Checks the images and masks that a user hands to a system."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.datasets.decoding import convert_image, read_images

ImageLike = Tensor | np.ndarray | Image.Image | str | PathLike[str]
ImagesLike = ImageLike | Sequence[ImageLike]
"""Floats in [−1, 1] of shape (C, H, W) or (N, C, H, W), a PIL image, a file, or a list of any of those."""

LARGEST_OVERSHOOT = 1.5
"""Sharpening or an edit can carry a pixel this far. Bytes, and ImageNet's normalisation, go further."""


def as_images(images: ImagesLike, size: int, channels: int) -> Tensor:
    """A float32 batch. PIL images and files are cropped and resized as a folder's would be."""
    if isinstance(images, str | PathLike):
        images = [images]
    if isinstance(images, list | tuple) and images and all(isinstance(each, str | PathLike) for each in images):
        return read_images([Path(each) for each in images], size, channels)  # together, for one bit depth
    if isinstance(images, Image.Image):
        return convert_image(images, size, channels)
    if isinstance(images, list | tuple) and images and not isinstance(images[0], list | tuple | float | int):
        return torch.cat([as_images(each, size, channels).cpu() for each in images])
    shape = (channels, size, size)
    expected = f"Expected a tensor of floats in [−1, 1] of shape (N, {str(shape)[1:]}"
    try:
        batch = torch.as_tensor(images)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ZooError(f"{expected}, PIL images or files, but got a {type(images).__name__}.") from error
    if batch.ndim not in (3, 4) or batch.shape[-3:] != shape or not batch.is_floating_point() or not batch.numel():
        raise ZooError(f"{expected}, but got {batch.dtype} {tuple(batch.shape)}.")
    batch = batch.reshape(-1, *shape).float()
    _check_range(batch.detach())
    return batch


def as_mask(mask: Tensor | np.ndarray, images: Tensor) -> Tensor:
    """A boolean mask (N, 1, H, W) for a batch of images."""
    mask, (count, _, *sides) = torch.as_tensor(mask, device=images.device), images.shape
    if list(mask.shape) not in [[*first, *sides] for rows in (1, count) for first in ([], [rows], [rows, 1])]:
        raise ZooError(f"Expected a mask of shape {tuple(sides)} or {(count, *sides)}, but got {tuple(mask.shape)}.")
    if not ((mask == 0) | (mask == 1)).all():
        raise ZooError("The mask is true, or 1, where the model may draw, and false, or 0, elsewhere.")
    return mask.bool().reshape(-1, 1, *sides).expand(count, -1, -1, -1)


def _check_range(images: Tensor) -> None:
    low, high = float(images.min()), float(images.max())
    found = f"The images run from {low:.3g} to {high:.3g}, and the range should be [−1, 1]."
    if not max(-low, high) <= LARGEST_OVERSHOOT:  # NaN too
        raise ZooError(f"{found} For values from 0 to 255, pass images / 127.5 - 1.")
    if low < 0:
        return
    # Bytes that were mapped to [−1, 1] are odd multiples of 1/255, and those mapped to [0, 1] are any multiple.
    levels = (255 * images).unique()
    are_bytes = len(levels) > 2 and bool(((levels - levels.round()).abs() < 1e-3).all())
    if are_bytes and (levels.round() % 2 == 0).sum() > 1:
        raise ZooError(f"{found} These are bytes mapped to [0, 1], so pass 2 * images - 1.")
    if not are_bytes and len(levels) > 1:
        note(f"{found} No pixel is negative: if they are meant to run from 0 to 1, pass 2 * images - 1.")
