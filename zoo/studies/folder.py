"""The study folder: its runs, and the manifest that says which of them make the table."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from zoo.core.errors import ZooError
from zoo.core.runtime.files import write_text
from zoo.core.runtime.progress import note
from zoo.studies.manifest import Manifest, Trial
from zoo.studies.outcomes import Outcome
from zoo.training.run import Run

MANIFEST = "manifest.json"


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

    def check_usable(self) -> None:
        """Refuses a folder that holds anything but a study."""
        occupied = self.path.is_file() or any(self.path.glob("[!.]*"))  # first: another job may be starting
        if occupied and not self.is_study:
            raise ZooError(f"{self.path} holds other files and is not a study. Choose another --out.")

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
