"""All that training reads from its run folder and writes to it."""

import errno
import platform
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from zoo.core.distributed import by_leader, processes, rank
from zoo.core.errors import ZooError
from zoo.core.runtime.devices import choose_precision
from zoo.core.runtime.files import write_text
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import sources
from zoo.core.specs.stored import read_header
from zoo.core.specs.views import portable
from zoo.reports.previews import save_preview
from zoo.systems.base import System
from zoo.training.batches import moved
from zoo.training.learner import Learner
from zoo.training.plan import Plan
from zoo.training.resuming import check_fits, is_recorded
from zoo.training.run import AFTER_FULL_DISK, Run
from zoo.training.tracking import Tracker
from zoo.training.weights import save_weights

PREVIEW_EXAMPLES = 16
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DivergedError(ZooError):
    """A loss or a gradient stopped being finite."""


class Recorder:
    """A run folder and its loggers. Only the leading process touches them, so no other needs to see the folder.

    Attributes:
        stages: The runs that trained its stages, when it starts afresh.
    """

    def __init__(self, plan: Plan, tracker: Tracker) -> None:
        self.plan, self.run, self.tracker = plan, tracker.run, tracker
        self.stages: dict[str, Run] = {}

    @by_leader
    def has_progress(self) -> bool:
        """Whether there is a run to resume. A folder that holds anything else is refused."""
        check_fits(self.plan, self.run)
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
        if self.run.status != "finished" or not is_recorded(self.plan, self.run):
            return False
        try:
            read_header(self.run.weights)
        except ZooError:
            note(f"{self.run.weights} is missing or damaged. Writing it again from the checkpoint.")
            return False
        return True

    @by_leader
    def revisit(self) -> None:
        """For a finished run: its data may have moved, and a logger may be new or behind."""
        self._write_spec()
        complete, tracker = self.run.record.get("loggers", []), self.tracker
        tracker.working = {name: logger for name, logger in tracker.working.items() if name not in complete}
        if tracker.working:
            tracker.open()
            tracker.send()
            self._end("finished", complete)

    @by_leader
    def checkpoint(self) -> dict[str, Any]:
        return self.run.load_checkpoint()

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
        by_leader(self._end)("finished", [])

    @by_leader
    def log(self, row: Mapping[str, Any]) -> None:
        self.run.log(row)
        self.tracker.add_row(row)

    @by_leader
    def save(self, learner: Learner) -> None:
        self.run.save_checkpoint(learner.state_dict())
        self.run.update(step=learner.step)
        save_weights(learner.result, self.run.weights)

    @by_leader
    def preview(self, system: System, step: int) -> None:
        split, examples = self.plan.split, {}
        if split is not None:
            examples = split.batch(np.linspace(0, len(split) - 1, PREVIEW_EXAMPLES, dtype=np.int64))
        for name, preview in system.preview(moved(examples, system.device)).items():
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
            step=learner.step,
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
        run.rewind(learner.step, rescoring=rescoring)
        if learner.step:  # a stop may have come between the checkpoint and this
            save_weights(learner.result, run.weights)
        self.tracker.open()

    def _end(self, status: str, complete: list[str]) -> None:
        self.tracker.close(finished=status == "finished")
        self.run.update(status=status, loggers=sorted({*complete, *self.tracker.working}))

    def _write_spec(self) -> None:
        write_text(self.run.spec_file, self.plan.spec.model_dump_json(indent=2) + "\n")
