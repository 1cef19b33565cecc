"""Divides a folder's images into splits and classes."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import read_lines
from zoo.datasets.base import SplitName
from zoo.datasets.sources import composed
from zoo.datasets.split_names import Division, by_folders, by_lists, parse


def divide(
    files: Sequence[Path], others: Sequence[Path], top: Path, *, labelled: bool, stated: Division[Path] | None
) -> dict[SplitName, dict[Path, str]]:
    """Each split's files below `top`, with their labels.

    Folders give the splits, or else lists among the `others`, or else they are as `stated`.
    """
    depth = len(top.parts)
    folders = [file.parts[depth:-1] for file in files]
    places = by_folders(folders, top, labelled=labelled)
    division = Division.of({number: places[folder].role for number, folder in enumerate(folders)})
    train, test = division.train, division.test
    if not test and (listed := _by_lists(files, others, top) or stated):
        numbers = {file: number for number, file in enumerate(files)}
        train, test = (sorted(numbers[file] for file in split) for split in (listed.train, listed.test))
    if not train:
        raise ZooError(f"every image in {top} is in a test or validation split. Add some to train on.")
    if unused := len(files) - len(train) - len(test):
        note(f"Passing over {unused:,} images in {top} that are in neither the training nor the test split")
    labels = {folder: composed(place.label) for folder, place in places.items()}
    return {
        "train": {files[number]: labels[folders[number]] for number in train},
        "test": {files[number]: labels[folders[number]] for number in test},
    }


def _by_lists(files: Sequence[Path], others: Sequence[Path], top: Path) -> Division[Path] | None:
    """A line has the end of an image's path: in any column, or in the first without its suffix."""

    @cache
    def by_ending() -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for file in files:
            for ending in {*_endings(file.as_posix()), *_endings(file.with_suffix("").as_posix())}:
                found.setdefault(ending, []).append(file)
        return found

    def named(line: str) -> list[Path]:
        cells = [cell.strip('" ') for cell in re.split(r"[,;\t]", line)]
        for path in (line, *(cell for cell in cells if Path(cell).suffix[1:2].isalpha()), line.split()[0], cells[0]):
            whole, *shorter = _endings(path.removeprefix("./"))
            for ending in [whole, *(composed((top / end).as_posix()) for end in shorter)]:  # as on another machine
                if ending in by_ending():
                    return by_ending()[ending]
        return []

    @cache
    def read(text: Path) -> list[Path]:
        is_caption = text.with_suffix("").as_posix() in by_ending()
        return [] if is_caption else [file for line in read_lines(text) for file in named(line)]

    def in_lists(suffix: str) -> Division[Path] | None:
        texts = [file for file in others if file.suffix.lower() == suffix and parse(file.stem)]
        return by_lists(filter(read, texts), files, read)  # a text that names no image is a note

    # A lone train.csv is a table of labels.
    return in_lists(".txt") or (tabled if (tabled := in_lists(".csv")) and tabled.test else None)


def _endings(path: str) -> list[str]:
    parts = composed(path).replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
