"""All that training reads from its run folder and writes to it."""

import errno
import platform
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from zoo.core.distributed import by_leader, processes, rank
from zoo.core.errors import ZooError
from zoo.core.runtime.devices import choose_precision
from zoo.core.runtime.files import write_text
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import sources, upgraded_sources
from zoo.core.specs.stored import read_header
from zoo.core.specs.views import portable
from zoo.datasets.base import Batch
from zoo.reports.previews import save_preview
from zoo.systems.base import System
from zoo.systems.collapse import Health
from zoo.training.batches import moved
from zoo.training.learner import Learner
from zoo.training.lineage import SEEN_FILE
from zoo.training.plan import Plan
from zoo.training.resuming import check_fits, check_unedited, edited_plugins
from zoo.training.run import AFTER_FULL_DISK, Collapse, Run
from zoo.training.tracking import Tracker
from zoo.training.weights import save_weights, stored_state

PREVIEW_EXAMPLES = 16
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DivergedError(ZooError):
    """A loss or a gradient stopped being finite."""


class Recorder:
    """A run folder and its loggers. Only the leading process touches them, so no other needs to see the folder.

    Args:
        refuses_edits: Whether to refuse a run that another version of a plugin trained.

    Attributes:
        stages: The runs that trained its stages, when it starts afresh.
    """

    def __init__(self, plan: Plan, tracker: Tracker, *, refuses_edits: bool) -> None:
        self.plan, self.run, self.tracker = plan, tracker.run, tracker
        self.stages: dict[str, Run] = {}
        self._refuses_edits, self._is_recorded = refuses_edits, False

    @by_leader
    def has_progress(self) -> bool:
        """Whether there is a run to resume. A folder that holds anything else is refused."""
        self._is_recorded = check_fits(self.plan, self.run)
        if self._refuses_edits and self.run.has_progress:
            check_unedited(self.run)
        return self.run.has_progress

    @contextmanager
    def locked(self, *, wait: bool) -> Iterator[None]:
        try:
            with ExitStack() as held:
                by_leader(held.enter_context)(self.run.locked(wait=wait))
                self.has_progress()  # checked again, now that no one else can write
                yield
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise ZooError(f"{self.run.path} could not be written. {AFTER_FULL_DISK} ({error})") from error

    @by_leader
    def is_finished(self) -> bool:
        """Whether there is nothing left to train, score or repair."""
        if not self.run.is_complete or not self._is_recorded:
            return False
        if edited := edited_plugins(self.run, "scored"):
            note(f"The code of {', '.join(edited)} has changed. Scoring again.")
            return False
        try:
            read_header(self.run.weights)
        except ZooError:
            note(f"{self.run.weights} is missing or damaged. Looking for a checkpoint to write it from.")
            return False
        return True

    @by_leader
    def revisit(self) -> None:
        """For a finished run: its data may have moved, and a logger may be new or behind."""
        self._write_spec()
        if (known := upgraded_sources(self.plan.spec, self.run.record)) != self.run.record.get("sources"):
            self.run.update(sources=known)
        complete, tracker = self.run.record.get("loggers", []), self.tracker
        tracker.working = {name: logger for name, logger in tracker.working.items() if name not in complete}
        if tracker.working:
            tracker.open()
            tracker.send()
            self._end(self._outcome(), complete)

    @by_leader
    def checkpoint(self) -> dict[str, Any]:
        """The state to go on from, which is empty for a new run. With no step left to take, the weights will do."""
        run = self.run
        if not run.has_progress:
            return {}
        if state := run.load_checkpoint():
            return state
        if not run.weights.exists():
            advice = f"Put {run.weights.name} back, choose another --out, or delete the folder to train it again."
            raise ZooError(f"{run.path} holds the log of a run whose weights and checkpoints are gone. {advice}")
        if run.record["step"] < self.plan.spec.train.steps:
            advice = f"To go on from its weights, train into another folder with --init {run.path}"
            raise ZooError(f"{run.path} has no whole checkpoint to resume from. {advice}")
        weights = stored_state(run.weights)
        health = Health(collapsed_at=run.collapse.step, kept=run.collapse.kept) if run.collapse else Health()
        state = {"step": run.record["step"], "system": weights, "average": weights, "optimizers": {}}
        return state | {"health": asdict(health)}

    @by_leader
    def weights_of(self, step: int) -> dict[str, Any]:
        """The result at the last healthy step. If that checkpoint has gone, the weights file still holds it."""
        state = self.run.checkpoint_at(step)
        return dict(state["average"] or state["system"]) if state else stored_state(self.run.weights)

    @by_leader
    def tell_of_collapse(self) -> None:
        if collapse := self.run.collapse:
            note(f"Warning: in {self.run.path}, {collapse.caveat}.")

    @contextmanager
    def recording(self, learner: Learner, *, rescoring: bool) -> Iterator[None]:
        """Takes the folder back to the learner's step, and records how the training that follows ends."""
        try:
            self._begin(learner, processes(), rescoring)
            yield
        except BaseException as error:
            stopped = "failed" if isinstance(error, Exception) else "interrupted"
            if rank() == 0:  # the others may be gone, and the disk full
                with suppress(OSError):
                    self._end("diverged" if isinstance(error, DivergedError) else stopped, [])
            raise
        by_leader(lambda: self._end(self._outcome(), []))()

    @by_leader
    def log(self, row: Mapping[str, Any]) -> None:
        self.run.log(row)
        self.tracker.add_row(row)

    @by_leader
    def save(self, state: dict[str, Any], spare: int | None) -> None:
        self.run.save_checkpoint(state, spare)

    @by_leader
    def hand_over(self, learner: Learner, collapse: Collapse | None) -> None:
        """Writes the weights that users get, and only then the record that vouches for them."""
        save_weights(learner.result, self.run.weights)
        self.run.update(step=learner.step, collapse=collapse._asdict() if collapse else None)

    def examples(self, count: int, device: torch.device) -> Batch:
        """The same few each time, from all over the training data."""
        if (split := self.plan.split) is None:
            return {}
        return moved(split.batch(np.linspace(0, len(split) - 1, count, dtype=np.int64)), device)

    @by_leader
    def preview(self, system: System, step: int) -> None:
        for name, preview in system.preview(self.examples(PREVIEW_EXAMPLES, system.device)).items():
            self.tracker.add_preview(save_preview(preview, self.run.samples, f"{name}-{step:07d}"))

    @by_leader
    def end_step(self) -> None:
        self.tracker.send()

    @by_leader
    def _begin(self, learner: Learner, process_count: int, rescoring: bool) -> None:
        plan, run, device = self.plan, self.run, learner.system.device
        same = run.has_progress or run.record.get("identity") == plan.identity
        earlier = [run] if run.has_progress else self.stages.values()
        libraries = {name: version(name) for name in ("speczoo", "torch", "numpy", "pillow")}
        run.update(
            status="running",
            step=min(learner.step, run.record.get("step", 0)),  # until its weights are written
            id=run.record["id"] if same and "id" in run.record else secrets.token_hex(6),
            identity=plan.identity,
            fingerprints=plan.fingerprints,
            sources=sources(plan.spec, [each.record for each in earlier]),
            init=plan.spec.train.init,
            device=str(device),
            precision=choose_precision(plan.spec.train.precision, device),
            threads=torch.get_num_threads(),
            processes=process_count,
            versions={"python": platform.python_version(), **libraries},
            spec=portable(plan.spec),  # spec.json is the user's to edit, so a resume is checked against this
        )
        self._write_spec()
        plan.seen.write(run.path / SEEN_FILE)
        run.rewind(learner.step, rescoring=rescoring)
        self.tracker.open()

    def _outcome(self) -> str:
        return "collapsed" if self.run.collapse else "finished"

    def _end(self, status: str, complete: list[str]) -> None:
        self.tracker.close(finished=status == self._outcome())
        self.run.update(status=status, loggers=sorted({*complete, *self.tracker.working}))

    def _write_spec(self) -> None:
        write_text(self.run.spec_file, self.plan.spec.model_dump_json(indent=2) + "\n")
