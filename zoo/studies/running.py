"""Trains a study's runs, one after another."""

import re
import time
import traceback
from pathlib import Path

from filelock import FileLock

from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import changed_sources, sources
from zoo.core.specs.resolving import Resolved
from zoo.core.specs.spec import Spec
from zoo.studies.folder import StudyFolder
from zoo.studies.manifest import Trial
from zoo.studies.outcomes import collapse_of
from zoo.studies.preflight import Preflight
from zoo.studies.reporting import write_run_report
from zoo.studies.reusing import donor_for, take_over, why_afresh
from zoo.training import loop
from zoo.training.pinning import make_pinned_plan
from zoo.training.plan import Plan
from zoo.training.run import Run


def share(preflight: Preflight, shard: str | None) -> list[Trial]:
    """The due runs of shard "I/N". Runs are dealt out whether due or not, so that every job deals them alike."""
    index, count = parse_shard(shard)
    mine = list(preflight.specs)[index::count]
    return [preflight.due[name] for name in mine if name in preflight.due]


def parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", "0/1" if shard is None else shard)
    if not found or int(found[1]) >= int(found[2]):
        raise ZooError(f"--shard {shard}: write I/N with I from 0 to N − 1, such as 0/4.")
    return int(found[1]), int(found[2])


def run_trial(folder: StudyFolder, trial: Trial, resolved: Resolved, group: str, refresh: bool) -> None:
    """Trains, resumes or scores one run. A failure goes into its record, and stops nothing else."""
    with folder.locked(trial.identity):
        outcome = folder.outcome(trial)
        run = outcome.run
        if not outcome.is_due(refresh):  # another job got there first
            return
        try:
            plan = make_pinned_plan(resolved, run, trial.data, with_metrics=False)
            if plan.identity != trial.identity:
                raise ZooError("Its data or weights changed after the study started. Start the study again.")
            if refresh:
                _retire_stale(plan, run, folder.stages)
            if not run.path.exists():
                if donor := donor_for(folder, plan):
                    take_over(donor, plan, run)
                elif reason := why_afresh(folder, plan):
                    note(reason)
            if refresh and run.is_complete and changed_sources(run.record):
                run.update(status="interrupted")  # only its metrics' code changed: this has it scored again
            loop.train(plan, run.path, folder.stages, group=group)
        except Exception as error:
            expected = isinstance(error, ZooError)
            note(f"{trial.folder} failed: {error if expected else traceback.format_exc()}")
            status = "diverged" if isinstance(error, loop.DivergedError) else "failed"
            record_failure(run, resolved.spec, status, str(error) if expected else repr(error))
        enter_stages(folder, trial)
        write_run_report(run)


def enter_stages(folder: StudyFolder, trial: Trial) -> None:
    """Puts the collapse of a stage in the record of the run that is built on it, which outlives the stage's folder."""
    run = Run(folder.runs / trial.folder)
    for name in trial.stages:
        if (collapse := collapse_of(Run(folder.stages / name))) and "stage_collapse" not in run.record:
            run.update(stage_collapse=f'in the stage "{name.rpartition("-")[0]}", {collapse}')


def record_failure(run: Run, spec: Spec, status: str, error: str) -> None:
    """Also makes the record of a run that never began, as when its stage diverged."""
    run.update(**{"step": 0, "sources": sources(spec)} | run.record | {"status": status, "error": error})


def _retire_stale(plan: Plan, run: Run, stages: Path) -> None:
    """Moves a run and its stages into `stale/` where changed code trained them. Nothing is deleted."""
    for name, stage in plan.stages.items():
        folder = stages / f"{name}-{stage.identity}"
        if folder.exists():
            with FileLock(stages / ".locks" / folder.name):
                _retire_stale(stage, Run(folder), stages)
    if changed_sources(run.record, ["trained"]):
        target = run.path.parent / "stale" / f"{run.path.name}-{time.time_ns()}"
        target.parent.mkdir(exist_ok=True)
        run.path.rename(target)
        note(f"Moved the stale run to {target}")
