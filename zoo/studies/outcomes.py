"""What became of a trial."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.specs.document import ABSENT, differences
from zoo.core.specs.provenance import changed_sources
from zoo.studies.manifest import Trial
from zoo.systems.collapse import WARM_UP
from zoo.training.run import Run

State = Literal["finished", "collapsed", "diverged", "failed", "extended", "unfinished"]

FORMER_WARNING = "The generator has collapsed"
FORMER_LEAST_VARIETY = 0.1


@dataclass(frozen=True)
class Outcome:
    """Where a trial stands. Only a "finished" one counts in the table."""

    trial: Trial
    run: Run

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.run.record

    @cached_property
    def state(self) -> State:
        record, trial, status = self.record, self.trial, self.record.get("status")
        if self.is_extended:
            return "extended"
        if status in ("diverged", "failed"):
            return "diverged" if status == "diverged" else "failed"
        if not self.run.is_complete or trial.steps not in (None, record["step"]):
            return "unfinished"
        if json_fingerprint(record["spec"]["metrics"]) != trial.metrics or self._sampled_otherwise:
            return "unfinished"
        return "collapsed" if collapse_of(self.run) or record.get("stage_collapse") else "finished"

    @property
    def _sampled_otherwise(self) -> bool:
        """Whether `zoo train` has scored its run with another sampler or guidance. An upgrade may add settings."""
        found = differences(self.record["spec"]["system"], self.trial.sampling)
        return any(ABSENT not in (theirs, mine) for _, theirs, mine in found)

    @property
    def is_extended(self) -> bool:
        """Whether `zoo train` has taken its run past the study's length."""
        if self.trial.steps is None:
            return bool(self.record.get("identity", self.trial.identity) != self.trial.identity)
        return self.run.last_step > self.trial.steps

    @property
    def trouble(self) -> str | None:
        """Why it does not count, if it has ended."""
        if self.state == "extended":
            return f"it was trained on to step {self.run.last_step:,}, outside the study"
        if self.state == "collapsed":
            return collapse_of(self.run) or self.record["stage_collapse"]
        if self.state in ("diverged", "failed"):
            return " ".join(self.record.get("error", self.state).split()).split(". ")[0]
        return None

    @cached_property
    def stale(self) -> list[str]:
        """The components whose code has changed since."""
        return changed_sources(self.record)

    @property
    def data(self) -> set[str]:
        """The fingerprint of its training data or, if it has none of its own, those of its stages'."""
        return _data_in(self.record["fingerprints"])

    def is_due(self, refresh: bool) -> bool:
        """Whether there is work to do. A run that diverged or collapsed would only do so again."""
        return self.state in ("failed", "unfinished") or (refresh and bool(self.stale))


def collapse_of(run: Run) -> str | None:
    """When its generator collapsed, in words, if it did and has not recovered."""
    step = run.collapse.step if run.collapse else _former_collapse(run.metrics)
    return f"its generator collapsed by step {step:,}" if step else None


def _former_collapse(rows: list[dict[str, Any]]) -> int | None:
    """Release 0.1 only logged a warning: of an untrained generator too, and with nothing on a recovery."""
    warned = [row["step"] for row in rows if row.get("warning", "").startswith(FORMER_WARNING)]
    varied = {row["step"]: row["variety"] >= FORMER_LEAST_VARIETY for row in rows if "variety" in row}
    is_untrained = bool(varied) and not any(varied.values()) and max(varied) < WARM_UP
    if not warned or is_untrained or any(is_sound for step, is_sound in varied.items() if step > warned[-1]):
        return None
    return int(warned[-1])


def _data_in(fingerprints: dict[str, Any]) -> set[str]:
    if fingerprints.get("data"):
        return {fingerprints["data"]}
    return {each for stage in fingerprints.get("stages", {}).values() for each in _data_in(stage)}
