"""The training loop."""

import platform
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from zoo.core.devices import choose_precision
from zoo.core.errors import ZooError
from zoo.core.files import write_text
from zoo.core.progress import note, progress
from zoo.core.views import portable
from zoo.metrics.base import NotMeasurableError, Subject
from zoo.reports.previews import save_preview
from zoo.training.batches import batches, moved
from zoo.training.learner import Learner
from zoo.training.plan import Plan
from zoo.training.run import Run
from zoo.training.weights import open_system, save_weights

PREVIEW_EXAMPLES = 16


class DivergedError(ZooError):
    """A loss or a gradient stopped being finite."""


def train(plan: Plan, out: Path, stages: Path, outer: torch.device | None = None, *, group: str | None = None) -> Run:
    """Trains a plan's stages and then its system, or resumes them.

    Args:
        plan: What to train.
        out: The run folder.
        stages: The folder that keeps finished stages, by identity, for any run that needs them.
        outer: For a stage, the device of the run that needs it.
        group: The name of the study that it is part of, for the loggers.
    """
    if plan.ready:
        raise ZooError("This spec has nothing to train: its system comes with its weights. Use it as a stage.")
    run, device = Run(out), plan.device(outer)
    plan.check_fits(run)
    if not run.has_progress:
        for name, stage in plan.stages.items():
            trained = stage.parts.system
            if not stage.ready:
                folder = stages / f"{name}-{stage.identity}"
                trained = open_system(str(train(stage, folder, stages, device, group=group).path))
            plan.parts.system.get_submodule(name).load_state_dict(trained.state_dict())
        plan.begin()
    with run.locked(wait=outer is not None):  # runs that share a stage wait for whichever began it
        plan.check_fits(run)  # again, now that no one else can write
        spec_text = plan.spec.model_dump_json(indent=2) + "\n"
        if run.status == "finished" and run.weights.exists() and run.record["spec"] == portable(plan.spec):
            write_text(run.spec_file, spec_text)  # the data may have moved
            note(f"Reusing {out}" if outer else f"{out} is already finished. Raise train.steps to extend it.")
            return run
        learner = Learner(plan.parts.system.to(device), plan.spec.train, plan.parts.rate)
        if run.has_progress:
            learner.load_state_dict(run.load_checkpoint())
        for system in {learner.system, learner.result}:
            system.trained_on = plan.fingerprints["data"]
            system.attach(plan.split)
        run.update(status="running", step=learner.step, **_facts(plan, device))
        write_text(run.spec_file, spec_text)
        try:
            _Loop(plan, run, learner).go()
        except BaseException as error:
            stopped = "failed" if isinstance(error, Exception) else "interrupted"
            run.update(status="diverged" if isinstance(error, DivergedError) else stopped)
            raise
        run.update(status="finished")
    return run


class _Loop:
    def __init__(self, plan: Plan, run: Run, learner: Learner) -> None:
        self.plan, self.run, self.learner, self.train = plan, run, learner, plan.spec.train
        self.unlogged: list[dict[str, Tensor]] = []
        self.warned: set[str] = set()
        self.since = time.monotonic()

    def go(self) -> None:
        plan, learner, train = self.plan, self.learner, self.train
        device, record = learner.system.device, self.run.record
        examples = "" if plan.split is None else f"{len(plan.split):,} examples, "
        verb = f"Resuming {self.run.path} from step {learner.step}" if learner.step else f"Training {self.run.path}"
        note(f"{verb}: {train.steps:,} steps, {examples}{record['device']}, {record['precision']}")
        self.run.rewind_log(learner.step, rescoring=self.due(train.evaluate_every))
        if learner.step:  # a stop may have come between the checkpoint and these
            save_weights(learner.result, self.run.weights)
            self.observe()
        with (
            _deferred_signals() as caught,
            closing(batches(plan.split, plan.spec.seed, train, learner.step + 1, device)) as steps,
            progress("training", train.steps, learner.step) as advance,
        ):
            for parts in steps:
                self.unlogged.append(learner.take_step(parts))
                stopping = bool(caught)
                saving = stopping or self.due(train.checkpoint_every)
                observing = self.due(train.preview_every) or self.due(train.evaluate_every)
                advance(detail=self.log() if saving or observing or self.due(train.log_every) else None)
                if saving:
                    self.save()
                if stopping:
                    note(f"Saved step {learner.step}. The same command resumes.")
                    raise KeyboardInterrupt if caught[0] == signal.SIGINT else SystemExit(128 + caught[0])
                if observing:
                    self.observe()

    def due(self, every: int | None) -> bool:
        step = self.learner.step
        return step == self.train.steps or (every is not None and step % every == 0)

    def log(self) -> str:
        """Writes the means since the last row, and returns a summary. Only here does the host wait."""
        names, step = list(self.unlogged[0]), self.learner.step
        table = torch.stack([torch.stack(list(row.values())) for row in self.unlogged]).cpu()
        for row, values in enumerate(table.isfinite().tolist(), start=step - len(table) + 1):
            if culprits := [name for name, finite in zip(names, values, strict=True) if not finite]:
                raise self.diverged(f"{', '.join(culprits)} stopped being finite at step {row}")
        means = dict(zip(names, table.mean(0).tolist(), strict=True))
        rate = {"rate/multiplier": self.learner.rate(step)} if self.learner.rate else {}
        now = time.monotonic()
        self.run.log({"step": step, **means, **rate, "seconds/step": round((now - self.since) / len(table), 5)})
        self.unlogged, self.since = [], now
        warnings = self.learner.system.warnings(means)
        for name in warnings.keys() - self.warned:
            self.warn(warnings[name])
        self.warned = set(warnings)
        return "  ".join(f"{name} {value:.4g}" for name, value in means.items() if "/" not in name)

    def save(self) -> None:
        learner = self.learner
        if not all(parameter.isfinite().all() for parameter in learner.system.parameters()):
            raise self.diverged(f"the weights stopped being finite at step {learner.step}")
        self.run.save_checkpoint(learner.state_dict())
        self.run.update(step=learner.step)
        save_weights(learner.result, self.run.weights)
        self.since = time.monotonic()

    def observe(self) -> None:
        """Previews and scores, where due. They follow the checkpoint, so that their failure loses nothing."""
        plan, system, step = self.plan, self.learner.result, self.learner.step
        if self.due(self.train.preview_every):
            examples = {}
            if plan.split is not None:
                examples = plan.split.batch(np.linspace(0, len(plan.split) - 1, PREVIEW_EXAMPLES, dtype=np.int64))
            for name, preview in system.preview(moved(examples, system.device)).items():
                save_preview(preview, self.run.samples, f"{name}-{step:07d}")
        if self.due(self.train.evaluate_every):
            subject = Subject(system, plan.parts.data, plan.spec.seed)
            for name, metric in plan.parts.metrics.items():
                try:
                    for score in metric(subject):
                        self.run.log({"step": step, "metric": name, **asdict(score)})
                        note(f"step {step}: {score}")
                except NotMeasurableError as error:
                    self.warn(f'The metric "{name}" is left out: {error}')
        self.since = time.monotonic()

    def warn(self, message: str) -> None:
        self.run.log({"step": self.learner.step, "warning": message})
        note(f"Warning at step {self.learner.step}: {message}")

    def diverged(self, cause: str) -> DivergedError:
        saved = self.run.record["step"]
        kept = f" The checkpoint of step {saved} is kept: go on from it with --init {self.run.path} and a new --out."
        advice = "Try a lower learning rate, or set train.clip."
        return DivergedError(f"Training diverged: {cause}. {advice}{kept if saved else ''}")


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM so that the step can end and be saved. A second Ctrl-C stops at once."""
    caught: list[int] = []

    def defer(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _facts(plan: Plan, device: torch.device) -> dict[str, object]:
    libraries = {name: version(name) for name in ("speczoo", "torch", "numpy", "pillow")}
    return {
        "identity": plan.identity,
        "fingerprints": plan.fingerprints,
        "init": plan.spec.train.init,
        "device": str(device),
        "precision": choose_precision(plan.spec.train.precision, device),
        "threads": torch.get_num_threads(),
        "versions": {"python": platform.python_version(), **libraries},
        "spec": portable(plan.spec),  # spec.json is the user's to edit, so a resume is checked against this
    }
