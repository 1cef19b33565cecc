"""A user's own images."""

import re
from collections import Counter
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
from PIL import Image

from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import Fraction
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import reading
from zoo.datasets.base import SplitName
from zoo.datasets.decoding import FORMATS, decode
from zoo.datasets.image_files import open_files
from zoo.datasets.images import Channels, ImageDataset, Images, Side
from zoo.datasets.sources import as_folder, composed, list_files

# HEIC is listed so that it is reported as unreadable, instead of being passed over.
SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
TEST_FOLDERS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev")
SPLIT_FOLDER = re.compile(rf"(?i)(train)(?:ing)?\d*|({'|'.join(TEST_FOLDERS)})\d*")


@register("dataset", "image_folder")
class ImageFolder(ImageDataset):
    """Images below a folder or in an archive, cropped to their central square. Subfolder names are labels.

    If the folder has `train/`, that is the training split, and `test/` or `val/` is the test split.

    Args:
        root: The folder, or a tar or zip archive.
    """

    PASSED_OVER: tuple[str, ...] = ()
    COMPANIONS: tuple[str, ...] = ()

    def __init__(
        self,
        *,
        root: Path | None = None,
        size: Side = 64,
        channels: Channels = 3,
        flip: bool = False,
        holdout: Fraction = 0.1,
    ) -> None:
        super().__init__(size=size, channels=channels, flip=flip, holdout=holdout)
        self.root = root

    def read(self, split: SplitName) -> Images | None:
        listing = self._listing[split]
        if not listing:
            return None
        files, classes, size, channels = list(listing), self._classes, self.size, self.channels
        pixels, content = open_files(files, lambda index: decode(files[index], size, channels))
        numbers = {name: number for number, name in enumerate(classes)}
        return Images(
            count=len(files),
            load=lambda indices: np.stack([pixels(index) for index in indices.tolist()]),
            fingerprint=json_fingerprint([content, list(listing.values()) if classes else []]),
            labels=np.array([numbers[name] for name in listing.values()]) if classes else None,
            classes=classes,
        )

    @cached_property
    def _everything(self) -> list[Path]:
        if self.root is None:
            raise ZooError('the data set needs a "root". Give a folder of images with --data PATH.')
        return [file for file in list_files(as_folder(Path(self.root))) if file.name not in self.PASSED_OVER]

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        """The subfolders' names, training's first, provided that every image is in one."""
        train, test = (set(self._listing[split].values()) for split in get_args(SplitName))
        if "" in train | test and len(train) > 1:
            note(f"Some images in {self.root} lie outside the subfolders, so none gets a label.")
        return () if "" in train | test else (*sorted(train), *sorted(test - train))

    @cached_property
    def _listing(self) -> dict[SplitName, dict[Path, str]]:
        """Each split's files, with the name of the subfolder that each lies in."""
        files = [file for file in self._everything if file.suffix.lower() in SUFFIXES]
        expected = {*SUFFIXES, *(self.COMPANIONS if files else ())}
        others = Counter(file.suffix or file.name for file in self._everything if file.suffix.lower() not in expected)
        passed_over = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
        if not files:
            found = f"only other files ({passed_over})" if others else "nothing"
            raise ZooError(f"{self.root} has no images, {found}. Give a folder of PNG, JPEG or WebP files.")
        if others:
            note(f"Passing over {others.total()} files in {self.root} that are not images: {passed_over}")

        top = _below_wrappers(files)
        groups: dict[str, list[Path]] = {}
        for file in files:
            groups.setdefault(_plain_name(_subfolder(file, top)), []).append(file)
        # Beside other subfolders, none of them a test split, "train" is a class: a kind of vehicle.
        if "train" not in groups or (groups.keys() - {"train", ""} and groups.keys().isdisjoint(TEST_FOLDERS)):
            return {"train": {file: _subfolder(file, top) for file in files}, "test": {}}
        test = next((name for name in TEST_FOLDERS if name in groups), "test")
        if unused := sum(len(groups[name]) for name in groups.keys() - {"train", test}):
            note(f"Passing over {unused} images in {self.root} outside train/ and {test}/")
        return {"train": _labelled(groups["train"], top), "test": _labelled(groups.get(test, []), top)}


class SampleFolder(ImageFolder):
    """Generated images, without the sheets that the commands write beside them."""

    PASSED_OVER = ("grid.png", "trajectory.png", "interpolation.png")


def native_shape(root: Path) -> dict[str, Any]:
    """The commonest "size" and "channels" among the first images of a folder of samples."""
    shapes: Counter[tuple[int, int]] = Counter()
    for path in islice(SampleFolder(root=root)._listing["train"], 100):
        with reading(path), Image.open(path, formats=FORMATS) as image:
            shapes[min(image.size), 1 if Image.getmodebase(image.mode) == "L" else 3] += 1
    return {"size": shapes.most_common(1)[0][0][0], "channels": max(channels for _, channels in shapes)}


def _below_wrappers(files: list[Path]) -> Path:
    """The deepest folder that holds all the files: archives often wrap everything in one more."""
    return next(folder for folder in files[0].parents if files[-1].is_relative_to(folder))


def _subfolder(file: Path, top: Path, depth: int = 0) -> str:
    folders = file.parts[len(top.parts) + depth : -1]
    return composed(folders[0]) if folders else ""


def _plain_name(folder: str) -> str:
    """Makes "Training" and "train2017" both "train", and "Val2017" "val"."""
    match = SPLIT_FOLDER.fullmatch(folder)
    return (match[1] or match[2]).lower() if match else folder


def _labelled(files: list[Path], top: Path) -> dict[Path, str]:
    return {file: _subfolder(file, top, depth=1) for file in files}
