"""Tells the grids and animations that speczoo writes from a user's images."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.core.runtime.files import cache_folder, write_text
from zoo.core.runtime.reading import reading
from zoo.datasets.decoding import DAMAGE
from zoo.datasets.sources import stamp

MARK = "A sheet by speczoo, not data"
"""The comment in each of them. It lies within the first `HEAD` bytes."""
HEAD = 1024
SUFFIXES = (".png", ".gif")

# Version 0.1 left no mark, so its sheets are known by their name together with their layout.
FORMER_NAME = re.compile(r"grid|trajectory|interpolation|samples|motions|.+-\d{7}")
FORMER_GAP, FORMER_TILE, FORMER_CLIP = 2, 64, 256


def find_sheets(files: Sequence[Path]) -> set[Path]:
    """Those of the files that are sheets. They are not opened again until one is moved or modified."""
    pictures = [file for file in files if file.name.endswith(SUFFIXES)]
    record = cache_folder("fingerprints") / f"{stamp(pictures)}-sheets.json"
    if not record.exists():
        animations = {file.stem for file in pictures if file.suffix == ".gif"}  # `zoo edit` names them after edits
        write_text(record, json.dumps([k for k, file in enumerate(pictures) if _is_sheet(file, animations)]))
    return {pictures[k] for k in json.loads(record.read_bytes())}


def _is_sheet(path: Path, animations: set[str]) -> bool:
    with reading(path), path.open("rb", buffering=0) as file:
        if MARK.encode() in file.read(HEAD):
            return True
    has_name = FORMER_NAME.fullmatch(path.stem)
    if has_name or (path.stem in animations and all(path.with_suffix(suffix).exists() for suffix in SUFFIXES)):
        # A file that cannot be read is named with the others, later.
        with suppress(*DAMAGE, Image.DecompressionBombError), Image.open(path, formats=("PNG", "GIF")) as picture:
            return _has_tiles(picture) or _has_clips(picture)
    return False


def _has_tiles(picture: Image.Image) -> bool:
    """Whether it is square tiles, with thin white lines between and round them."""
    width, height = (side - FORMER_GAP for side in picture.size)
    pitches = [p for p in range(FORMER_TILE + FORMER_GAP, height + 1) if width % p == height % p == 0]
    if not pitches:
        return False
    is_white = np.asarray(picture.convert("L")) >= (240 if picture.format == "GIF" else 255)  # a palette tints white
    rows, columns = is_white.min(1), is_white.min(0)
    if rows[FORMER_GAP] and columns[FORMER_GAP]:  # a wider margin, as round a photograph on white
        return False
    return any(all(rows[k::p].all() and columns[k::p].all() for k in range(FORMER_GAP)) for p in pitches)


def _has_clips(picture: Image.Image) -> bool:
    """Whether it is stick figures side by side."""
    if picture.format != "GIF" or picture.width % FORMER_CLIP:
        return False
    return bool(np.mean(np.asarray(picture.convert("L")) == 255) > 0.7)
