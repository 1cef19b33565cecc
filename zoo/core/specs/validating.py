"""Validates a document, and rewords pydantic's errors to name the file, the place and the fix."""

import re

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from zoo.core.errors import Place, Problem, SpecError, dotted, suggest
from zoo.core.specs.document import ABSENT, Document
from zoo.core.specs.models import Model, objects, validate
from zoo.core.specs.references import target_of


def validated(root: type[Model], document: Document, problems: list[Problem]) -> Model:
    """The document as a model, or a `SpecError` with the earlier `problems` and its own."""
    try:
        result = validate(root, document.values)
    except ValidationError as failure:
        models = {place: model for place, model, _ in objects(root, document.values)}
        problems += filter(None, [_explained(error, document, models) for error in failure.errors()])
        if not problems:  # only references were wrong, in a file where none is followed
            problems += [document.problem(e["loc"], "a reference cannot stand here.") for e in failure.errors()]
    if problems:
        raise SpecError(problems)
    return result


def _explained(error: ErrorDetails, document: Document, models: dict[Place, type[BaseModel]]) -> Problem | None:
    """Rewords one of pydantic's errors, unless it only follows from a fault that is reported anyway."""
    place, value = error["loc"], document.get(error["loc"])
    parent = models.get(place[:-1])
    fields = parent.model_fields if parent else {}
    if error["type"] == "extra_forbidden":
        holders = [key for key, model in models.items() if key[:-1] == place[:-1] and place[-1] in model.model_fields]
        if holders:
            return document.problem(place, f'unknown key. Did you mean "{dotted((*holders[0], place[-1]))}"?')
        return document.problem(place, f"unknown key. {suggest(place[-1], fields.keys() - {'type'})}")
    if error["type"] == "missing" and parent:
        return document.problem(place, f"this is required. Add it. {fields[str(place[-1])].description or ''}")
    while place and document.get(place) is ABSENT:  # pydantic adds the member of a union that it tried
        place = place[:-1]
    value = document.get(place)
    if target_of(value):
        return None
    if error["type"] == "component":
        return document.problem((*place, "type") if isinstance(value, dict) else place, error["msg"])
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should") + "."
    if isinstance(value, str) and re.fullmatch(r"[-+.\deE]+|true|false|null", value.lower() or "?"):
        message += f" Write {value.lower()} without quotes."
    elif isinstance(value, str) and "${" in value:
        message += ' A reference is a whole value, such as "${data.size}".'
    elif error["type"] in ("tuple_type", "list_type"):
        message += " Write the whole list in [brackets]."
    return document.problem(place, message)
