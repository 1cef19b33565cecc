"""What a folder of motions holds: its takes, their captions, and any division into splits."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from zoo.core.errors import ZooError, listed, suggest
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import read_lines
from zoo.datasets import former
from zoo.datasets.motion_captions import Caption, read_captions, table_captions
from zoo.datasets.sources import as_folder, composed, list_files
from zoo.datasets.split_names import SPLIT_COLUMNS, Division, by_column, by_folders, by_lists
from zoo.datasets.tables import at_line, csv_rows
from zoo.motion.importing import SUFFIXES, bvh_beside

TABLES = ("captions.csv", "captions.tsv")
TEXT_FOLDERS = ("texts", "text", "captions")
STATISTICS = ("mean.npy", "std.npy")
UNREADABLE = (".amc", ".c3d", ".fbx", ".glb", ".gltf", ".npz", ".pkl", ".trc")


class Listing:
    """The motion files below a folder or in an archive.

    Attributes:
        takes: Each file, by its path below the folder that holds them all, without the suffix. An array stands
            for the BVH file of its name too, whose joints are less exact.
        has_lone_arrays: Whether any array has no such file to state its rate.
        files: Everything that the takes, captions and splits come from.
    """

    def __init__(self, root: Path, is_former: bool = False) -> None:
        self._is_former = is_former
        everything = list_files(as_folder(root))
        motions = [
            file for file in everything if file.suffix.lower() in SUFFIXES and file.name.lower() not in STATISTICS
        ]
        if any(file.parent.name == "new_joints" for file in motions):  # the same motions again, as features
            motions = [file for file in motions if file.parent.name != "new_joint_vecs"]
        others = Counter(file.suffix.lower() for file in everything if file.suffix.lower() in UNREADABLE)
        passed_over = ", ".join(f"{count} {suffix}" for suffix, count in others.items())
        if not motions:
            found = f" Convert its {passed_over} files." if others else ""
            raise ZooError(f"{root} has no motions: no .bvh files, and no .npy arrays of joints.{found}")
        if others:
            note(f"Passing over files in {root} that are neither BVH nor arrays: {passed_over}")

        self._top = top = Path(os.path.commonpath([file.parent for file in motions]))
        self.takes: dict[str, Path] = {}
        self._by_ending: dict[str, list[str]] = {}
        twins = [bvh_beside(file) for file in motions if file.suffix.lower() == ".npy"]
        self.has_lone_arrays, spare = None in twins, set(twins)
        for file in [file for file in motions if file not in spare]:
            name = composed(file.relative_to(top).with_suffix("").as_posix())
            if self.takes.setdefault(name, file) != file:
                raise ZooError(f"{file} and {self.takes[name]} have the same name. Remove or rename one.")
            parts = _key(file.absolute()).split("/")
            for start in range(len(parts)):
                self._by_ending.setdefault("/".join(parts[start:]), []).append(name)
        self._tables = [file for file in everything if file.name.lower() in TABLES]
        self._texts = [file for file in everything if file.suffix.lower() == ".txt"]
        self.files = [*motions, *self._tables, *self._texts]

    @cached_property
    def captions(self) -> dict[str, list[Caption]]:
        """Of the takes that have any. Where there is no file of captions at all, every take counts, with none."""
        found: dict[str, list[Caption]] = {}
        for text in self._texts:
            for name in self._described_by(text):
                found.setdefault(name, []).extend(read_captions(text))
        for table in self._tables:
            for line, file, caption in table_captions(table, self._is_former):
                with at_line(table, line):
                    found.setdefault(self._find(file, table.parent), []).append(caption)
        if not found and not self._tables and not any(text.parent.name in TEXT_FOLDERS for text in self._texts):
            return {name: [] for name in self.takes}
        if not any(found.values()):
            raise ZooError(
                f"none of the {len(self.takes):,} motions has a caption. Put a .txt of the same name beside each, "
                f'or add a {TABLES[0]} with the columns "file", "start", "end" and "text".'
            )
        return {name: captions for name, captions in found.items() if captions}

    @cached_property
    def division(self) -> tuple[list[str], list[str]]:
        """The training takes and the test takes, by lists such as train.txt, folders such as train/, or a column."""
        lists = [text for text in self._texts if not self._described_by(text)]
        division = by_lists(lists, list(self.takes), self._listed) or self._by_folders() or self._by_column()
        division = division or Division.of(dict.fromkeys(self.takes, "train"))
        if unused := len(self.takes.keys() - division.held - set(division.train)):
            note(f"Passing over {unused:,} takes that are in no split")
        return division.train, division.test

    @cached_property
    def former_division(self) -> tuple[list[str], list[str]]:
        lists: dict[str, list[str]] = {split: [] for split in ("train", *former.MOTION_TESTS)}
        for text in self._texts:
            if text.stem.lower() in lists and not self._described_by(text):
                lists[text.stem.lower()] = self._listed(text)
        return former.motion_splits(self.takes, lists)

    def _by_folders(self) -> Division[str] | None:
        folders = {name: tuple(name.split("/")[:-1]) for name in self.takes}
        places = by_folders(folders.values(), self._top, labelled=False)
        division = Division.of({name: places[folder].role for name, folder in folders.items()})
        return division if division.test else None

    def _by_column(self) -> Division[str] | None:
        rows = {}
        for table in self._tables:
            for line, row in csv_rows(table, "file", []):
                if row.keys() & SPLIT_COLUMNS:
                    with at_line(table, line):
                        rows[table, line] = self._find(row["file"], table.parent), row
        rest = self.takes.keys() - {name for name, _ in rows.values()}
        return by_column([*rows.values(), *((name, {}) for name in sorted(rest))])

    def _listed(self, text: Path) -> list[str]:
        try:
            return list(dict.fromkeys(self._find(name, text.parent) for name in read_lines(text)))
        except ZooError as error:
            raise ZooError(f"{text}: {error}") from error

    def _described_by(self, text: Path) -> Sequence[str]:
        """The take beside a text file, or the one at the same place below a sibling of its texts/ folder."""
        parts = _key(text.absolute().with_suffix(".npy")).split("/")
        folder = max((k for k, part in enumerate(parts[:-1]) if part in TEXT_FOLDERS), default=len(parts))
        names = self._by_ending.get("/".join(parts)) or self._by_ending.get("/".join(parts[folder + 1 :]), [])
        within = "/".join(parts[:folder]) + "/"
        return [name for name in names if len(names) == 1 or _key(self.takes[name].absolute()).startswith(within)]

    def _find(self, written: str, folder: Path) -> str:
        """The take at a path from `folder`, or else the only one whose path ends so. The suffix may be left out."""
        path = PurePosixPath(written.replace("\\", "/"))
        names = self._by_ending.get(_key(folder.absolute() / path)) or self._by_ending.get(_key(path), [])
        if len(names) > 1:
            raise ZooError(f'"{written}" could be any of these. Write its folder too:{listed(names, 5)}')
        if not names:
            raise ZooError(f'there is no motion "{written}". {suggest(path.stem, self.takes)}')
        return names[0]


def _key(path: os.PathLike[str]) -> str:
    """A path without case or a motion's suffix."""
    key = composed(Path(os.path.normpath(path)).as_posix()).lower()
    return os.path.splitext(key)[0] if key.endswith(SUFFIXES) else key  # noqa: PTH122
