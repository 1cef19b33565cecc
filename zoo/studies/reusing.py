"""Finds the stored runs that a trial can be, or go on from."""

import json
import re
import shutil
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.runtime.files import atomic
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.specs.document import differences
from zoo.core.specs.provenance import changed_sources
from zoo.core.specs.resolving import resolve_stored
from zoo.core.specs.spec import Spec
from zoo.core.specs.views import essential, portable
from zoo.studies.folder import StudyFolder
from zoo.training.plan import Plan
from zoo.training.run import Run

IDENTITY_LENGTH = 12


def key_of(plan: Plan, *, with_metrics: bool) -> str:
    """What the name of a run folder ends in: its identity, and a hash of how it is sampled, or scored as well."""
    stored = portable(plan.spec)
    watching = [stored["system"], stored["metrics"]] if with_metrics else stored["system"]
    return plan.identity[:IDENTITY_LENGTH] + json_fingerprint(watching)[:4]


def folder_for(folder: StudyFolder, variant: str, plan: Plan, key: str, taken: Container[str]) -> str:
    """The name of the stored run that is this one, whatever it was called then, or else a new name."""
    steps, system = plan.spec.train.steps, portable(plan.spec)["system"]
    for path in sorted(folder.runs.glob(f"*-{key}")):
        if path.name not in taken and Run(path).last_step <= steps:
            return path.name
    # Its name has another identity if `zoo train` took it to this length, or if an upgrade added a parameter.
    for run, spec in _same_course(folder, plan):
        is_free = run.path.name not in taken and f"-{key[:IDENTITY_LENGTH]}" not in run.path.name
        if is_free and spec.train.steps == steps and portable(spec)["system"] == system:
            return run.path.name
    slug = re.sub(r"[^\w.=]+", "-", variant).strip("-.").encode()[:80].decode(errors="ignore") or "variant"
    names = (f"{slug}{f'-{number}' if number > 1 else ''}-seed{plan.spec.seed}-{key}" for number in count(1))
    return next(name for name in names if not (folder.runs / name).exists())


def donor_for(folder: StudyFolder, plan: Plan) -> Run | None:
    """The stored run that has taken the most of a plan's steps. It may be shorter, or sample or score otherwise."""
    steps = plan.spec.train.steps
    usable = [
        run
        for run, _ in _same_course(folder, plan)
        if run.last_step <= steps
        and (has_checkpoint(run) or (run.last_step == steps and run.weights.exists()))
        and (run.is_complete or run.last_step < steps)
        and not changed_sources(run.record, ["trained"])
    ]
    return max(usable, key=lambda run: run.last_step, default=None)


def take_over(donor: Run, plan: Plan, run: Run) -> None:
    """Starts a run as a copy of another, which keeps its own results. One that is in training is left alone."""
    with suppress(ZooError), donor.locked(), atomic(run.path) as draft:
        copy, record, stored = Run(draft), donor.record, portable(plan.spec)
        (draft / "checkpoints").mkdir(parents=True)
        for pattern in ("checkpoints/*.pt", donor.weights.name, "*.json"):
            for file in set(donor.path.glob(pattern)) - {donor.path / "run.json"}:
                shutil.copyfile(file, draft / file.relative_to(donor.path))
        copy.update(**{key: value for key, value in record.items() if key not in ("status", "error", "id", "loggers")})
        scores_alike = all(record["spec"][key] == stored[key] for key in ("system", "metrics"))
        for row in donor.metrics:
            if scores_alike or "metric" not in row:
                copy.log(row)


def why_afresh(folder: StudyFolder, plan: Plan) -> str | None:
    """For a plan with no donor: why a shorter run that is like it cannot be extended, if there is one."""
    for run, spec in stored_runs(folder, plan.spec.seed):
        places = {place[:2] for place, _, _ in differences(course(spec), course(plan.spec))}
        if spec.train.steps < plan.spec.train.steps and run.record["fingerprints"] == plan.fingerprints:
            if places == {("train", "rate")}:
                return f"{run.path.name} is not extended, since its rate schedule was made for its own length."
            if not places and not has_checkpoint(run):
                return f"{run.path.name} is not extended, since its checkpoints are gone."
    return None


def has_checkpoint(run: Run) -> bool:
    return any(run.path.glob("checkpoints/*.pt"))


def stored_runs(folder: StudyFolder, seed: int) -> Iterator[tuple[Run, Spec]]:
    """The runs of a seed that have begun, each with its spec as it resolves today."""
    for path in sorted(folder.runs.glob(f"*-seed{seed}-*")):
        with suppress(ZooError):  # it may be of a variant that has gone, with its plugin
            if stored := Run(path).record.get("spec"):
                yield Run(path), _resolved(json.dumps(stored | {"metrics": {}}))


def course(spec: Spec) -> dict[str, Any]:
    """All that decides each step, and so not how many there are. A rate that follows the length is part of it."""
    values = essential(spec)
    del values["train"]["steps"]
    return values


def _same_course(folder: StudyFolder, plan: Plan) -> Iterator[tuple[Run, Spec]]:
    wanted = course(plan.spec)
    for run, spec in stored_runs(folder, plan.spec.seed):
        if run.record["fingerprints"] == plan.fingerprints and course(spec) == wanted:
            yield run, spec


@cache
def _resolved(stored: str) -> Spec:
    return resolve_stored(json.loads(stored), "a stored run").spec
