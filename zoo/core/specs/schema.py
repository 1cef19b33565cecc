"""The JSON Schema of spec files, for editors.

It describes a file as written, not as resolved: any key may be left to a parent, and any value may be a
reference or "$remove".
"""

from typing import Any, get_args

from pydantic import BaseModel

from zoo.core.specs.document import REMOVE
from zoo.core.specs.models import Slot, model_of
from zoo.core.specs.references import REFERENCE
from zoo.core.specs.spec import Spec, Train


def spec_schema() -> dict[str, Any]:
    """The schema for the components that are registered now."""
    definitions: dict[str, Any] = {"directive": {"type": "string", "pattern": f"{REFERENCE}|^\\{REMOVE}$"}}

    def add_model(name: str, model: type[BaseModel]) -> None:
        if name in definitions:
            return
        schema = model.model_json_schema()
        inner = schema.pop("$defs", {})
        definitions[name] = _loosened(inner.pop(model.__name__, schema))
        definitions.update({key: _loosened(value) for key, value in inner.items() if key not in definitions})
        for field in model.model_fields.values():
            add_slots(field.rebuild_annotation())

    def add_slots(annotation: Any) -> None:
        for argument in get_args(annotation):
            add_slots(argument)
        if not isinstance(annotation, Slot) or annotation.label in definitions:
            return
        members, kind = annotation.members(), annotation.interface.kind
        models = {name: model_of(member, annotation.interface.wrapper) for name, member in members.items()}
        choices = [{"const": name, "description": model.__doc__} for name, model in models.items()]
        definitions[annotation.label] = {
            "type": "object",
            "properties": {"type": {"oneOf": choices} if choices else False},
            "allOf": [{"if": _has_type(name), "then": _ref(f"{kind}.{name}")} for name in members] or [True],
        }
        for name, model in models.items():
            add_model(f"{kind}.{name}", model)

    add_model("Train", Train)
    add_model("Spec", Spec)
    stage = definitions["Spec"]["properties"]["stages"]["anyOf"][0]["additionalProperties"]
    stage["anyOf"].append({"type": "string", "description": "The path of a spec, of a run or of its weights."})
    definitions["Spec"]["properties"] |= {
        "$schema": {"type": "string"},
        "extends": {
            "description": "The spec, or specs, that this one changes. Later ones win.",
            "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
        },
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "speczoo spec",
        "allOf": [_ref("Spec")],
        "$defs": dict(sorted(definitions.items())),
    }


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def _has_type(name: str) -> dict[str, Any]:
    return {"properties": {"type": {"const": name}}, "required": ["type"]}


def _loosened(schema: dict[str, Any]) -> dict[str, Any]:
    """Rewrites one of pydantic's schemas for files as written, and links its slots."""
    result = {key: value for key, value in schema.items() if key not in ("title", "required", "slot")}
    if "slot" in schema:
        result |= _ref(schema["slot"])
    if "anyOf" in schema:
        result["anyOf"] = [_loosened(option) for option in schema["anyOf"]]
    if "properties" in schema:
        result["properties"] = {name: _or_directive(value) for name, value in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            result[key] = _or_directive(schema[key])
    return result


def _or_directive(schema: dict[str, Any]) -> dict[str, Any]:
    inner = _loosened(schema)
    notes = {key: inner.pop(key) for key in ("description", "default") if key in inner}
    return notes | {"anyOf": [*inner.pop("anyOf", [inner]), _ref("directive")]}
