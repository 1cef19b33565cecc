"""What a component's signature and docstring declare, as pydantic fields."""

import inspect
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, create_model

from zoo.core.component import Component, keyword_only
from zoo.core.errors import ZooError
from zoo.core.markers import Default, Interface, interface_of, wrapper_of

SlotType = Callable[[Interface], Any]
"""Gives the type of a field that holds another component."""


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


def fields_of(component: Component, wrapper: type | None, slot: SlotType) -> dict[str, Any]:
    """The fields of a component's entry, other than "type"."""
    stages = stages_of(component)
    fields = _fields(component.target, [p for p in component.parameters if p.name not in stages], slot)
    added = _fields(wrapper, keyword_only(wrapper), slot) if wrapper else {}
    if reserved := fields.keys() & {"type", *added}:
        raise ZooError(f'The {component.kind} "{component.name}" must rename its parameter "{min(reserved)}".')
    return fields | added


def check_signature(component: Component) -> None:
    """Raises if a spec could not give its parameters. Some types fail only once their schema is made."""
    fields = fields_of(component, wrapper_of(component.kind), lambda _: dict[str, Any])
    create_model(component.name, __base__=Strict, **fields).model_json_schema()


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


def _fields(target: Callable[..., Any], parameters: Iterable[inspect.Parameter], slot: SlotType) -> dict[str, Any]:
    hints, descriptions = _hints(target, extras=True), _descriptions(target)
    fields = {}
    for parameter in parameters:
        if parameter.name not in hints:
            raise ZooError(f'{target.__qualname__} needs a type annotation on "{parameter.name}".')
        hint = hints[parameter.name]
        defaults = [marker.value for marker in get_args(hint) if isinstance(marker, Default)]
        defaults.append(... if parameter.default is parameter.empty else parameter.default)
        field = Field(defaults[0], description=descriptions.get(parameter.name))
        fields[parameter.name] = (_with_slots(hint, slot), field)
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


def _with_slots(annotation: Any, slot: SlotType) -> Any:
    """Replaces each interface class in an annotation by a slot."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        found = interface_of(annotation)
        return slot(found) if found else annotation
    replaced = tuple(_with_slots(argument, slot) for argument in arguments)
    if replaced == arguments:
        return annotation
    return reduce(operator.or_, replaced) if origin in (Union, UnionType) else origin[replaced]
