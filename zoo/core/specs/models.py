"""Strict pydantic models, derived from the signatures and docstrings of components."""

import inspect
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic_core import CoreSchema, PydanticCustomError, core_schema, to_json

from zoo.core.catalogue import KINDS, Component, components, keyword_only
from zoo.core.errors import Place, ZooError, suggest
from zoo.core.markers import Default, Interface, interface_of

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """A part of a spec: no unknown keys and no coercion."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        protected_namespaces=(),
        use_attribute_docstrings=True,
        defer_build=True,
    )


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
        """The components that fit."""
        found = components(self.interface.kind)
        return {name: component for name, component in found.items() if fits(component, self.interface)}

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
    stages = stages_of(component)
    fields = _fields(component.target, [p for p in component.parameters if p.name not in stages])
    added = _fields(wrapper, keyword_only(wrapper)) if wrapper else {}
    if reserved := fields.keys() & {"type", *added}:
        raise ZooError(f'The {component.kind} "{component.name}" must rename its parameter "{min(reserved)}".')
    model = create_model(component.name, __base__=Node, __doc__=summary(component.target), **fields, **added)
    model.__component__, model.__wrapper__ = component, wrapper
    return model


def stages_of(component: Component) -> dict[str, tuple[Interface, bool]]:
    """The parameters that take a trained system from `stages`, each with whether it is required."""
    hints = _hints(component.target, extras=False)
    return {
        parameter.name: (found, parameter.default is parameter.empty)
        for parameter in component.parameters
        for option in (hints.get(parameter.name), *get_args(hints.get(parameter.name)))
        if (found := interface_of(option)) and found.kind == "system"
    }


def summary(target: Callable[..., Any]) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(inspect.cleandoc(target.__doc__ or "").partition("\n\n")[0].split())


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


def _fields(target: Callable[..., Any], parameters: Iterable[inspect.Parameter]) -> dict[str, Any]:
    hints, descriptions = _hints(target, extras=True), _descriptions(target)
    fields = {}
    for parameter in parameters:
        if parameter.name not in hints:
            raise ZooError(f'{target.__qualname__} needs a type annotation on "{parameter.name}".')
        hint = hints[parameter.name]
        defaults = [marker.value for marker in get_args(hint) if isinstance(marker, Default)]
        defaults.append(... if parameter.default is parameter.empty else parameter.default)
        field = Field(defaults[0], description=descriptions.get(parameter.name))
        fields[parameter.name] = (_with_slots(hint), field)
    return fields


def _hints(target: Callable[..., Any], *, extras: bool) -> dict[str, Any]:
    return get_type_hints(target.__init__ if inspect.isclass(target) else target, include_extras=extras)


def _descriptions(target: Callable[..., Any]) -> dict[str, str]:
    """Each parameter's text from the docstring's `Args`, inherited ones included."""
    owners = [owner for owner in getattr(target, "__mro__", [target]) if "Args:" in (owner.__doc__ or "")]
    return {
        parameter.arg_name: " ".join((parameter.description or "").split())
        for owner in reversed(owners)
        for parameter in docstring_parser.parse(owner.__doc__ or "").params
    }


def _with_slots(annotation: Any) -> Any:
    """Replaces each interface class in an annotation by a slot."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        found = interface_of(annotation)
        return Annotated[Node, Slot(found)] if found else annotation
    replaced = tuple(map(_with_slots, arguments))
    if replaced == arguments:
        return annotation
    return reduce(operator.or_, replaced) if origin in (Union, UnionType) else origin[replaced]


def _a(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"
