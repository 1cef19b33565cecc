"""Whether a run folder holds the run that a plan describes."""

from typing import Any

from zoo.core.errors import ZooError, brief, dotted
from zoo.core.specs.document import ABSENT, differences
from zoo.core.specs.resolving import resolve_stored
from zoo.core.specs.spec import Spec
from zoo.core.specs.views import essential, portable
from zoo.training.plan import Plan
from zoo.training.run import Run


def is_recorded(plan: Plan, run: Run) -> bool:
    """Whether a run that fits also has the same length, intervals and metrics."""
    return portable(_trained_spec(run)) | {"metrics": run.record["spec"]["metrics"]} == portable(plan.spec)


def check_fits(plan: Plan, run: Run) -> None:
    """Refuses a folder that holds anything but this run, at this length or less."""
    if run.is_foreign:
        raise ZooError(f"{run.path} holds other files and is not a run. Choose another --out.")
    if not run.has_progress:
        return
    before = essential(_trained_spec(run))
    changes = [
        f"{dotted(place)}: {_shown(old)} → {_shown(new)}"
        for place, old, new in differences(before, essential(plan.spec))
        if place != ("train", "steps")
    ]
    for place, _, _ in differences(run.record["fingerprints"], plan.fingerprints):
        changes.append(f"{dotted(place)}: the content differs")
    if changes:
        listed = "\n  ".join(changes)
        raise ZooError(f"{run.path} holds a different run:\n  {listed}\nChoose another --out, or undo that.")
    if run.last_step > plan.spec.train.steps:
        advice = f"Set train.steps to {run.last_step} or more, or choose another --out."
        raise ZooError(f"The run in {run.path} is already past step {plan.spec.train.steps}. {advice}")


def _trained_spec(run: Run) -> Spec:
    """Resolved afresh, so that a parameter added since then, with its default, is no difference."""
    return resolve_stored(run.record["spec"] | {"metrics": {}}, str(run.path)).spec


def _shown(value: Any) -> str:
    return "(absent)" if value is ABSENT else brief(value)
