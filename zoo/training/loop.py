"""The training loop."""

import os
import time
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from zoo.core.distributed import by_leader, joined, processes, rank, summed
from zoo.core.errors import ZooError
from zoo.core.runtime.devices import choose_precision
from zoo.core.runtime.memory import is_exhaustion
from zoo.core.runtime.progress import note, progress
from zoo.loggers.base import Logger
from zoo.metrics.base import NotMeasurableError, Subject
from zoo.systems.collapse import collapse_warnings
from zoo.training.batches import batches
from zoo.training.learner import Learner, Part
from zoo.training.plan import Plan
from zoo.training.preflight import check_trainable
from zoo.training.recorder import DivergedError, Recorder
from zoo.training.run import Run
from zoo.training.stopping import Stop
from zoo.training.tracking import Tracker
from zoo.training.weights import open_system

__all__ = ["DivergedError", "train"]


def train(plan: Plan, out: Path, stages: Path, *, group: str | None = None) -> Run:
    """Trains a plan's stages and then its system, or resumes them. Under `torchrun`, all processes do it together.

    Args:
        plan: What to train.
        out: The run folder.
        stages: The folder that keeps finished stages, by identity, for any run that needs them.
        group: The name of the study that it is part of, for the loggers.
    """
    if plan.ready:
        raise ZooError("This spec has nothing to train: its system comes with its weights. Use it as a stage.")
    with joined():
        return _train(plan, Run(out), stages, group, None, {})


def _train(
    plan: Plan, run: Run, stages: Path, group: str | None, outer: torch.device | None, loggers: Mapping[str, Logger]
) -> Run:
    """For a stage, `outer` and `loggers` are the device and the loggers of the run that needs it."""
    system, device, loggers = plan.parts.system, plan.device(outer), plan.parts.loggers or loggers
    title = Path(os.path.relpath(run.path, stages.parent)).as_posix()
    recorder = Recorder(plan, Tracker(run, loggers, title, group))
    resuming = recorder.has_progress()
    if outer is None:
        check_trainable(plan, device, with_stages=not resuming)
    if not resuming:
        recorder.stages = {
            name: _train(stage, Run(stages / f"{name}-{stage.identity}"), stages, group, device, loggers)
            for name, stage in plan.stages.items()
            if not stage.ready
        }
        first = _first_state(plan, recorder.stages)
        if rank():
            system.load_state_dict(first)
    with recorder.locked(wait=outer is not None):  # runs that share a stage wait for whichever began it
        if recorder.is_finished():
            recorder.revisit()
            note(f"Reusing {run.path}" if outer else f"{run.path} is already finished. Raise train.steps to extend it.")
            return run
        learner = Learner(system.to(device), plan.spec.train, plan.parts.rate)
        if recorder.has_progress():
            learner.load_state_dict(recorder.checkpoint())
        for each in {learner.system, learner.result}:
            each.trained_on = plan.fingerprints["data"]
            each.attach(plan.split)
        _Loop(plan, recorder, learner).go()
    return run


@by_leader
def _first_state(plan: Plan, trained: Mapping[str, Run]) -> Mapping[str, object]:
    """The system before its first step, with its stages and what it takes from the data."""
    for name, stage in plan.stages.items():
        source = open_system(str(trained[name].path)) if name in trained else stage.parts.system
        plan.parts.system.get_submodule(name).load_state_dict(source.state_dict())
    plan.begin()
    state: Mapping[str, object] = plan.parts.system.state_dict()
    return state


class _Loop:
    def __init__(self, plan: Plan, recorder: Recorder, learner: Learner) -> None:
        self.plan, self.recorder, self.learner, self.train = plan, recorder, learner, plan.spec.train
        self.unlogged: list[dict[str, Tensor]] = []
        self.warned: set[str] = set()
        self.logged = self.saved = learner.step
        self.since, self.stop = time.monotonic(), Stop()

    def go(self) -> None:
        plan, learner, train, recorder, stop = self.plan, self.learner, self.train, self.recorder, self.stop
        self.announce()
        with (
            recorder.recording(learner, rescoring=self.due(train.evaluate_every)),
            stop.deferred(),
            closing(batches(plan.split, plan.spec.seed, train, learner.step + 1, learner.system.device)) as steps,
            progress("training", train.steps, learner.step) as advance,
        ):
            if learner.step:  # a stop may have come between the checkpoint and this
                self.observe()
            for parts in steps:
                self.take_step(parts)
                stopping = stop.is_requested()
                saving = stopping or self.due(train.checkpoint_every) or self.due(train.evaluate_every)
                logging = saving or self.due(train.preview_every) or self.due(train.log_every)
                advance(detail=self.log() if logging else None)
                if saving:
                    self.save()
                if stopping:
                    note(f"Saved step {learner.step}. The same command resumes.")
                    stop.obey()
                if logging:
                    self.observe()

    def announce(self) -> None:
        path, step, device = self.recorder.run.path, self.learner.step, self.learner.system.device
        facts = [
            f"{self.train.steps:,} steps",
            "" if self.plan.split is None else f"{len(self.plan.split):,} examples",
            f"{processes()} processes on {device.type}" if processes() > 1 else str(device),
            choose_precision(self.train.precision, device),
        ]
        note(f"{f'Resuming {path} from step {step}' if step else f'Training {path}'}: {', '.join(filter(None, facts))}")

    def due(self, every: int | None) -> bool:
        step = self.learner.step
        return step == self.train.steps or (every is not None and step % every == 0)

    def take_step(self, parts: list[Part]) -> None:
        try:
            self.unlogged.append(self.learner.take_step(parts))
        except (RuntimeError, ValueError, IndexError) as error:
            if is_exhaustion(error):
                advice = "Raise train.accumulate, or lower train.batch_size."
                raise ZooError(f"Step {self.learner.step} ran out of memory. {advice} ({error})") from error
            if self.unlogged:  # an operation may have refused values that had stopped being finite
                self.check_finite(self.table())
            raise

    def table(self) -> Tensor:
        """The values of the steps since the last row, (steps, values)."""
        return torch.stack([torch.stack(list(row.values())) for row in self.unlogged])

    def check_finite(self, table: Tensor) -> None:
        for step, values in enumerate(table.isfinite().tolist(), start=self.logged + 1):
            if culprits := [name for name, finite in zip(self.unlogged[0], values, strict=True) if not finite]:
                raise self.diverged(f"{', '.join(culprits)} stopped being finite at step {step}")

    def log(self) -> str:
        """Writes the means since the last row, and returns a summary. Only here does the host wait."""
        step, table = self.learner.step, summed(self.table() / processes()).cpu()
        self.check_finite(table)
        means = dict(zip(self.unlogged[0], table.mean(0).tolist(), strict=True))
        rate = {"rate/multiplier": self.learner.rate(step)} if self.learner.rate else {}
        seconds = round((time.monotonic() - self.since) / len(table), 5)
        self.recorder.log({"step": step, **means, **rate, "seconds/step": seconds})
        self.unlogged, self.logged = [], step
        warnings = collapse_warnings(means) if "variety" in means else {}
        for name in sorted(warnings.keys() - self.warned):
            self.warn(warnings[name])
        self.warned = set(warnings)
        return "  ".join(f"{name} {value:.4g}" for name, value in means.items() if "/" not in name)

    def save(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.learner.system.parameters()):
            raise self.diverged(f"the weights stopped being finite at step {self.learner.step}")
        self.recorder.save(self.learner)
        self.saved = self.learner.step

    def observe(self) -> None:
        """Previews and scores, where due. They follow the checkpoint, so that their failure loses nothing."""
        step = self.learner.step
        with self.stop.at_once() if self.saved == step else nullcontext():
            if self.due(self.train.preview_every):
                self.recorder.preview(self.learner.result, step)
            if self.due(self.train.evaluate_every):
                self.evaluate()
        self.recorder.end_step()
        self.since = time.monotonic()

    def evaluate(self) -> None:
        step, subject = self.learner.step, Subject(self.learner.result, self.plan.parts.data, self.plan.spec.seed)
        for name, metric in self.plan.parts.metrics.items():
            try:
                for score in metric(subject):
                    self.recorder.log({"step": step, "metric": name, **asdict(score)})
                    note(f"step {step}: {score}")
            except NotMeasurableError as error:
                self.warn(f'The metric "{name}" is left out: {error}')

    def warn(self, message: str) -> None:
        self.recorder.log({"step": self.learner.step, "warning": message})
        note(f"Warning at step {self.learner.step}: {message}")

    def diverged(self, cause: str) -> DivergedError:
        path = self.recorder.run.path
        kept = f" The checkpoint of step {self.saved} is kept: go on from it with --init {path} and a new --out."
        advice = "Try a lower learning rate, or set train.clip."
        return DivergedError(f"Training diverged: {cause}. {advice}{kept if self.saved else ''}")
