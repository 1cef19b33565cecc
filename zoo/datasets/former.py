"""How version 0.1 divided data. A run that it began resumes, and is scored, on that division."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.core.runtime.randomness import derive_seed
from zoo.datasets.base import SplitName
from zoo.datasets.sources import composed

IMAGE_TESTS = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev")
IMAGE_SPLIT = re.compile(rf"(?i)(train)(?:ing)?\d*|({'|'.join(IMAGE_TESTS)})\d*")
MOTION_TESTS = ("test", "val", "valid", "validation")


def held_by_position(count: int, fraction: float) -> NDArray[np.bool_]:
    shuffled = np.random.default_rng(derive_seed("holdout")).permutation(count)
    return np.isin(np.arange(count), shuffled[: int(count * fraction)])


def held_by_name(takes: Collection[str], fraction: float) -> set[str]:
    return set(sorted(takes, key=lambda name: derive_seed("holdout", name))[: int(len(takes) * fraction)])


def image_splits(files: Sequence[Path], top: Path) -> dict[SplitName, dict[Path, str]]:
    """Each split's files below `top`, with their labels."""

    def subfolder(file: Path, depth: int) -> str:
        folders = file.parts[len(top.parts) + depth : -1]
        return composed(folders[0]) if folders else ""

    groups: dict[str, list[Path]] = {}
    for file in files:
        match = IMAGE_SPLIT.fullmatch(name := subfolder(file, 0))
        groups.setdefault((match[1] or match[2]).lower() if match else name, []).append(file)
    if "train" not in groups or (groups.keys() - {"train", ""} and groups.keys().isdisjoint(IMAGE_TESTS)):
        return {"train": {file: subfolder(file, 0) for file in files}, "test": {}}
    test = next((groups[name] for name in IMAGE_TESTS if name in groups), [])
    return {"train": {file: subfolder(file, 1) for file in groups["train"]}, "test": {f: subfolder(f, 1) for f in test}}


def motion_splits(takes: Collection[str], lists: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    """The training takes and the test takes, given the takes in the lists of "train" and of `MOTION_TESTS`."""
    groups = lists
    if not any(lists.values()):
        groups = {split: [name for name in takes if split in name.lower().split("/")[:-1]] for split in lists}
    held = {name for split in MOTION_TESTS for name in groups[split]}
    train = groups["train"] if held or lists["train"] else []
    test = next((groups[split] for split in MOTION_TESTS if groups[split]), [])
    return train or [name for name in takes if name not in held], test
