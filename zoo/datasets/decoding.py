"""Decodes image files as a viewer would show them."""

import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile
from torch import Tensor

from zoo.core.errors import ZooError, listed
from zoo.core.runtime.progress import note
from zoo.datasets.images import to_images
from zoo.datasets.pixels import DARK, Pixels, depth_for, image_key

# Pillow goes by content, not by name, and would hand a PostScript program called "a.png" to Ghostscript.
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "JPEG2000", "TGA")
# Pillow's readers raise all of these on damaged files.
DAMAGE = (OSError, EOFError, ValueError, TypeError, LookupError, SyntaxError, RuntimeError, struct.error)
WIDE_COLOUR = re.compile(r";16[BLN]|65535")
"""In the arguments of Pillow's decoder, for 16-bit colour, of which it keeps only the upper 8 bits."""


class Peak(NamedTuple):
    """The brightest value in a 16-bit file, and whether Pillow reads all of its bits."""

    value: int
    is_whole: bool


class Picture(NamedTuple):
    """A file's picture: upright, and white where it is transparent. Only a 16-bit file has a `peak`."""

    image: Image.Image
    peak: Peak | None

    @property
    def key(self) -> int:
        is_plain = self.image.mode in ("L", "RGB", "I;16")
        return image_key(to_pixels(self.image if is_plain else self.image.convert("RGB")))

    def in_bytes(self, channels: int, bits: int = 16) -> Image.Image:
        """With 8 bits. `bits` is how many of a 16-bit file's are in use."""
        image = self.image
        if image.mode == "I;16":  # Pillow's own conversion clips at 255, which would turn it white
            image = Image.fromarray((np.asarray(image) / ((2**bits - 1) / 255)).round().astype(np.uint8))
        return image.convert("RGB" if channels == 3 else "L")


def open_picture(path: Path) -> Picture:
    try:
        with Image.open(path, formats=FORMATS) as file:
            is_wide = _is_wide(file)
            return _picture(ImageOps.exif_transpose(file), file.format, is_wide)
    except UnidentifiedImageError as error:
        raise ZooError(f"{path}: it is none of {', '.join(FORMATS)}") from error
    except (*DAMAGE, Image.DecompressionBombError) as error:
        raise ZooError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def bit_depth(peaks: Mapping[Path, Peak]) -> int:
    """How many bits some 16-bit files use. It is one figure for them all, so that a dark image stays dark."""
    if not any(peak.value for peak in peaks.values()):
        return 16
    brightest = max(peaks, key=peaks.__getitem__)
    bits = depth_for(peaks[brightest].value)
    dark = [file for file, peak in peaks.items() if 0 < peak.value < DARK * 2**bits]
    if len(dark) > len(peaks) / 2:
        fix = "If they have fewer bits, save all at one depth; if they are meant to be dark, save them with 8 bits"
        raise ZooError(f"beside {brightest}, which uses {bits} bits, most images would be black. {fix}:{listed(dark)}")
    if bits < 16:
        if cut := [file for file, peak in peaks.items() if not peak.is_whole]:
            fix = "Save them with 8 bits, or with all 16 in use"
            raise ZooError(f"these colour images use at most {bits} of 16 bits, and would be dark. {fix}:{listed(cut)}")
        note(f"No value in the 16-bit images is above {peaks[brightest].value:,}, so they are read as {bits}-bit.")
    return bits


def has_more_pictures(path: Path) -> bool:
    """Whether a readable file has frames or pages after its first. A camera's embedded previews do not count."""
    with suppress(*DAMAGE), Image.open(path, formats=FORMATS) as file:
        return file.format != "MPO" and getattr(file, "is_animated", False)
    return True  # a second one, which is damaged


def to_pixels(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def central_square(image: Image.Image, size: int) -> Pixels:
    """Its bytes (C, size, size)."""
    return to_pixels(ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS))


def decode(path: Path, size: int, channels: int, bits: int = 16) -> Pixels:
    return central_square(open_picture(path).in_bytes(channels, bits), size)


def depth_of(paths: Sequence[Path]) -> int:
    """The `bit_depth` of some files. Only the 16-bit ones are decoded."""
    return bit_depth({path: peak for path in paths if _may_be_deep(path) and (peak := open_picture(path).peak)})


def read_images(paths: Sequence[Path], size: int, channels: int, bits: int | None = None) -> Tensor:
    """Image files as one batch (N, C, size, size) in [−1, 1]. For part of a folder, give the whole folder's `bits`."""
    bits = bits or depth_of(paths)
    return to_images(np.stack([decode(path, size, channels, bits) for path in paths]), size, channels)


def convert_image(image: Image.Image, size: int, channels: int) -> Tensor:
    """An image that is already open, as `read_images` would give its file."""
    try:
        picture = _picture(ImageOps.exif_transpose(image), image.format, is_wide=False)
    except DAMAGE as error:
        raise ZooError(f"The PIL image cannot be used: {error}.") from error
    bits = bit_depth({Path(): picture.peak} if picture.peak else {})
    return to_images(np.stack([central_square(picture.in_bytes(channels, bits), size)]), size, channels)


def _is_wide(file: ImageFile) -> bool:
    return any(WIDE_COLOUR.search(str(tile[3])) for tile in file.tile)


def _may_be_deep(path: Path) -> bool:
    with suppress(*DAMAGE, Image.DecompressionBombError), Image.open(path, formats=FORMATS) as file:
        return file.mode.startswith("I") or _is_wide(file)
    return True  # decoding it names the damage


def _picture(image: Image.Image, file_format: str | None, is_wide: bool) -> Picture:
    if image.mode.startswith("I;16") or (image.mode, file_format) == ("I", "PPM"):
        values = np.asarray(image).astype("<u2")
        return Picture(Image.fromarray(values), Peak(int(values.max()), is_whole=True))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    peak = Peak(int(np.asarray(image.convert("RGB")).max()) * 256 + 255, is_whole=False) if is_wide else None
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Picture(image, peak)
