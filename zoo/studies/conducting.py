"""A study from its file to its table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import upgraded_sources
from zoo.studies.file import StudyLike
from zoo.studies.preflight import Preflight, prepare
from zoo.studies.reporting import publish
from zoo.studies.results import Results
from zoo.studies.running import enter_stages, parse_shard, run_trial, share
from zoo.studies.variants import lay_out
from zoo.studies.workers import devices_for, run_in_workers
from zoo.training.run import Run


def preflight(
    source: StudyLike,
    out: Path | None,
    overrides: Mapping[str, Any] | None,
    data: str | None,
    *,
    refresh: bool = False,
    dry: bool = False,
) -> Preflight:
    return prepare(lay_out(source, overrides, data), out, refresh=refresh, dry=dry)


def conduct(ready: Preflight, *, jobs: int = 1, shard: str | None = None, refresh: bool = False) -> Results:
    """Trains what is due of a study, or of one shard of it, and writes its tables and report."""
    folder, manifest, trials = ready.folder, ready.manifest, share(ready, shard)
    devices = devices_for(ready, jobs) if jobs > 1 else []
    folder.write(manifest)
    _update_records(ready)
    if trials:
        publish(folder, manifest)  # so that an earlier table does not pass for this study's if it is killed
    if devices:
        run_in_workers(ready, trials, refresh, devices)
    else:
        for number, trial in enumerate(trials, start=1):
            note(f"Run {number} of {len(trials)}")
            run_trial(folder, trial, ready.specs[trial.folder], manifest.name, refresh)
    return publish(folder, manifest)


def _update_records(ready: Preflight) -> None:
    """Runs that another release ended keep their results. From here on, an edit to their code shows."""
    folder = ready.folder
    trials = {trial.folder: trial for each in ready.manifest.variants.values() for trial in each.trials.values()}
    ended = {Run(folder.runs / name): ready.specs[name].spec for name in trials.keys() - ready.due.keys()}
    stages = {Run(folder.stages / name): spec for name, spec in ready.stages.items()}
    ended |= {run: spec for run, spec in stages.items() if run.is_complete}
    for run, spec in ended.items():
        if (now := upgraded_sources(spec, run.record)) != run.record["sources"]:
            run.update(sources=now)
    for name in trials.keys() - ready.due.keys():
        enter_stages(folder, trials[name])


def check_launch(jobs: int, shard: str | None) -> None:
    """Refuses a wrong way to start, ahead of the slow checks."""
    parse_shard(shard)
    if jobs < 1:
        raise ZooError(f"--jobs {jobs}: give 1 or more.")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise ZooError("A study gives each run one device. Start it without torchrun, with --jobs or --shard.")
