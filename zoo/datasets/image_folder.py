"""A user's own images."""

from collections import Counter
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import numpy as np
from PIL import Image

from zoo.core.catalogue import register
from zoo.core.errors import ZooError, listed
from zoo.core.markers import Fraction
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import reading
from zoo.datasets import former
from zoo.datasets.base import SplitName
from zoo.datasets.decoding import FORMATS, bit_depth, central_square
from zoo.datasets.image_files import CheckedFiles
from zoo.datasets.image_splits import divide
from zoo.datasets.images import Channels, ImageDataset, Images, Side
from zoo.datasets.sheets import find_sheets
from zoo.datasets.sources import IMAGE_SUFFIXES, as_folder, list_files
from zoo.datasets.split_names import Division


@register("dataset", "image_folder")
class ImageFolder(ImageDataset):
    """Images below a folder or in an archive, cropped to their central square. Subfolder names are labels.

    Folders such as `train/` and `test/` or `val/`, or lists such as `train.txt` and `test.txt`, give the splits.

    Args:
        root: The folder, or a tar or zip archive.
    """

    PASSED_OVER: tuple[str, ...] = ()
    COMPANIONS: tuple[str, ...] = ()
    HAS_CLASSES = True
    test_is_fixed = False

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
        files, classes, bits = self._files[split], self._classes, self._bits
        files.bits, numbers = bits, {name: number for number, name in enumerate(classes)}
        content = files.fingerprint if bits == 16 else [files.fingerprint, bits]
        return Images(
            count=len(listing),
            load=lambda indices: np.stack([files.pixels(index) for index in indices.tolist()]),
            fingerprint=json_fingerprint([content, list(listing.values()) if classes else []]),
            labels=np.array([numbers[name] for name in listing.values()]) if classes else None,
            classes=classes,
            keys=files.keys,
        )

    @cached_property
    def _files(self) -> dict[SplitName, CheckedFiles]:
        size = self.size
        return {
            split: CheckedFiles(list(listing), self.channels, lambda _, image: central_square(image, size))
            for split, listing in self._listing.items()
        }

    @cached_property
    def _bits(self) -> int:
        return 16 if self.is_former else bit_depth(self._files["train"].peaks | self._files["test"].peaks)

    @cached_property
    def _everything(self) -> list[Path]:
        if self.root is None:
            raise ZooError('the data set needs a "root". Give a folder of images with --data PATH.')
        return [file for file in list_files(as_folder(Path(self.root))) if file.name not in self.PASSED_OVER]

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        """The subfolders' names, training's first, provided that every image is in one."""
        if not self.HAS_CLASSES:
            return ()
        train, test = (set(self._listing[split].values()) for split in get_args(SplitName))
        if "" in train | test and len(train) > 1:
            note(f"Some images in {self.root} lie outside the subfolders, so none gets a label.")
        return () if "" in train | test else (*sorted(train), *sorted(test - train))

    @cached_property
    def _listing(self) -> dict[SplitName, dict[Path, str]]:
        """Each split's files, with the name of the subfolder that each lies in."""
        files = [file for file in self._everything if file.suffix.lower() in IMAGE_SUFFIXES]
        expected = {*IMAGE_SUFFIXES, *(self.COMPANIONS if files else ())}
        others = Counter(file.suffix or file.name for file in self._everything if file.suffix.lower() not in expected)
        passed_over = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(5))
        if not files:
            found = f"only other files ({passed_over})" if others else "nothing"
            raise ZooError(f"{self.root} has no images, {found}. Give a folder of PNG, JPEG or WebP files.")
        if others:
            note(f"Passing over {others.total()} files in {self.root} that are not images: {passed_over}")
        if self.is_former:
            return former.image_splits(files, _below_wrappers(files))
        if sheets := find_sheets(files):
            if len(sheets) == len(files):
                raise ZooError(f"{self.root} has no images but the grids that zoo wrote. Give a folder of images.")
            note(f"Passing over the grids and animations that zoo wrote:{listed(sorted(sheets), 5)}")
            files = [file for file in files if file not in sheets]
        texts = [file for file in self._everything if file.name.lower().endswith((".txt", ".csv"))]
        return divide(files, texts, _below_wrappers(files), labelled=self.HAS_CLASSES, stated=self._stated(files))

    def _stated(self, files: list[Path]) -> Division[Path] | None:
        """The splits that a table of captions gives."""
        return None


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
