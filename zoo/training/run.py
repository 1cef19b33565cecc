"""The run folder."""

import json
import pickle
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from zoo.core.errors import ZooError
from zoo.core.files import PARTIAL, atomic, write_text
from zoo.core.progress import note
from zoo.core.stored import FORMAT, WEIGHTS, check_format

LOCK = ".lock"
KEPT_CHECKPOINTS = 2


@dataclass(frozen=True)
class Run:
    """A run folder. It can stand wherever a path can, as in `load(run)`."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def spec_file(self) -> Path:
        return self.path / "spec.json"

    @property
    def weights(self) -> Path:
        return self.path / WEIGHTS

    @property
    def samples(self) -> Path:
        return self.path / "samples"

    @property
    def record(self) -> dict[str, Any]:
        """The content of run.json, or nothing if no run has started here."""
        path = self.path / "run.json"
        if not path.is_file():
            return {}
        try:
            record = json.loads(path.read_bytes())
            version = int(record["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise ZooError(f"{path} is not the record of a speczoo run. Choose another folder.") from error
        check_format(version, path)
        return dict(record)

    @property
    def status(self) -> str | None:
        """One of "running", "interrupted", "diverged", "failed" and "finished"."""
        return self.record.get("status")

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        lines = self._log.read_text(encoding="utf-8").split("\n")[:-1] if self._log.exists() else []
        return [json.loads(line) for line in lines]

    @property
    def has_progress(self) -> bool:
        return bool(self._checkpoints()) or self.weights.exists()

    @property
    def is_foreign(self) -> bool:
        """Whether the path holds something other than a run. Hidden files do not count."""
        return self.path.is_file() or (not self.record and any(self.path.glob("[!.]*")))

    @contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        """Keeps other processes out. The system frees the lock when its holder dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK).acquire(timeout=-1 if wait else 0)
        except Timeout as error:
            raise ZooError(f"Another process is training in {self.path}. Wait, or choose another --out.") from error
        with lock:
            for leftover in list(self.path.rglob(f"{PARTIAL}*")):
                shutil.rmtree(leftover, ignore_errors=True)
            yield

    def update(self, **fields: Any) -> None:
        write_text(self.path / "run.json", json.dumps(self.record | {"format": FORMAT} | fields, indent=2) + "\n")

    def log(self, row: Mapping[str, Any]) -> None:
        with self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def rewind_log(self, step: int, *, rescoring: bool) -> None:
        """Drops the rows that are about to be written again: those after a step, and its scores if rescoring."""
        kept = [row for row in self.metrics if row["step"] + (rescoring and "metric" in row) <= step]
        write_text(self._log, "".join(json.dumps(row) + "\n" for row in kept))

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        path = self.path / "checkpoints" / f"{state['step']:09d}.pt"
        try:
            with atomic(path) as draft:
                torch.save(state, draft)
        except (OSError, RuntimeError) as error:
            advice = "Is the disk full? The earlier checkpoints are intact, and the same command resumes."
            raise ZooError(f"{path} could not be written. {advice} ({error})") from error
        for old in [file for file in self._checkpoints() if file <= path][:-KEPT_CHECKPOINTS]:
            old.unlink()

    def load_checkpoint(self) -> dict[str, Any]:
        """The newest whole checkpoint."""
        for path in reversed(self._checkpoints()):
            try:
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip() is None:  # torch.load does not check the checksums
                        return dict(torch.load(path, map_location="cpu", weights_only=True))
            except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError):
                pass
            note(f"{path} is damaged. Looking for an earlier checkpoint.")
        advice = f"To go on from its weights, train into another folder with --init {self.path}"
        raise ZooError(f"{self.path} has no whole checkpoint to resume from. {advice}")

    @property
    def _log(self) -> Path:
        return self.path / "metrics.jsonl"

    def _checkpoints(self) -> list[Path]:
        return sorted((self.path / "checkpoints").glob("[0-9]*.pt"))
