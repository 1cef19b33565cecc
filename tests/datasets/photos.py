"""Numbered pictures of noise, which can be told apart after any journey."""

from pathlib import Path

import numpy as np
from PIL import Image


def photo(number):
    pixels = np.random.default_rng(number).integers(256, size=(8, 8, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def save_photos(folder, numbers, name="{:03d}.png", change=lambda picture: picture):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        change(photo(number)).save(Path(folder, name.format(number)))


def numbers_in(split, among=range(300)):
    """Which photos a split of 8 px colour images holds, mirrored or not."""
    known = {np.asarray(photo(number))[:, ::way].tobytes(): number for number in among for way in (1, -1)}
    pixels = ((split.batch(np.arange(len(split)))["image"] + 1) * 127.5).round().byte().permute(0, 2, 3, 1)
    return sorted(known[image.numpy().tobytes()] for image in pixels)
