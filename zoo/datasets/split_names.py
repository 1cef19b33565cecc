"""Reads the splits from the names that people give to folders and lists."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from zoo.core.errors import ZooError, listed

Item = TypeVar("Item")
Folder = tuple[str, ...]

TRAIN = "train"
TRAIN_AND_VAL = "trainval"
HELD = ("test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev", "holdout", "heldout")
"""What is never trained on. The first that is present is the test split."""
ALSO_CLASSES = ("valid", "eval", "evaluation", "dev")
ROLES = {role: role for role in (TRAIN, TRAIN_AND_VAL, *HELD)} | {
    "training": TRAIN,
    "trn": TRAIN,
    "tests": "test",
    "tst": "test",
    "validate": "validation",
}
SPLIT_COLUMNS = ("split", "set", "subset", "partition", "phase", "usage")
FILLER = r"(?:data|set|split|list|id|file|folder|dir|image|img|photo|pic|picture|sample|motion|clip|take|bvh)s?"
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
ROLE_WORD = re.compile(rf"(?:{FILLER})*({'|'.join(ROLES)})(?:{FILLER})*")
JOINED = re.compile(r"(.*)train(?:ing)?(?!ers?$)(.*)")  # a trainer and a tester are people


class Name(NamedTuple):
    """A name that may be a split's: "seg_train" has the role "train" and the rest "seg". "Test Set 2" has no rest."""

    role: str
    rest: str


class Place(NamedTuple):
    """The role of the split folder that a file lies in, if any, and the folder that would be its class."""

    role: str | None
    label: str


@dataclass
class Division(Generic[Item]):
    """Items by role. One whose role is None lies beside the splits, and is in none."""

    groups: dict[str | None, list[Item]] = field(default_factory=dict)

    @classmethod
    def of(cls, roles: Mapping[Item, str | None]) -> "Division[Item]":
        division = cls()
        for item, role in roles.items():
            division.groups.setdefault(role, []).append(item)
        return division

    @property
    def held(self) -> set[Item]:
        return {item for role in HELD for item in self.groups.get(role, [])}

    @property
    def train(self) -> list[Item]:
        held = self.held
        return [item for item in self.groups.get(TRAIN, []) if item not in held]

    @property
    def test(self) -> list[Item]:
        return next((self.groups[role] for role in HELD if self.groups.get(role)), [])


def parse(name: str) -> Name | None:
    text = " ".join(WORD.findall(name)).lower()
    text = re.sub(r"\b(hold|held) out\b", r"\1out", re.sub(r"\btrain val\b", TRAIN_AND_VAL, text))
    words = [word for word in text.split() if not re.fullmatch(f"(?:{FILLER})+", word)]
    roles = {word: ROLES[match[1]] for word in words if (match := ROLE_WORD.fullmatch(word))}
    if len(set(roles.values())) != 1:
        return None
    return Name(next(iter(roles.values())), " ".join(word for word in words if word not in roles))


def parse_together(names: Collection[str]) -> dict[str, Name]:
    """Those that may be splits' names. Words that are run together show in a pair: "mnisttrain" and "mnisttest"."""
    found = {name: parsed for name in names if (parsed := parse(name))}
    joined = {name.lower(): name for name in names if name not in found}
    for text, name in joined.items():
        if parts := JOINED.fullmatch(text):
            for role in HELD:
                if other := joined.get(parts[1] + role + parts[2]):
                    found |= {name: Name(TRAIN, parts[1] + parts[2]), other: Name(role, parts[1] + parts[2])}
    return found


def by_folders(folders: Iterable[Folder], root: Path, *, labelled: bool) -> dict[Folder, Place]:
    """The place of each folder that holds files, given by its path below the folder that holds them all.

    Args:
        root: Where they are, for messages.
        labelled: Whether subfolders may be classes, so that one which is named like a split may be a class.
    """
    places: dict[Folder, Place] = {}

    def visit(here: Folder, below: Collection[Folder]) -> None:
        children: dict[str, list[Folder]] = {}
        for folder in below:
            children.setdefault(_first(folder), []).append(folder[1:])
        splits = _split_folders(children, root.joinpath(*here), labelled and not here)
        if here and all(name.role == TRAIN for name in splits.values()):  # as in vehicles/train
            splits = {}
        trained = {name.rest for name in splits.values() if name.role == TRAIN}
        for child, inner in children.items():
            if name := splits.get(child):
                for folder, label in zip(inner, _labels(inner, name), strict=True):
                    label = _first(here) or label or (name.rest if len(trained) > 1 else "")  # as in trainA, trainB
                    places[(*here, child, *folder)] = Place(name.role, label)
            elif not child:
                places[here] = Place(None if trained else TRAIN, _first(here))
            elif trained:
                places.update({(*here, child, *folder): Place(None, "") for folder in inner})
            else:
                visit((*here, child), inner)

    visit((), set(folders))
    return places


def by_lists(texts: Iterable[Path], items: Sequence[Item], read: Callable[[Path], list[Item]]) -> Division[Item] | None:
    """The division that lists such as train.txt give, if there are any. `read` gives the items that one names."""
    names = _preferring_train({text: name for text in texts if (name := parse(text.stem))})
    lists = {text: name for text, name in names.items() if not name.rest} or _paired(names)
    division: Division[Item] = Division()
    for role in dict.fromkeys(name.role for name in lists.values()):
        text, *others = (text for text, name in lists.items() if name.role == role)
        if others:
            raise ZooError(f"there are several lists of the {role} split. Keep one:{listed([text, *others])}")
        division.groups[role] = list(dict.fromkeys(read(text)))
        if role == TRAIN and not division.groups[role]:
            raise ZooError(f"{text} is empty. List the training examples in it, or remove it.")
    if both := sorted(map(str, set(division.groups.get(TRAIN, [])) & set(division.test))):
        raise ZooError(f"{len(both)} examples are in both the training and the test split:{listed(both)}")
    if not any(division.groups.values()):
        return None
    division.groups.setdefault(TRAIN, list(items))
    return division


def by_column(rows: Iterable[tuple[Item, Mapping[str, Any]]]) -> Division[Item] | None:
    """The division that a column such as "split" gives, from each row of a table with the item that it is about."""
    division: Division[Item] = Division()
    for item, row in rows:
        names = (parse(str(row[column])) for column in SPLIT_COLUMNS if column in row)
        role = next((name.role for name in names if name and not name.rest), TRAIN)
        division.groups.setdefault(TRAIN if role == TRAIN_AND_VAL else role, []).append(item)
    division.groups = {role: list(dict.fromkeys(items)) for role, items in division.groups.items()}
    return division if division.train and division.test else None


def _split_folders(children: Mapping[str, list[Folder]], parent: Path, labelled: bool) -> dict[str, Name]:
    """Which of some sibling folders are splits. The child "" stands for the files that lie beside them."""
    names = _preferring_train(parse_together(children.keys()))
    others = children.keys() - names.keys() - {""}
    inside = {child: set(map(_first, children[child])) - {""} for child in names}
    train = {child: name for child, name in names.items() if name.role == TRAIN}
    held = {child: name for child, name in names.items() if name.role != TRAIN}
    if paired := _paired(names):
        return paired
    if any(inside[one] & inside[other] for one in train for other in held):  # the same classes in both
        return names
    plain = {child: name for child, name in names.items() if not name.rest}
    if train and held and plain and not others:
        raise _ambiguous(parent, names)
    if labelled and plain and len(train) == len(others) == 1 and not held:
        one, other = (set(map(_first, children[child])) - {""} for child in (*train, *others))
        if len(one & other) > 1:  # the same classes in "train" and in, say, "unseen"
            raise _ambiguous(parent, [*train, *others])
    if plain.keys() <= train.keys():  # beside "car" and "plane", "train" is a class
        return plain if plain.keys() == children.keys() - {""} else {}
    if plain.keys() == children.keys():
        if len(plain) > 1:
            raise ZooError(f"{parent} has no training split, only {_shown(plain)}. Give one of those as the root.")
        return plain
    if not labelled or plain.keys() == children.keys() - {""} or any(inside[child] & others for child in plain):
        return plain
    if unclear := [child for child in plain if child.lower() not in ALSO_CLASSES]:
        raise _ambiguous(parent, unclear)
    return {}


def _paired(names: Mapping[Item, Name]) -> dict[Item, Name]:
    """Those that agree but for the role: "seg_train" and "seg_test" do, "training_shoes" and "test_tube" do not."""
    trained = {name.rest for name in names.values() if name.role == TRAIN}
    held = {name.rest for name in names.values() if name.role != TRAIN}
    if not trained & held:
        return {}
    return {item: name for item, name in names.items() if name.rest in trained}


def _preferring_train(names: Mapping[Item, Name]) -> dict[Item, Name]:
    """Takes "trainval" for the training split only if there is no other."""
    if any(name.role == TRAIN for name in names.values()):
        return {item: name for item, name in names.items() if name.role != TRAIN_AND_VAL}
    return {item: Name(TRAIN, name.rest) if name.role == TRAIN_AND_VAL else name for item, name in names.items()}


def _labels(inner: Sequence[Folder], split: Name) -> list[str]:
    """The class of each folder below a split's, which archives often wrap twice: seg_train/seg_train/forest."""
    only, *others = {_first(folder) for folder in inner}
    is_doubled = not others and parse(only) == split and all(len(folder) > 1 for folder in inner)
    return [_first(folder[1:] if is_doubled else folder) for folder in inner]


def _first(folder: Folder) -> str:
    return folder[0] if folder else ""


def _shown(folders: Iterable[str]) -> str:
    return ", ".join(f"{folder}/" for folder in sorted(folders))


def _ambiguous(parent: Path, folders: Iterable[str]) -> ZooError:
    fix = "Put the splits in train/ and test/, or give a class a name that no split has."
    return ZooError(f"it is not clear what is a split and what is a class in {parent}: {_shown(folders)}. {fix}")
