"""The study folder: its runs, and the manifest that says which of them make the table."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from zoo.core.errors import ZooError
from zoo.core.runtime.files import write_text
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import changed_sources
from zoo.training.run import Run

MANIFEST = "manifest.json"
IDENTITY_LENGTH = 12

State = Literal["finished", "diverged", "failed", "unfinished"]


class Trial(BaseModel):
    """One variant under one seed.

    Attributes:
        folder: The name of its run folder. It ends in the run's identity and then a hash of how it is sampled.
        identity: Its run's identity.
        metrics: A hash of the metrics that it is to be scored by.
    """

    folder: str
    identity: str
    metrics: str


class Variant(BaseModel):
    """What the preflight found of a variant.

    Attributes:
        changes: By dotted path, the baseline's value and its own, as text.
        same_as: The earlier variant that it does not differ from, and whose runs it shares.
        flops: Of one training step.
        trials: By seed.
    """

    changes: dict[str, tuple[str, str]]
    same_as: str | None = None
    parameters: int
    flops: int
    trials: dict[int, Trial] = {}


class Manifest(BaseModel):
    """The study as it was last started. The first variant is the baseline."""

    name: str
    description: str
    seeds: list[int]
    logged: list[str]
    scores: list[str] | None
    variants: dict[str, Variant]

    @property
    def baseline(self) -> str:
        return next(iter(self.variants))


@dataclass(frozen=True)
class Outcome:
    """Where a trial stands."""

    trial: Trial
    run: Run

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.run.record

    @property
    def state(self) -> State:
        status = self.record.get("status")
        if status == "finished" and json_fingerprint(self.record["spec"]["metrics"]) == self.trial.metrics:
            return "finished"
        return status if status in ("diverged", "failed") else "unfinished"

    @cached_property
    def stale(self) -> list[str]:
        """The components whose code has changed since."""
        return changed_sources(self.record)

    def is_due(self, refresh: bool) -> bool:
        """Whether there is work to do. A run that diverged would only diverge again."""
        return self.state in ("failed", "unfinished") or (refresh and bool(self.stale))


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def stages(self) -> Path:
        """Beside the study, as it is beside a run, so that other studies and runs share it."""
        return self.path.resolve().parent / "stages"

    @property
    def is_study(self) -> bool:
        return (self.path / MANIFEST).is_file()

    def read(self) -> Manifest:
        try:
            return Manifest.model_validate_json((self.path / MANIFEST).read_bytes())
        except ValidationError as error:
            raise ZooError(f"{self.path / MANIFEST} is not a speczoo study's. Choose another folder.") from error

    def check_fits(self, name: str) -> None:
        """Refuses a folder that holds anything but this study."""
        occupied = self.path.is_file() or any(self.path.glob("[!.]*"))  # first: another job may be starting
        if occupied and not self.is_study:
            raise ZooError(f"{self.path} holds other files and is not a study. Choose another --out.")
        if occupied and (other := self.read().name) != name:
            raise ZooError(f'{self.path} holds the study "{other}", not "{name}". Choose another --out.')

    def write(self, manifest: Manifest) -> None:
        write_text(self.path / MANIFEST, json.dumps(manifest.model_dump(), indent=2, ensure_ascii=False) + "\n")

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Waits for any living holder. The system frees a dead one's lock."""
        lock = FileLock(self.path / ".locks" / name)
        try:
            held = lock.acquire(timeout=10)
        except Timeout:
            note(f"Waiting for another job, which holds {lock.lock_file}")
            held = lock.acquire()
        with held:
            yield

    def outcome(self, trial: Trial) -> Outcome:
        return Outcome(trial, Run(self.runs / trial.folder))

    def folder_for(self, variant: str, seed: int, key: str) -> str:
        """The run folder with this key, whatever its variant was called then, or else a new name."""
        slug = re.sub(r"[^\w.=]+", "-", variant).strip("-.").encode()[:80].decode(errors="ignore") or "variant"
        return next((path.name for path in sorted(self.runs.glob(f"*-{key}"))), f"{slug}-seed{seed}-{key}")

    def with_identity(self, identity: str) -> list[Run]:
        return [Run(path) for path in sorted(self.runs.glob(f"*-{identity[:IDENTITY_LENGTH]}????"))]
