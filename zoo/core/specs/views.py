"""A resolved spec with some of its values left out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from zoo.core.markers import HUB_PREFIX, Mark
from zoo.core.specs.models import mentions, objects
from zoo.core.specs.resolving import is_location
from zoo.core.specs.spec import Spec


def portable(spec: Spec) -> dict[str, Any]:
    """The spec without this machine's paths and loggers, to travel with the weights."""

    def is_local(model: type[BaseModel], name: str, value: Any) -> bool:
        return is_location(model, name) and isinstance(value, str) and not value.startswith(HUB_PREFIX)

    values = _without(spec, lambda model, name: False)
    for _, model, entry in objects(Spec, values):
        if model is Spec:
            entry["loggers"] = {}
        for name, field in model.model_fields.items():
            if is_local(model, name, entry.get(name)):
                # Where a location is a must, its last part stays, as a hint and a place to look.
                entry[name] = None if field.default is None else Path(entry[name]).name
    return values


def essential(spec: Spec) -> dict[str, Any]:
    """The values that can change the weights."""
    return _without(spec, lambda model, name: is_location(model, name) or _marked(model, name, Mark.INCIDENTAL))


def binding(spec: Spec) -> dict[str, Any]:
    """The networks and the space of a system, as far as fine-tuning must keep them, by parameter name."""
    system = _without(spec, lambda model, name: is_location(model, name) or _marked(model, name, Mark.ADJUSTABLE))[
        "system"
    ]
    kinds = {name: getattr(getattr(value, "__component__", None), "kind", None) for name, value in spec.system}
    held = {name: value for name, value in system.items() if kinds[name] in ("architecture", "conditioner", "space")}
    return {name: value for name, value in held.items() if value != {"type": "none"}}  # a condition may be added


def sampling(spec: Spec) -> dict[str, Any]:
    """The system's own settings that change what it draws but not its weights, such as its sampler."""
    model = type(spec.system)
    return {name: value for name, value in portable(spec)["system"].items() if _marked(model, name, Mark.INCIDENTAL)}


def _marked(model: type[BaseModel], name: str, mark: Mark) -> bool:
    return mentions(model.model_fields[name].rebuild_annotation(), mark)


def _without(spec: Spec, is_dropped: Callable[[type[BaseModel], str], bool]) -> dict[str, Any]:
    values = spec.model_dump(mode="json")
    for _, model, entry in objects(Spec, values):
        for name, field in model.model_fields.items():
            if is_dropped(model, name) or (_marked(model, name, Mark.ADDED) and entry[name] == field.default):
                del entry[name]
    return values
