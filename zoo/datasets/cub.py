"""CUB-200-2011 with captions, in StackGAN's layout."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from zoo.core.catalogue import register
from zoo.core.errors import ZooError, listed
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.reading import read_lines, reading
from zoo.datasets.base import Batch, Indices, SplitName
from zoo.datasets.captioned_images import with_captions
from zoo.datasets.decoding import to_pixels
from zoo.datasets.image_files import CheckedFiles
from zoo.datasets.images import Channels, ImageDataset, Images, Pixels, Side
from zoo.datasets.pickles import unpickle
from zoo.datasets.sources import as_folder

ANNOTATIONS = "CUB_200_2011"
EMBEDDINGS = "char-CNN-RNN-embeddings.pickle"
MARGIN = 76 / 64


class Bird(NamedTuple):
    """An entry of a split. The box is left, top, width and height."""

    file: Path
    box: tuple[int, ...]
    species: int
    captions: list[str]


@register("dataset", "cub")
class CUB(ImageDataset):
    """Caltech-UCSD Birds (Wah et al., 2011), with the captions of Reed et al. (2016) and StackGAN's split.

    No test species is in training. Each image is cut to 1.5 times its box and resized to 76/64 of the size.
    Training takes a random crop of that, and everything else the central one.

    Args:
        root: The folder, or an archive of it, that holds CUB_200_2011/, text/ or text_c10/, train/ and test/.
        embeddings: Also deliver each caption's embedding, from char-CNN-RNN-embeddings.pickle.
    """

    def __init__(
        self,
        *,
        root: Path | None = None,
        size: Side = 128,
        channels: Channels = 3,
        flip: bool = True,
        embeddings: bool = False,
    ) -> None:
        super().__init__(size=size, channels=channels, flip=flip)
        self.root, self.embeddings = root, embeddings

    def example(self, size: int) -> Batch:
        return super().example(size) | ({"embedding": torch.zeros(size, 1024)} if self.embeddings else {})

    def birds(self, split: SplitName) -> list[Bird]:
        """The entries of a split, without opening any image."""
        folder = self._folder
        keys, species = (unpickle(folder / split / f"{name}.pickle") for name in ("filenames", "class_info"))
        if not len(keys) or len(keys) != len(species):
            raise ZooError(f"{folder / split} lists {len(keys):,} files but {len(species):,} classes.")
        if unknown := [key for key in keys if key not in self._boxes]:
            raise ZooError(f"{folder / ANNOTATIONS} has no name or box for these images:{listed(unknown)}")
        texts = next((folder / name for name in ("text", "text_c10") if (folder / name).is_dir()), None)
        if texts is None:
            raise ZooError(f"{folder} has no text/ or text_c10/. Unpack the captions there.")
        birds = [
            Bird(
                folder / ANNOTATIONS / "images" / f"{key}.jpg",
                self._boxes[key],
                int(number),
                read_lines(texts / f"{key}.txt"),
            )
            for key, number in zip(keys, species, strict=True)
        ]
        if bare := [bird.file.stem for bird in birds if not bird.captions]:
            raise ZooError(f"The caption files of these images in {texts} are empty:{listed(bare)}")
        return birds

    def read(self, split: SplitName) -> Images:
        birds, size, side = self.birds(split), self.size, int(self.size * MARGIN)
        if not (self._folder / ANNOTATIONS / "images").is_dir():
            raise ZooError(f"{self.root} has no {ANNOTATIONS}/images. Unpack CUB_200_2011.tgz beside the captions.")

        def fit(index: int, image: Image.Image) -> Pixels:
            file, box, *_ = birds[index]
            with reading(file):
                return to_pixels(around_box(image, box, side))

        files = CheckedFiles([bird.file for bird in birds], self.channels, fit)

        def crop(indices: Indices, places: NDArray[Any]) -> Pixels:
            crops = []
            for image, place in zip(map(files.pixels, indices.tolist()), places, strict=True):
                top, left = (place * (np.array(image.shape[1:]) - size + 1)).astype(int)
                crops.append(image[:, top : top + size, left : left + size])
            return np.stack(crops)

        names = {bird.species: bird.file.parent.name for bird in birds}
        species, labels = np.unique([bird.species for bird in birds], return_inverse=True)
        images = Images(
            count=len(birds),
            load=lambda indices: crop(indices, np.full((len(indices), 2), 0.5)),
            crop=crop,
            fingerprint=json_fingerprint([files.fingerprint, [(bird.box, bird.species) for bird in birds]]),
            labels=labels,
            keys=files.keys,
            classes=tuple(names[number] for number in species),
        )
        embeddings = self._embeddings(split, birds) if self.embeddings else None
        return with_captions(images, [bird.captions for bird in birds], embeddings)

    def _embeddings(self, split: SplitName, birds: list[Bird]) -> NDArray[np.float32]:
        path = self._folder / split / EMBEDDINGS
        if not path.is_file():
            raise ZooError(f"{path} does not exist. Get it with StackGAN's data, or use a spec with a text encoder.")
        stored = unpickle(path)
        with reading(path):
            embeddings = np.array(stored, np.float32)
            if embeddings.ndim != 3 or len(embeddings) != len(birds):
                raise ValueError(f"its shape is {embeddings.shape}, not ({len(birds)}, captions, width)")
        return embeddings

    @cached_property
    def _folder(self) -> Path:
        if self.root is None:
            raise ZooError('cub needs a "root", since it cannot be downloaded in one piece. Give one with --data PATH.')
        root = as_folder(Path(self.root))
        for folder in (root, *sorted(root.glob("*/")), root.parent):
            if (folder / ANNOTATIONS / "images.txt").is_file():
                return folder
        raise ZooError(f"{self.root} has no {ANNOTATIONS}/images.txt. Give the folder that holds {ANNOTATIONS}.")

    @cached_property
    def _boxes(self) -> dict[str, tuple[int, ...]]:
        """By the image's path without its suffix. The lists are joined by id, which may have gaps."""
        names, boxes = (self._folder / ANNOTATIONS / file for file in ("images.txt", "bounding_boxes.txt"))
        corners = _by_id(boxes, r"-?\d+(\.\d*)?( -?\d+(\.\d*)?){3}", "left, top, width and height")
        return {
            name.replace("\\", "/").rpartition(".")[0]: tuple(int(float(each)) for each in corners[number].split())
            for number, name in _by_id(names, r".+\.\w+", "a file's name").items()
            if number in corners
        }


def _by_id(path: Path, pattern: str, meaning: str) -> dict[str, str]:
    rows: dict[str, str] = {}
    for line in read_lines(path):
        number, _, rest = line.partition(" ")
        if not re.fullmatch(pattern, rest):
            raise ZooError(f'{path}: "{line}" should be an id and {meaning}, with spaces between.')
        if rows.setdefault(number, rest) != rest:
            raise ZooError(f"{path}: the id {number} has two different lines. Keep one.")
    return rows


def around_box(image: Image.Image, box: tuple[int, ...], side: int) -> Image.Image:
    """A square of 1.5 times the box's longer edge, clipped to the image, with its shorter side made `side`."""
    left, top, width, height = box
    x, y, reach = left + width // 2, top + height // 2, int(0.75 * max(width, height))
    region = (max(x - reach, 0), max(y - reach, 0), min(x + reach, image.width), min(y + reach, image.height))
    extent = (region[2] - region[0], region[3] - region[1])
    if min(extent) <= 0:
        raise ValueError(f"the box {box} lies outside its image of {image.width}×{image.height} pixels")
    return image.crop(region).resize([side * each // min(extent) for each in extent], Image.Resampling.BILINEAR)
