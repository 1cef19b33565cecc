"""The run folder."""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout

from zoo.core.errors import ZooError
from zoo.core.runtime.files import PARTIAL, atomic, write_text
from zoo.core.runtime.memory import is_exhaustion
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import changed_sources, sources
from zoo.core.specs.resolving import resolve_stored
from zoo.core.specs.stored import FORMAT, WEIGHTS, check_format
from zoo.metrics.base import Score

LOCK = ".lock"
KEPT_CHECKPOINTS = 2
PREVIEW = re.compile(r".+-\d{7,}\.(png|gif)")
AFTER_FULL_DISK = "Is the disk full? The earlier checkpoints are intact, and the same command resumes."


class Collapse(NamedTuple):
    """The first step at which a run's samples were ruined, and that of the healthy weights that it hands over."""

    step: int
    kept: int | None

    @property
    def caveat(self) -> str:
        if self.kept is None:
            return f"the generator collapsed by step {self.step}, before any checkpoint, so its weights are ruined"
        return f"the generator collapsed by step {self.step}, so its weights are the healthy ones of step {self.kept}"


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
        """One of "running", "interrupted", "diverged", "failed", "collapsed" and "finished"."""
        return self.record.get("status")

    @property
    def is_complete(self) -> bool:
        """Whether it has taken all its steps, and has been scored."""
        return self.status in ("finished", "collapsed")

    @property
    def collapse(self) -> Collapse | None:
        """Set while its generator has collapsed and not recovered."""
        found = self.record.get("collapse")
        return Collapse(**found) if found else None

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        lines = self._log.read_bytes().split(b"\n") if self._log.exists() else []
        rows = []
        for number, line in enumerate(lines, start=1):
            try:
                rows += [json.loads(line)] if line.strip() else []
            except ValueError as error:
                if number < len(lines):  # after the last line break, it is a row that a kill cut short
                    raise ZooError(f"Line {number} of {self._log} is damaged. Delete that line.") from error
        return rows

    @property
    def scores(self) -> list[tuple[str, Score]]:
        """The scores of its last step, each after the name of its metric in the spec."""
        step = self.record.get("step")
        return [
            (row["metric"], Score(row["name"], row["value"], row["protocol"], row["error"], tuple(row["caveats"])))
            for row in self.metrics
            if "metric" in row and row["step"] == step
        ]

    @property
    def previews(self) -> list[Path]:
        return sorted(path for path in self.samples.glob("*") if PREVIEW.fullmatch(path.name))

    @property
    def last_step(self) -> int:
        """The step of the newest checkpoint. A kill can leave run.json behind it."""
        return max([int(self.record.get("step", 0)), *(int(path.stem) for path in self._checkpoints())])

    @property
    def has_progress(self) -> bool:
        """Whether it ever reached a checkpoint. Its log is then worth keeping, even if its weights have gone."""
        return self.weights.exists() or self.last_step > 0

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

    def accept_edits(self) -> list[str]:
        """Takes the loaded code for the code that made this run, after a harmless edit. Returns what had changed."""
        if "spec" not in self.record:
            raise ZooError(f"{self.path} is not the folder of a run.")
        with self.locked():
            changed = changed_sources(self.record)
            self.update(sources=sources(resolve_stored(self.record["spec"], str(self.path)).spec))
        return changed

    def log(self, row: Mapping[str, Any]) -> None:
        with self._log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def rewind(self, step: int, *, rescoring: bool) -> None:
        """Drops what is about to be written again: the rows and previews after a step, and its scores if rescoring."""
        kept = [row for row in self.metrics if row["step"] <= step]
        if rescoring:
            kept = [row for row in kept if row["step"] < step or row.keys().isdisjoint(("metric", "left_out"))]
        write_text(self._log, "".join(json.dumps(row) + "\n" for row in kept))
        for path in self.previews:
            if preview_parts(path)[1] > step:
                path.unlink()

    def save_checkpoint(self, state: dict[str, Any], spare: int | None = None) -> None:
        """Also deletes old ones, other than that of the step `spare`."""
        path = self._checkpoint(state["step"])
        try:
            with self._log.open("a") as log:  # or a power cut could keep the checkpoint and lose the rows before it
                os.fsync(log.fileno())
            with atomic(path) as draft:
                torch.save({"format": FORMAT} | state, draft)
        except (OSError, RuntimeError) as error:
            raise ZooError(f"{path} could not be written. {AFTER_FULL_DISK} ({error})") from error
        for old in [file for file in self._checkpoints() if file <= path][:-KEPT_CHECKPOINTS]:
            if int(old.stem) != spare:
                old.unlink()

    def checkpoint_at(self, step: int) -> dict[str, Any] | None:
        path = self._checkpoint(step)
        return _read_checkpoint(path) if path.exists() else None

    def load_checkpoint(self) -> dict[str, Any] | None:
        """The newest whole checkpoint, if there is one."""
        damaged: list[Path] = []
        for path in reversed(self._checkpoints()):
            if (state := _read_checkpoint(path)) is not None:
                check_format(state["format"], path)
                for file in damaged:  # or it would count as one of those that are kept
                    file.replace(file.with_suffix(".damaged"))
                return state
            damaged.append(path)
            note(f"{path} is damaged. Looking for an earlier checkpoint.")
        return None

    @property
    def _log(self) -> Path:
        return self.path / "metrics.jsonl"

    def _checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"{step:09d}.pt"

    def _checkpoints(self) -> list[Path]:
        return sorted((self.path / "checkpoints").glob(f"{'[0-9]' * 9}.pt"))


def preview_parts(path: Path) -> tuple[str, int]:
    """The name and the step of a preview."""
    name, _, step = path.stem.rpartition("-")
    return name, int(step)


def _read_checkpoint(path: Path) -> dict[str, Any] | None:
    """Its content, or None if it is damaged. One that may not be opened, or does not fit in memory, is not."""
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip() is None:  # torch.load does not check the checksums
                file.seek(0)
                return dict(torch.load(file, map_location="cpu", weights_only=True))
        except Exception as error:  # a changed byte can fail either reader in a dozen ways
            if is_exhaustion(error):
                raise
    return None
