"""What a model was trained on, so that none of it is scored as test data."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from zoo.core.errors import ZooError
from zoo.core.runtime.files import write_text
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import reading
from zoo.datasets.base import Dataset, EmptySplitError, Split
from zoo.datasets.holdout import KeyedSplit, Keys

UNSURE = "may include training examples, since not all that the model was trained on is recorded"


@dataclass(frozen=True)
class Seen:
    """The training splits of a model, of its stages and of whatever it was fine-tuned from.

    Args:
        splits: By fingerprint, the keys of their examples, or None where those are not known.
    """

    splits: Mapping[str, Keys | None] = field(default_factory=dict)

    @classmethod
    def of(cls, split: Split | None) -> "Seen":
        if split is None:
            return cls()
        return cls({split.fingerprint: split.keys if isinstance(split, KeyedSplit) else None})

    @classmethod
    def read(cls, path: Path) -> "Seen":
        with reading(path):
            stored = json.loads(path.read_bytes())
            return cls({name: text and np.frombuffer(base64.b64decode(text), "<u8") for name, text in stored.items()})

    def write(self, path: Path) -> None:
        texts = {name: base64.b64encode(keys.astype("<u8").data).decode() for name, keys in self.known.items()}
        write_text(path, json.dumps(dict.fromkeys(self.splits) | texts) + "\n")

    def __or__(self, other: "Seen") -> "Seen":
        return Seen({**self.splits, **other.splits, **self.known})

    @property
    def known(self) -> dict[str, Keys]:
        return {name: keys for name, keys in self.splits.items() if keys is not None}

    @property
    def unknown(self) -> set[str]:
        return self.splits.keys() - self.known.keys()

    def found_in(self, data: Dataset | None) -> "Seen":
        """With the keys of an unknown split filled in, if it is the training split of `data`."""
        if data and self.unknown:
            with suppress(ZooError):  # it may be gone
                if (split := data.as_trained(self.unknown).split("train")).fingerprint in self.unknown:
                    return self | Seen.of(split)
        return self

    def sift(self, test: Split, *, is_own: bool, is_fixed: bool) -> tuple[Split, list[str]]:
        """A test split without what was trained on, and caveats for whatever may remain.

        Args:
            is_own: Whether it goes with the model's own training split.
            is_fixed: Whether it is then to stay whole, as a benchmark's must.
        """
        if not isinstance(test, KeyedSplit):
            return test, [UNSURE] if len(self.splits) > (1 if is_own else 0) else []
        caveats = [UNSURE] if self.unknown else []
        if not self.known or not (is_seen := np.isin(test.keys, np.concatenate([*self.known.values()]))).any():
            return test, caveats
        share = f"{is_seen.sum():,} of the {len(test):,} test examples"
        if is_own and is_fixed:
            return test, [*caveats, f"{share} were trained on"]
        if is_seen.all():
            raise EmptySplitError("the model was trained on every test example. Give new ones with --data.")
        note(f"Leaving out {share}, which the model was trained on.")
        return test.subset(np.flatnonzero(~is_seen)), caveats
