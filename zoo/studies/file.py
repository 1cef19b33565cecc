"""The study file, and its JSON Schema."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, ValidationError, WrapValidator, field_validator

from zoo.core.errors import Problem, SpecError
from zoo.core.specs.layers import Origin, layer_of, locate, read
from zoo.core.specs.models import Strict
from zoo.core.specs.resolving import validate_layer

StudyLike = str | Path | Mapping[str, Any]

MAX_RUNS = 10_000


def _either(forms: str) -> WrapValidator:
    """Gives a union one message, where pydantic would give one for each member."""

    def check(value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValidationError as error:
            raise ValueError(f"it should be {forms}") from error

    return WrapValidator(check)


Change = Annotated[str | dict[str, Any], _either("the path of a spec, or an object of overrides")]
Axis = Annotated[
    Annotated[list[Any], Field(min_length=1)] | Annotated[dict[str, Change], Field(min_length=1)],
    _either("a list of values, or an object of variants by name, with at least one"),
]


class Study(Strict):
    """Variants of one spec, to be trained under several seeds and compared."""

    description: str = ""
    """What the study asks."""
    base: Change
    """The path of a spec, or a spec, that every variant is laid over."""
    baseline: str | None = None
    """The variant that the others are compared with. By default the base itself, under the name "base"."""
    variants: dict[str, Change] = {}  # noqa: RUF012
    """By name: the path of an ablation file, or overrides, whose keys may be dotted paths."""
    axes: dict[str, Axis] = {}  # noqa: RUF012
    """Crossed, to make more variants: "path": [values], "path, path": [[pair], ...] or "name": {variants}."""
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = [0, 1, 2]  # noqa: RUF012
    """Every variant is trained under each."""
    metrics: Annotated[dict[str, Any] | list[str] | None, _either("an object as in a spec, or a list of names")] = None
    """In place of the base's: entries as in a spec, or a list of the base's names and of types of metric."""
    logged: list[str] = []  # noqa: RUF012
    """Losses and other logged values to compare as well, as they stand in the last row of the log."""
    scores: list[str] | None = None
    """The scores that the table keeps, in order. Failing a "cosine", it keeps every "cosine[...]". By default, all."""

    @field_validator("seeds")
    @classmethod
    def _are_distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a repeated seed repeats its run, which is no new evidence. Give each once")
        return seeds


def read_study(source: StudyLike, settings: Mapping[str, Any]) -> tuple[Study, Origin]:
    """Reads a study, with `settings` in place of its own keys."""
    problems: list[Problem] = []
    if isinstance(source, str | Path):
        layer = read(locate(source), problems)
    else:
        layer = layer_of(source, Origin("study"), problems)
    if "base" not in layer.values and layer.values.keys() & {"system", "extends"}:
        message = 'this is a spec. A study names one as its "base", and adds "variants" or "axes".'
        raise SpecError([Problem(layer.origin.name, (), message)])
    layer.values.update(layer_of(settings, layer.origin, problems).values)
    return validate_layer(Study, layer, problems), layer.origin


def is_study(file: str | Path) -> bool:
    return "base" in (keys := read(locate(file), []).values.keys()) and not keys & {"system", "extends"}


def study_schema() -> dict[str, Any]:
    """The schema of study files. It refers to the schema of specs, which it expects in the folder above."""
    spec = "../schema.json#/$defs/Spec/properties"
    schema = Study.model_json_schema()
    keys = ("description", "data", "stages", "system", "train", "metrics", "extends")
    overrides = {"type": "object", "properties": {key: {"$ref": f"{spec}/{key}"} for key in keys}}
    change, properties = {"$ref": "#/$defs/change"}, schema["properties"]
    properties["base"]["anyOf"] = [change]
    properties["variants"]["additionalProperties"] = change
    properties["axes"]["additionalProperties"]["anyOf"][1]["additionalProperties"] = change
    properties["metrics"]["anyOf"][0] = {"$ref": f"{spec}/metrics"}
    properties["$schema"] = {"type": "string"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "title": "speczoo study",
        "$defs": {"change": {"anyOf": [{"type": "string"}, overrides]}},
    }
