"""A study from its file to its table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.core.specs.provenance import upgraded_sources
from zoo.studies.file import StudyLike
from zoo.studies.folder import StudyFolder
from zoo.studies.preflight import Preflight, prepare
from zoo.studies.reporting import publish
from zoo.studies.results import Results
from zoo.studies.running import parse_shard, run_trial, share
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
    design = lay_out(source, overrides, data)
    return prepare(design, StudyFolder(out or Path("runs", f"study-{design.name}")), refresh=refresh, dry=dry)


def conduct(ready: Preflight, *, jobs: int = 1, shard: str | None = None, refresh: bool = False) -> Results:
    """Trains what is due of a study, or of one shard of it, and writes its tables and report."""
    folder, manifest, trials = ready.folder, ready.manifest, share(ready, shard)
    devices = devices_for(ready, jobs) if jobs > 1 else []
    folder.write(manifest)
    _follow_upgrade(ready)
    if trials:
        publish(folder, manifest)  # so that an earlier table does not pass for this study's if it is killed
    if devices:
        run_in_workers(ready, trials, refresh, devices)
    else:
        for number, trial in enumerate(trials, start=1):
            note(f"Run {number} of {len(trials)}")
            run_trial(folder, trial, ready.specs[trial.folder], manifest.name, refresh)
    return publish(folder, manifest)


def _follow_upgrade(ready: Preflight) -> None:
    """Runs that another release ended keep their results. From here on, an edit to their code shows."""
    for name, resolved in ready.specs.items():
        run = Run(ready.folder.runs / name)
        if name not in ready.due and (now := upgraded_sources(resolved.spec, run.record)) != run.record["sources"]:
            run.update(sources=now)


def check_launch(jobs: int, shard: str | None) -> None:
    """Refuses a wrong way to start, ahead of the slow checks."""
    parse_shard(shard)
    if jobs < 1:
        raise ZooError(f"--jobs {jobs}: give 1 or more.")
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise ZooError("A study gives each run one device. Start it without torchrun, with --jobs or --shard.")
