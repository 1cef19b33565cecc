"""What really differs between two resolved specs."""

from collections.abc import Mapping
from typing import Any

from zoo.core.errors import dotted
from zoo.core.specs.document import differences, shown

UNSHOWN = {"description", "metrics", "loggers"}
METRICS = ("metrics",)


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Both values, as text, by dotted path. What changes no score, such as loggers and intervals, is left out."""
    found = [*differences(_acting(before), _acting(after)), *differences(before["metrics"], after["metrics"], METRICS)]
    return {dotted(place): (shown(old), shown(new)) for place, old, new in found}


def _acting(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in UNSHOWN} | {
        "train": {key: value for key, value in values["train"].items() if not key.endswith("_every")},
        "stages": {name: _acting(stage) for name, stage in values["stages"].items()},
    }
