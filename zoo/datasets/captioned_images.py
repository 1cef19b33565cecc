"""A user's own images with their captions."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo.core.catalogue import register
from zoo.core.errors import ZooError, listed, suggest
from zoo.core.markers import Fraction
from zoo.core.runtime.reading import legible, read_lines, tidy
from zoo.datasets.base import SplitName
from zoo.datasets.image_folder import ImageFolder
from zoo.datasets.images import Channels, Images, Side
from zoo.datasets.sources import composed
from zoo.datasets.split_names import SPLIT_COLUMNS, Division, by_column
from zoo.datasets.tables import at_line, csv_rows, json_rows

TABLES = ("metadata.jsonl", "metadata.csv")
FILE_COLUMN = "file_name"
CAPTION_COLUMNS = ("text", "caption", "captions", "prompt")


@register("dataset", "captioned_images")
class CaptionedImages(ImageFolder):
    """An image folder with captions: a line for each in a `.txt` beside the image, or rows of a table.

    The table is a `metadata.jsonl` or `metadata.csv` as in Hugging Face image folders, whose "file_name" is
    relative to the table. An image may have several rows, or a list of captions.

    Args:
        column: The table's column of captions; null takes "text", "caption", "captions" or "prompt".
    """

    HAS_CLASSES = False  # subfolders here are as often shards as classes
    COMPANIONS = (".txt", ".jsonl", ".csv")

    def __init__(
        self,
        *,
        root: Path | None = None,
        size: Side = 64,
        channels: Channels = 3,
        flip: bool = False,
        holdout: Fraction = 0.1,
        column: str | None = None,
    ) -> None:
        super().__init__(root=root, size=size, channels=channels, flip=flip, holdout=holdout)
        self.column = column
        self._columns = [column.lower()] if column else CAPTION_COLUMNS

    def read(self, split: SplitName) -> Images | None:
        captions = [self._captions(file) for file in self._listing[split]]
        if bare := [file for file, found in zip(self._listing[split], captions, strict=True) if not found]:
            fix = f"Add a .txt of the same name, or a row in {' or '.join(TABLES)}"
            raise ZooError(f"{len(bare)} of the images have no caption. {fix}:{listed(bare)}")
        images = super().read(split)
        return images and with_captions(images, captions)

    def _captions(self, image: Path) -> list[str]:
        tabled, beside = self._tabled.get(_key(image)), self._text_files.get(_key(image.with_suffix("")))
        written = read_lines(beside) if beside else []
        if tabled and written and tabled != written:
            raise ZooError(f"{image} has different captions in {beside} and in a table. Keep one.")
        return tabled or written

    @cached_property
    def _text_files(self) -> dict[str, Path]:
        return {_key(file.with_suffix("")): file for file in self._everything if file.suffix.lower() == ".txt"}

    @cached_property
    def _tabled(self) -> dict[str, list[str]]:
        captions: dict[str, list[str]] = {}
        for key, texts, _ in self._rows:
            captions[key] = list(dict.fromkeys([*captions.get(key, []), *texts]))
        return captions

    def _stated(self, files: list[Path]) -> Division[Path] | None:
        if not any(cells for _, _, cells in self._rows):
            return None
        stated = {key: cells for key, _, cells in self._rows}
        return by_column((file, stated.get(_key(file), {})) for file in files)

    @cached_property
    def _rows(self) -> list[tuple[str, list[str], dict[str, Any]]]:
        """Each row's image, its captions, and the cells that may name its split."""
        rows = []
        uncut = () if self.is_former else self._columns  # a run resumes on the captions that it began with
        present = set(map(_key, self._everything))
        for table in [file for file in self._everything if file.name.lower() in TABLES]:
            is_json = table.suffix.lower() == ".jsonl"
            for line, row in json_rows(table) if is_json else csv_rows(table, FILE_COLUMN, uncut):
                with at_line(table, line):
                    name, texts = self._entry(row)
                    if (key := _key(table.parent / name.replace("\\", "/"))) not in present:
                        raise ZooError(f'there is no file "{name}". Correct the name, or remove the row.')
                rows.append((key, texts, {name: row[name] for name in SPLIT_COLUMNS if name in row}))
        return rows

    def _entry(self, row: dict[str, Any]) -> tuple[str, list[str]]:
        if not isinstance(row.get(FILE_COLUMN), str):
            raise ZooError(f'it needs a "{FILE_COLUMN}" that is the path of an image.')
        columns = [name for name in self._columns if name in row]
        if len(columns) != 1:
            advice = suggest(self.column or "", row.keys() - {FILE_COLUMN})
            raise ZooError(f'it is not clear which column holds the captions. Set the data\'s "column". {advice}')
        texts = row[columns[0]] if isinstance(row[columns[0]], list) else [row[columns[0]]]
        if not all(isinstance(text, str) for text in texts):
            raise ZooError(f'"{columns[0]}" must be text, or a list of texts.')
        return row[FILE_COLUMN].strip(), [tidy(text) for text in texts if text.strip()]


def with_captions(
    images: Images, captions: Sequence[Sequence[str]], embeddings: NDArray[np.float32] | None = None
) -> Images:
    """The fingerprint is of the captions as the files have them, and they are delivered legible."""
    return replace(images.with_text(captions, embeddings), captions=[list(map(legible, each)) for each in captions])


def _key(path: Path) -> str:
    return composed(os.path.normpath(path))
