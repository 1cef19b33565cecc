"""Trains a plan: first its stages, then its system, from wherever each has got to."""

import os
from collections.abc import Mapping
from pathlib import Path

import torch

from zoo.core.distributed import by_leader, joined, rank
from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.loggers.base import Logger
from zoo.training.learner import Learner
from zoo.training.plan import Plan
from zoo.training.preflight import check_trainable
from zoo.training.recorder import DivergedError, Recorder
from zoo.training.run import Run
from zoo.training.stepping import Loop
from zoo.training.tracking import Tracker
from zoo.training.weights import open_system

__all__ = ["DivergedError", "train"]


def train(plan: Plan, out: Path, stages: Path, *, group: str | None = None) -> Run:
    """Trains a plan's stages and then its system, or resumes them. Under `torchrun`, all processes do it together.

    Args:
        plan: What to train.
        out: The run folder.
        stages: The folder that keeps finished stages, by identity, for any run that needs them.
        group: The name of the study that it is part of, for the loggers. A study deals with edited code itself.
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
    recorder = Recorder(plan, Tracker(run, loggers, title, group), refuses_edits=group is None)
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
        else:
            learner = Learner(system.to(device), plan.spec.train, plan.parts.rate)
            if checkpoint := recorder.checkpoint():
                learner.load_state_dict(checkpoint)
            for each in learner.copies:
                each.trained_on = plan.fingerprints["data"]
                each.trained_before = sorted(plan.seen.splits.keys() - {each.trained_on})
                each.attach(plan.split)
            loop = Loop(plan, recorder, learner, checkpoint)
            del checkpoint  # as large as the learner
            loop.go()
        if outer is None:  # that of a stage is told when its weights are opened
            recorder.tell_of_collapse()
    return run


@by_leader
def _first_state(plan: Plan, trained: Mapping[str, Run]) -> Mapping[str, object]:
    """The system before its first step, with its stages and what it takes from the data."""
    for name, run in trained.items():
        if run.collapse and run.collapse.kept is None:
            advice = f"Lower its learning rate, or delete that folder and lower stages.{name}.train.checkpoint_every."
            raise ZooError(f'The stage "{name}" in {run.path} collapsed before its first checkpoint. {advice}')
    for name, stage in plan.stages.items():
        source = open_system(str(trained[name].path)) if name in trained else stage.parts.system
        plan.parts.system.get_submodule(name).load_state_dict(source.state_dict())
    plan.begin()
    state: Mapping[str, object] = plan.parts.system.state_dict()
    return state
