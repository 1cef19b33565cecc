"""Whether a run folder holds the run that a plan describes."""

from zoo.core.catalogue import components
from zoo.core.errors import ZooError, dotted
from zoo.core.specs.document import differences, shown
from zoo.core.specs.provenance import changed_sources
from zoo.core.specs.resolving import resolve_stored
from zoo.core.specs.stored import check_namesakes
from zoo.core.specs.views import essential, portable
from zoo.training.plan import Plan
from zoo.training.run import Run


def check_fits(plan: Plan, run: Run) -> bool:
    """Refuses a folder that holds anything but this run, at this length or less.

    Returns whether it holds this run with the same length, intervals and metrics too.
    """
    if run.is_foreign:
        raise ZooError(f"{run.path} holds other files and is not a run. Choose another --out.")
    if not run.has_progress:
        return False
    check_namesakes(run.path)
    # Resolved afresh, so that a parameter added since then, with its default, is no difference.
    trained = resolve_stored(run.record["spec"] | {"metrics": {}}, str(run.path)).spec
    changes = [
        f"{dotted(place)}: {shown(old)} → {shown(new)}"
        for place, old, new in differences(essential(trained), essential(plan.spec))
        if place != ("train", "steps")
    ]
    for place, _, _ in differences(run.record["fingerprints"], plan.fingerprints):
        changes.append(f"{dotted(place)}: the content differs")
    if [change.partition(":")[0] for change in changes] == ["train.rate.steps"]:
        cause = f"The rate schedule of {run.path} ends at step {trained.train.steps:,}, so it cannot be extended."
        raise ZooError(f"{cause} Choose another --out, and add --init {run.path} to start from its weights.")
    if changes:
        listed = "\n  ".join(changes)
        raise ZooError(f"{run.path} holds a different run:\n  {listed}\nChoose another --out, or undo that.")
    if run.last_step > plan.spec.train.steps:
        advice = f"Set train.steps to {run.last_step} or more, or choose another --out."
        raise ZooError(f"The run in {run.path} is already past step {plan.spec.train.steps}. {advice}")
    return portable(trained) | {"metrics": run.record["spec"]["metrics"]} == portable(plan.spec)


def check_unedited(run: Run) -> None:
    """Refuses a run that was trained by another version of a plugin."""
    if edited := edited_plugins(run, "trained"):
        raise ZooError(
            f"The code of {', '.join(edited)} has changed since it trained {run.path}.\n"
            "To train with the new code, move that folder away or, unless it is a stage, choose another --out.\n"
            f"If the edit changes no result, keep the run: zoo accept {run.path}, with the same --plugin."
        )


def edited_plugins(run: Run, part: str) -> list[str]:
    """Those that "trained" or "scored" it. Built-in code does not count, or an upgrade would strand every run."""
    labels = [label.partition("/") for label in changed_sources(run.record, [part])]
    found = [components(kind).get(name) for kind, _, name in labels]
    return [f'the {each.kind} "{each.name}"' for each in found if each and not each.built_in]
