"""Strict pydantic models, derived from the signatures and docstrings of components."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, create_model
from pydantic_core import CoreSchema, PydanticCustomError, core_schema, to_json

from zoo.core.catalogue import KINDS, Component, components
from zoo.core.errors import Place, suggest
from zoo.core.markers import Interface
from zoo.core.signatures import Strict as Strict
from zoo.core.signatures import fields_of
from zoo.core.signatures import stages_of as stages_of
from zoo.core.signatures import summary as summary

Model = TypeVar("Model", bound=BaseModel)


class Node(Strict):
    """A component's entry in a spec: its name, and a field for each of its parameters."""

    __component__: ClassVar[Component]
    __wrapper__: ClassVar[type | None]

    type: str


@dataclass(frozen=True)
class Slot:
    """Marks a field that holds a component, and validates it against the model that its "type" names."""

    interface: Interface

    def members(self) -> dict[str, Component]:
        """The components that fit. Where a user's does not, the built-in one that it hides still serves."""
        found = components(self.interface.kind).values()
        candidates = [each for component in found for each in (component.hides, component) if each]
        return {each.name: each for each in candidates if fits(each, self.interface)}

    def model_for(self, entry: Any) -> type[Node] | None:
        """The model for an entry, or None if it does not name a member."""
        name = entry.get("type") if isinstance(entry, dict) else None
        component = self.members().get(name) if isinstance(name, str) else None
        return model_of(component, self.interface.wrapper) if component else None

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {"slot": self.label}  # zoo.core.specs.schema writes the alternatives

    @property
    def label(self) -> str:
        base, kind = self.interface.base, self.interface.kind
        return f"{kind}.{base.__name__}" if base else kind

    def _validate(self, entry: Any) -> Node:
        entry = entry.model_dump(mode="json") if isinstance(entry, Node) else entry
        if model := self.model_for(entry):
            return validate(model, entry)
        raise PydanticCustomError("component", "{reason}", {"reason": self._refusal(entry)})

    def _refusal(self, entry: Any) -> str:
        kind, members = self.interface.kind, self.members()
        choices = f"Choose from: {', '.join(members)}."
        if not isinstance(entry, dict):
            example = entry if isinstance(entry, str) else next(iter(members), "...")
            removal = ', or "$remove" to drop it' if entry is None else ""
            return f'{_a(kind)} is an object. Write {{"type": "{example}"}}{removal}.'
        name = entry.get("type")
        if not isinstance(name, str):
            return f'{_a(kind)} needs a "type". {choices}'
        if name in components(kind):
            return f"this {kind} does not derive from {self.label.partition('.')[2]}, as needed here. {choices}"
        for other in KINDS:
            if name in components(other):
                return f"this is {_a(other)}, but {_a(kind)} belongs here. {choices}"
        return f"no {kind} has this name. {suggest(name, members)}"


def fits(component: Component, interface: Interface) -> bool:
    base, product = interface.base, component.product
    return base is None or (inspect.isclass(product) and issubclass(product, base))


def validate(model: type[Model], values: Any) -> Model:
    """Validates as JSON, where strictness still lets a list be a tuple and a string a path."""
    return model.model_validate_json(to_json(values))


@cache
def model_of(component: Component, wrapper: type | None = None) -> type[Node]:
    """Derives the model of a component's entry."""
    fields = fields_of(component, wrapper, lambda interface: Annotated[Node, Slot(interface)])
    model = create_model(component.name, __base__=Node, __doc__=summary(component.target), **fields)
    model.__component__, model.__wrapper__ = component, wrapper
    return model


def objects(annotation: Any, value: Any, place: Place = ()) -> Iterator[tuple[Place, type[BaseModel], Any]]:
    """Walks unvalidated JSON beside its type, yielding each object whose model is known, parents first."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        slots = [marker for marker in arguments if isinstance(marker, Slot)]
        yield from objects(slots[0].model_for(value) if slots else arguments[0], value, place)
    elif origin in (Union, UnionType):
        for option in arguments:
            yield from objects(option, value, place)
    elif origin in (dict, Mapping) and isinstance(value, dict):
        for key, item in value.items():
            yield from objects(arguments[1], item, (*place, key))
    elif arguments and isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects(arguments[0], item, (*place, index))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel) and isinstance(value, dict):
        yield place, annotation, value
        for name, field in annotation.model_fields.items():
            if name in value:
                yield from objects(field.rebuild_annotation(), value[name], (*place, name))


def mentions(annotation: Any, part: Any) -> bool:
    """Whether a type or a marker occurs anywhere in an annotation."""
    return annotation is part or any(mentions(argument, part) for argument in get_args(annotation))


def _a(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"
