"""Images as picture files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from zoo.core.runtime.files import atomic
from zoo.datasets.images import to_bytes
from zoo.datasets.sheets import MARK

LEGIBLE_SIDE = 64
GAP = 2
FRAME_MILLISECONDS = 120


def to_picture(image: Tensor) -> Image.Image:
    """One image (C, H, W) in [−1, 1]."""
    return Image.fromarray(to_bytes(image).permute(1, 2, 0).squeeze(2).cpu().numpy())


def grid(images: Tensor, columns: int | None = None) -> Image.Image:
    """Images (N, C, H, W) in rows on white, with small ones enlarged by a whole factor."""
    columns = columns or min(len(images), max(8, math.isqrt(len(images))))
    tiles = F.interpolate(images.float().cpu(), scale_factor=math.ceil(LEGIBLE_SIDE / images.shape[-1]))
    tiles = F.pad(tiles, (GAP, 0, GAP, 0, 0, 0, 0, -len(tiles) % columns), value=1)
    sheet = torch.cat([torch.cat(list(row), 2) for row in tiles.split(columns)], 1)
    return to_picture(F.pad(sheet, (0, GAP, 0, GAP), value=1))


def save_sheet(sheet: Image.Image, path: Path, **options: Any) -> None:
    """Writes a PNG or a GIF, with a mark that keeps it out of any data that it comes to lie in."""
    text = PngInfo()
    text.add_text("Comment", MARK)
    with atomic(path) as draft:
        sheet.save(draft, pnginfo=text, comment=MARK, **options)


def save_grid(images: Tensor, path: Path, columns: int | None = None) -> None:
    save_sheet(grid(images, columns), path)


def save_animation(frames: Sequence[Tensor], path: Path) -> None:
    """A GIF of batches of images, which plays forwards and then backwards."""
    first, *rest = (grid(images) for images in [*frames, *frames[-2:0:-1]])
    save_sheet(first, path, save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)
