"""Holds a run to the revisions of the hub models that it first used."""

from collections.abc import Collection, Iterator
from typing import Any

from pydantic import BaseModel

from zoo.core.markers import HUB_PREFIX
from zoo.core.runtime.hub import pinned
from zoo.core.specs.document import walk
from zoo.core.specs.resolving import Resolved, is_location
from zoo.training.plan import Plan, make_plan
from zoo.training.run import Run


def make_pinned_plan(resolved: Resolved, run: Run, begun: Collection[str] = (), *, with_metrics: bool = True) -> Plan:
    """A plan whose spec, which is stored with the run and its weights, names the revision of each hub model.

    A study knows its metrics by their entries, so it leaves those as they are.
    """
    recorded = run.record.get("spec") if run.has_progress else None
    as_recorded = {value.partition("@")[0]: value for _, value in walk(recorded) if isinstance(value, str)}
    unused = []
    for entry, name in _unpinned(resolved.spec, "" if with_metrics else "metrics"):
        if source := as_recorded.get(getattr(entry, name)):
            setattr(entry, name, source)
        else:
            unused.append((entry, name))
    plan = make_plan(resolved, run, begun)  # which fetches them
    for entry, name in unused:
        setattr(entry, name, pinned(getattr(entry, name)))
    return plan


def _unpinned(part: Any, skipped: str = "") -> Iterator[tuple[BaseModel, str]]:
    """Each entry and parameter that names a hub model without a revision."""
    if isinstance(part, BaseModel):
        for name, value in part:
            is_on_hub = isinstance(value, str) and value.startswith(HUB_PREFIX) and is_location(type(part), name)
            if is_on_hub and "@" not in value:
                yield part, name
            if name != skipped:
                yield from _unpinned(value)
    elif isinstance(part, dict | list | tuple):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _unpinned(item)
