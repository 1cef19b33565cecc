"""Turns what the user wrote into a validated spec: merge, fill in defaults, follow references, validate."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args

from pydantic import BaseModel, create_model
from pydantic_core import to_jsonable_python

from zoo.core.catalogue import components
from zoo.core.errors import Place, Problem, SpecError, ZooError, brief, dotted, suggest
from zoo.core.markers import HUB_PREFIX, Derived, Interface, Mark
from zoo.core.specs.data import DataEntries, check_one_source, entries_in, source_of
from zoo.core.specs.document import ABSENT, DEFAULT, REMOVE, Document, walk
from zoo.core.specs.layers import MAX_DEPTH, Layer, Origin, ancestors, expanded, layer_of, locate, overrides_layer, read
from zoo.core.specs.models import Model, Node, Slot, Strict, mentions, model_of, objects, stages_of
from zoo.core.specs.references import follow_references, target_of
from zoo.core.specs.spec import Spec
from zoo.core.specs.stored import read_header
from zoo.core.specs.validating import validated

SpecLike = str | Path | Mapping[str, Any] | Spec

INHERITED = ("data", "seed")
DATA = Origin("--data")
PRECISION = ("train", "precision")


@dataclass(frozen=True)
class Resolved:
    """A validated spec, with what it takes to point at the file and place of any value in it."""

    spec: Spec
    document: Document
    place: Place = ()

    def stage(self, name: str) -> "Resolved":
        return Resolved(self.spec.stages[name], self.document, (*self.place, "stages", name))

    def problem(self, place: Place, message: str) -> Problem:
        return self.document.problem((*self.place, *place), message)


def resolve(source: SpecLike, overrides: Mapping[str, Any] | None = None, data: str | None = None) -> Resolved:
    """Resolves a spec, or raises a `SpecError` with all that is wrong with it.

    Args:
        source: A file, a dict or a `Spec`.
        overrides: Values by dotted path, laid on top.
        data: "PATH" sets the data set's root, and "TYPE:PATH" swaps the data set too, in the stages as well.
    """
    problems: list[Problem] = []
    if isinstance(source, str | Path):
        top = read(locate(source), problems)
    else:
        top = layer_of(source, Origin("spec"), problems)
    layers = [*ancestors(top, problems), top]
    if data is not None:
        layers += data_layers(data, layers)
    if overrides:
        layers.append(overrides_layer(overrides, Origin("override"), problems))
        if "extends" in layers[-1].values:
            problems.append(Problem("override", ("extends",), 'only a spec can extend. List it in "extends".'))
    return resolve_layers(layers, top.origin, problems)


def resolve_layers(layers: list[Layer], origin: Origin, problems: list[Problem]) -> Resolved:
    """Resolves layers that are already in order, ancestors included."""
    document = _compose(layers, origin, problems)
    return Resolved(validated(Spec, document, problems), document)


def resolve_stored(values: Any, name: str) -> Resolved:
    """Resolves a spec that came with weights. It may name no other file."""
    problems: list[Problem] = []
    layer = layer_of(values, Origin(name), problems)
    document = Document(layer.origin)
    document.merge(layer, problems)
    _fill(Spec, document)
    return Resolved(validated(Spec, document, problems), document)


def resolve_entry(interface: Interface, entry: Any) -> tuple[Node, Document]:
    """Resolves one component's entry, which stands in the document under the name of its kind."""
    problems: list[Problem] = []
    fields: dict[str, Any] = {interface.kind: Annotated[Node, Slot(interface)]}
    model = create_model(interface.kind, __base__=Strict, **fields)
    document = Document(Origin(""))
    document.merge(layer_of({interface.kind: entry}, Origin(""), problems), problems)
    _fill(model, document)
    follow_references(document, (), problems)
    return getattr(validated(model, document, problems), interface.kind), document


def validate_layer(model: type[Model], layer: Layer, problems: list[Problem]) -> Model:
    """Checks a file that is no spec, such as a study, with a spec's messages. "$remove" and references stay."""
    document = Document(layer.origin)
    for key, value in layer.values.items():
        document.put((key,), value, layer.origin)
    return validated(model, document, problems)


def swap_data(entry: dict[str, Any], data: str) -> dict[str, Any]:
    """A data set's entry after `--data [TYPE:]PATH`, which keeps the arguments that both sets take."""
    datasets = components("dataset")
    typed = None if Path(data).exists() else re.fullmatch(r"(\w{2,}):(.*)", data)
    name, root = (typed[1], typed[2]) if typed else (str(entry.get("type", "image_folder")), data)
    if name not in datasets:
        raise ZooError(f'--data {data}: no data set is called "{name}". {suggest(name, datasets)}')
    fields = model_of(datasets[name]).model_fields
    if root and "root" not in fields:
        raise ZooError(f'--data {data}: "{name}" reads no files. Name a type: --data image_folder:{root}')
    kept = {key: value for key, value in entry.items() if key in fields}
    return kept | {"type": name} | ({"root": root or None} if "root" in fields else {})


def is_location(model: type[BaseModel], name: str) -> bool:
    """Whether a field says where something is on this machine."""
    annotation = model.model_fields[name].rebuild_annotation()
    return mentions(annotation, Path) or mentions(annotation, Mark.LOCATION)


def _compose(
    layers: list[Layer], origin: Origin, problems: list[Problem], depth: int = 0, outer: Document | None = None
) -> Document:
    """Merges layers and follows their references. Each stage is composed as a spec of its own.

    A stage that lacks a stage which its system takes gets the one of that name that `outer` has so far.
    """
    if depth > MAX_DEPTH // 4:
        raise SpecError([Problem(origin.name, ("stages",), "stages contain themselves. Remove the cycle.")])
    document, stages = Document(origin), _stage_layers(layers, problems)
    for layer in layers:
        own = {key: value for key, value in layer.values.items() if key not in ("extends", "stages")}
        document.merge(Layer(own, layer.origin), problems)
    inherited = [key for key in INHERITED if document.values.get(key) is not None]
    _fill(Spec, document)
    for name in _stages_taken(document):
        if outer and name not in stages and name in outer.values["stages"]:
            document.graft(("stages", name), outer, ("stages", name))
    for name, inline in stages.items():
        handed_down = []
        for key in [] if inline[0].values.get("weights") else inherited:
            follow_references(document, (key,), problems)
            # First a null, so that the parent's data replaces the ancestors' instead of merging with it.
            handed_down += [Layer({key: v}, document.origin((key,))) for v in (None, document.values[key])]
        if (precision := document.get(PRECISION)) in ("fp32", "bf16") and not inline[0].values.get("weights"):
            handed_down.append(Layer({"train": {"precision": precision}}, document.origin(PRECISION)))
        stage = _compose(
            [*ancestors(inline[0], problems), *handed_down, *inline], inline[0].origin, problems, depth + 1, document
        )
        document.graft(("stages", name), stage)
    known = {place for place, _, _ in objects(Spec, document.values)}
    unknown = {p for p, v in walk(document.values) if isinstance(v, dict) and "type" in v and p not in known}
    follow_references(document, (), problems, unknown=unknown, optional=_optional_defaults(document))
    return document


def _optional_defaults(document: Document) -> set[Place]:
    """The defaults of parameters that take null. So a part fits a system that lacks what its default refers to."""
    return {
        (*place, name)
        for place, model, _ in objects(Spec, document.values)
        for name, field in model.model_fields.items()
        if NoneType in get_args(field.annotation) and document.origin((*place, name)) is DEFAULT
    }


def _stages_taken(document: Document) -> list[str]:
    system = components("system").get(str(document.get(("system", "type"))))
    return list(stages_of(system)) if system else []


def _stage_layers(layers: list[Layer], problems: list[Problem]) -> dict[str, list[Layer]]:
    """What each layer says about each stage."""
    stages: dict[str, list[Layer]] = {}
    for layer in layers:
        entries = layer.values.get("stages", {})
        if not isinstance(entries, dict):
            problems.append(Problem(layer.origin.name, ("stages",), "it is an object of specs by name."))
            continue
        for name, entry in entries.items():
            if isinstance(entry, dict) and "extends" in entry:  # like a changed type, it starts afresh
                stages[name] = [Layer(entry, layer.origin)]
            elif isinstance(entry, dict):
                stages.setdefault(name, []).append(Layer(entry, layer.origin))
            elif entry == REMOVE and name in stages:
                del stages[name]
            elif isinstance(entry, str) and entry.endswith(".json"):
                stages[name] = [Layer({"extends": entry}, layer.origin)]
            elif isinstance(entry, str):
                stages[name] = [_trained_layer(entry, layer.origin, ("stages", name))]
            else:
                message = "a stage is a spec, the path of one, or the path of a run."
                problems.append(Problem(layer.origin.name, ("stages", name), message))
    return stages


def _trained_layer(source: str, origin: Origin, place: Place) -> Layer:
    """The spec inside a run's weights, for a stage that uses them, or their own stage of its name, as they are."""
    path = Path(_anchored(source, origin))
    try:
        if source.startswith(HUB_PREFIX) or any(path.glob("model_index.json")):
            raise ZooError(f"a stage takes the zoo's own weights. Convert these first: zoo export {source}")
        spec = resolve_stored(read_header(path)["spec"], source).spec.model_dump(mode="json")
    except ZooError as error:
        raise SpecError([Problem(origin.name, place, str(error), brief(source))]) from error
    return Layer(spec["stages"].get(place[-1], spec) | {"weights": str(path)}, origin)


def _fill(root: type[BaseModel], document: Document) -> None:
    """Writes in the defaults, and anchors each relative path at the file that wrote it."""
    for place, model, values in objects(root, document.values):
        for name, field in model.model_fields.items():
            inner, value = (*place, name), values.get(name, ABSENT)
            default = ABSENT if field.is_required() else to_jsonable_python(field.default)
            if (value is ABSENT or value is None) and (derived := _derived(model, name)):
                document.put(inner, derived.value(values), DEFAULT)
            elif value is ABSENT and default is not ABSENT:
                document.put(inner, default, DEFAULT)
            elif isinstance(value, dict) and isinstance(default, dict) and "type" in default.keys() - value:
                for key in default.keys() - value:  # arguments for the default component
                    document.put((*inner, key), default[key], DEFAULT)
            elif isinstance(value, str) and is_location(model, name):
                values[name] = _anchored(value, document.origin(inner))


def _derived(model: type[BaseModel], name: str) -> Derived | None:
    return next((marker for marker in model.model_fields[name].metadata if isinstance(marker, Derived)), None)


def _anchored(location: str, origin: Origin) -> str:
    if location.startswith(HUB_PREFIX) or target_of(location):
        return location
    return os.path.normpath(origin.folder.resolve() / expanded(location))


def data_layers(data: str, layers: list[Layer]) -> list[Layer]:
    """What `--data [TYPE:]PATH` lays on top of some layers, so that the spec and all its stages train on it."""
    written = _compose(layers, DATA, [])
    entries = entries_in(written.values)
    check_one_source(data, {dotted((*place, "data")): entry for place, entry in entries.items()})
    # A spec with no data of its own hands it to its stages.
    top = Layer({"data": _swapped(data, written, next(iter(entries), ()))}, DATA)
    return [top, *insisting(data, layers, [*layers, top])]


def insisting(data: str, without: list[Layer], layers: list[Layer]) -> list[Layer]:
    """The layers that put `data` back wherever `layers`, which are `without` with it added, name other data."""
    added: list[Layer] = []
    written, found = _compose(without, DATA, []), data_entries(layers)
    for place in [place for place, entry in entries_in(written.values).items() if "type" in entry]:
        swapped = _swapped(data, written, place)
        root = swapped.get("root") and _anchored(swapped["root"], DATA)
        if source_of(found.get(place, {})) != (swapped["type"], root):
            values: dict[str, Any] = {"data": swapped}
            for key in reversed(place):
                values = {str(key): values}
            added.append(Layer(values, DATA))
            found = data_entries([*layers, *added])  # other stages may take this one, or its data
    return added


def data_entries(layers: list[Layer]) -> DataEntries:
    return entries_in(_compose(layers, DATA, []).values)


def _swapped(data: str, written: Document, place: Place) -> dict[str, Any]:
    """What nobody wrote is derived afresh, since later layers may change what it follows from."""
    entry = swap_data(entries_in(written.values).get(place, {}), data)
    model = model_of(components("dataset")[entry["type"]])
    stale = [name for name in entry if _derived(model, name) and written.origin((*place, "data", name)) is DEFAULT]
    return entry | dict.fromkeys(stale)
