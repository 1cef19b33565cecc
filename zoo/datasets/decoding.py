"""Decodes image files as a viewer would show them."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.images import Pixels, to_images

# Pillow goes by content, not by name, and would hand a PostScript program called "a.png" to Ghostscript.
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "JPEG2000", "TGA")
# Pillow's readers raise all of these on damaged files.
DAMAGE = (OSError, EOFError, ValueError, TypeError, LookupError, SyntaxError, RuntimeError, struct.error)


def open_image(path: Path, channels: int) -> Image.Image:
    """A file's picture: upright, 8-bit, and white where it is transparent."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            return _flattened(ImageOps.exif_transpose(file), file.format).convert("RGB" if channels == 3 else "L")
    except UnidentifiedImageError as error:
        raise ZooError(f"{path}: it is none of {', '.join(FORMATS)}") from error
    except (*DAMAGE, Image.DecompressionBombError) as error:
        raise ZooError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def has_more_pictures(path: Path) -> bool:
    """Whether a readable file has frames or pages after its first. A camera's embedded previews do not count."""
    with suppress(*DAMAGE), Image.open(path, formats=FORMATS) as file:
        return file.format != "MPO" and getattr(file, "is_animated", False)
    return True  # a second one, which is damaged


def to_pixels(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def decode(path: Path, size: int, channels: int) -> Pixels:
    """The bytes (C, size, size) of a file's central square."""
    return to_pixels(ImageOps.fit(open_image(path, channels), (size, size), Image.Resampling.LANCZOS))


def read_images(paths: Sequence[Path], size: int, channels: int) -> Tensor:
    """Image files as one batch (N, C, size, size) in [−1, 1]."""
    return to_images(np.stack([decode(path, size, channels) for path in paths]), size, channels)


def _flattened(image: Image.Image, file_format: str | None) -> Image.Image:
    # Pillow's own conversion clips wide pixels at 255, which would turn them white.
    if image.mode.startswith("I;16") or (image.mode, file_format) == ("I", "PPM"):
        return Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
