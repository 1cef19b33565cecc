"""Describes components and bundled specs, for `zoo list` and `zoo show`."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic_core import to_jsonable_python

from zoo.core.catalogue import KINDS, Component, components
from zoo.core.markers import Interface, wrapper_of
from zoo.core.specs.layers import bundled_specs
from zoo.core.specs.models import Slot, model_of, stages_of

JSON_NAMES = {int: "integer", float: "number", bool: "boolean", str: "text", Path: "path", NoneType: "null"}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def find(name: str) -> list[Component]:
    """The components called "name" or "kind/name"."""
    return [c for kind in KINDS for c in components(kind).values() if name in (c.name, f"{kind}/{c.name}")]


def bundled(*, studies: bool = False) -> dict[str, str]:
    """The description of each bundled spec, or else of each study, by the path that opens it."""
    root = bundled_specs()
    files = [f for f in root.rglob("*.json") if "schema" not in f.name and (f.parent.name == "studies") == studies]
    described = {file.relative_to(root.parent): json.loads(file.read_bytes()).get("description", "") for file in files}
    return {path.as_posix(): described[path] for path in sorted(described, key=lambda path: (path.parent, path))}


def describe(component: Component) -> dict[str, Any]:
    """A component's documentation and parameters and, for a system, the tensors that it publishes."""
    fields = model_of(component, wrapper_of(component.kind)).model_fields
    parameters = {
        name: {"type": _type_name(field.rebuild_annotation()), "description": field.description or ""}
        | ({} if field.is_required() else {"default": to_jsonable_python(field.default)})
        for name, field in fields.items()
        if name != "type"
    }
    tensors = getattr(component.target, "tensors", None)
    return {
        "kind": component.kind,
        "name": component.name,
        "doc": inspect.cleandoc(component.target.__doc__ or "").partition("Args:")[0].strip(),
        "parameters": parameters,
        "stages": {name: _interface_name(wanted) for name, (wanted, _) in stages_of(component).items()},
        "tensors": tensors.described() if tensors else {},
    }


def _interface_name(interface: Interface) -> str:
    return f"{interface.kind} ({interface.base.__name__})" if interface.base else interface.kind


def _type_name(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if slots := [marker for marker in arguments if isinstance(marker, Slot)]:
            return _interface_name(slots[0].interface)
        limits = [limit for marker in arguments[1:] for limit in getattr(marker, "metadata", [marker])]
        bounds = [f"{sign} {getattr(x, key)}" for x in limits for key, sign in BOUNDS.items() if hasattr(x, key)]
        return " ".join([_type_name(arguments[0]), ", ".join(bounds)]).strip()
    if origin is Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin in (Union, UnionType):
        return " | ".join(map(_type_name, arguments))
    if origin in (dict, Mapping):
        return f"{{name: {_type_name(arguments[1])}}}"
    if arguments:
        return f"[{', '.join('…' if argument is ... else _type_name(argument) for argument in arguments)}]"
    return JSON_NAMES.get(annotation) or getattr(annotation, "__name__", str(annotation))
