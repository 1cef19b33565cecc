"""Which code took part in a run, which tells when its results are stale."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from zoo.core.catalogue import Component, components
from zoo.core.runtime.hashing import json_fingerprint
from zoo.core.specs.code import code_of
from zoo.core.specs.models import objects
from zoo.core.specs.spec import Spec

Sources = dict[str, dict[str, list[str]]]
"""Under "trained" and under "scored": for each component, as "kind/name", every version of it that took part."""

PARTS = ("trained", "scored")
PLUGIN = "plugin"
RELEASE = f"speczoo {version('speczoo')}"


def sources(spec: Spec, earlier: Iterable[Mapping[str, Any]] = ()) -> Sources:
    """The code that a spec runs now.

    Args:
        spec: The spec, with its stages.
        earlier: The records of the runs whose weights it goes on from: its stages, and itself when resuming.
    """
    found: Sources = {part: {} for part in PARTS}
    for place, model, _ in objects(Spec, spec.model_dump(mode="json")):
        component, scoring = getattr(model, "__component__", None), place[:1] == ("metrics",)
        if component and component.kind != "logger" and (scoring or "metrics" not in place):
            found["scored" if scoring else "trained"][f"{component.kind}/{component.name}"] = [_version(component)]
    for record in earlier:
        for label, versions in _telling(record, "trained").items():
            found["trained"][label] = sorted({*versions, *found["trained"].get(label, [])})
    return found


def changed_sources(record: Mapping[str, Any], parts: Iterable[str] = PARTS) -> list[str]:
    """The components of a run's record whose code is now another, or is not loaded and so cannot be checked."""
    changed = set()
    for part in parts:
        for label, versions in _telling(record, part).items():
            kind, _, name = label.partition("/")
            component = components(kind).get(name)
            if component and component.hides and not versions[0].startswith(PLUGIN):
                component = component.hides
            if component is None:
                changed.add(f"{label} (not loaded; give its --plugin to check it)")
            elif versions != [_version(component)]:
                changed.add(label)
    return sorted(changed)


def upgraded_sources(spec: Spec, record: Mapping[str, Any]) -> Sources:
    """A record's sources, with today's code for what another release recorded, so that the next edit shows."""
    return {part: now | _telling(record, part) for part, now in sources(spec).items()}


def _telling(record: Mapping[str, Any], part: str) -> dict[str, list[str]]:
    """The versions that can show an edit. An upgrade is none, but a run that was stale before it stays so."""
    return {
        label: versions
        for label, versions in record.get("sources", {}).get(part, {}).items()
        if len(versions) > 1 or versions[0].partition(":")[0] in (PLUGIN, RELEASE)
    }


@cache
def _version(component: Component) -> str:
    """Cached, since a process goes on running the code that it loaded, whatever becomes of the files."""
    return f"{RELEASE if component.built_in else PLUGIN}:{json_fingerprint(code_of(component))[:12]}"
