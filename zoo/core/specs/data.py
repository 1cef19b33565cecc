"""The data that a spec and its stages name."""

from collections.abc import Mapping
from typing import Any

from zoo.core.errors import Place, ZooError, listed

DataEntries = dict[Place, dict[str, Any]]
"""The entry of each data set, by the place of the spec or stage that trains on it, parents first."""


def entries_in(values: Mapping[str, Any], place: Place = ()) -> DataEntries:
    """A stage that comes with its weights trains on nothing."""
    if values.get("weights"):
        return {}
    found = {place: values["data"]} if isinstance(values.get("data"), dict) else {}
    for name, stage in values["stages"].items():
        found |= entries_in(stage, (*place, "stages", name))
    return found


def source_of(entry: Mapping[str, Any]) -> tuple[Any, Any]:
    return entry.get("type"), entry.get("root")


def check_one_source(data: str, entries: Mapping[str, Mapping[str, Any]]) -> None:
    """Refuses `--data` where it could stand for any of several data sets, each given after what names it."""
    sources: dict[str, str] = {}
    for name, entry in entries.items():
        sources.setdefault(":".join(str(part) for part in source_of(entry) if part), name)
    if len(sources) > 1:
        named = listed([f"{name}: {source}" for source, name in sources.items()])
        advice = "Leave it out, and give each its own root in the file or with --set."
        raise ZooError(f"--data {data} is ambiguous, since these name different data:{named}\n{advice}")
