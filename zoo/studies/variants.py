"""Turns a study into the spec of each variant under each seed."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from zoo.core.errors import Place, Problem, SpecError, brief, dotted, suggest
from zoo.core.specs.data import check_one_source
from zoo.core.specs.document import REMOVE
from zoo.core.specs.layers import Layer, Origin, ancestors, locate, overrides_layer
from zoo.core.specs.resolving import Resolved, data_entries, data_layers, insisting, resolve_layers
from zoo.studies.file import MAX_RUNS, Change, Study, StudyLike, read_study

BASE = "base"
SETTABLE = ("base", "baseline", "seeds", "logged", "scores")
"""The keys of a study that an override sets. Any other override goes to the base."""


@dataclass(frozen=True)
class Design:
    """A study, laid out.

    Args:
        file: Where it was read from, if from a file.
        variants: The layers of each variant's spec, the baseline first.
    """

    file: Path | None
    study: Study
    origin: Origin
    variants: dict[str, list[Layer]]

    @property
    def name(self) -> str:
        return self.file.stem if self.file else "study"

    @property
    def baseline(self) -> str:
        return next(iter(self.variants))

    def resolve(self, variant: str, seed: int) -> Resolved:
        return resolve_layers([*self.variants[variant], Layer({"seed": seed}, self.origin)], self.origin, [])


def lay_out(source: StudyLike, overrides: Mapping[str, Any] | None = None, data: str | None = None) -> Design:
    """Reads a study. `overrides` change its base, and so lie under the variants. `data` holds for all of them."""
    overrides = dict(overrides or {})
    if isinstance(overrides.get("base"), str | Path):  # from the working folder, like any path in an override
        overrides["base"] = locate(overrides["base"]).resolve()
    study, origin = read_study(source, {key: overrides.pop(key) for key in SETTABLE if key in overrides})
    reader = _Reader(study, origin)
    files, settings = reader.base(), reader.unseeded(overrides_layer(overrides, Origin("override"), reader.problems))
    base = [*files, settings]
    variants = {name: reader.over(base, name, changes) for name, changes in reader.variants().items()}
    if reader.problems:
        raise SpecError(reader.problems)
    if data is not None:
        variants = _on_data(data, files, variants)
    return Design(locate(source) if isinstance(source, str | Path) else None, study, origin, variants)


def _on_data(data: str, base: list[Layer], variants: dict[str, list[Layer]]) -> dict[str, list[Layer]]:
    """It goes under the variants, so that they can set its arguments, and again over any that hides it."""
    named = {
        f"{dotted((*place, 'data'))} of the variant {brief(name)}": entry
        for name, layers in variants.items()
        for place, entry in data_entries(layers).items()
        if "type" in entry
    }
    check_one_source(data, named)
    under, found = [*base, *data_layers(data, base)], {}
    for name, layers in variants.items():
        over = [*under, *layers[len(base) :]]
        found[name] = [*over, *insisting(data, layers, over)]
    return found


class _Reader:
    def __init__(self, study: Study, origin: Origin) -> None:
        self.study, self.origin = study, origin
        self.problems: list[Problem] = []

    def base(self) -> list[Layer]:
        top = self.layer(self.study.base, self.origin)
        layers = [*ancestors(top, self.problems), top]
        metrics = self.study.metrics
        if isinstance(metrics, list):
            known = resolve_layers(layers, self.origin, []).spec.metrics
            added = {name: {"type": name} for name in metrics if name not in known}
            layers.append(Layer({"metrics": dict.fromkeys(known.keys() - metrics, REMOVE) | added}, self.origin))
        elif metrics is not None:  # first a null, so that they replace the base's instead of merging with them
            layers += [Layer({"metrics": value}, self.origin) for value in (None, metrics)]
        return layers

    def variants(self) -> dict[str, list[Change]]:
        """The changes that make each variant, the baseline first."""
        study, found = self.study, {}
        axes = [self.levels(name, axis) for name, axis in study.axes.items()]
        runs = (len(study.variants) + (math.prod(map(len, axes)) if axes else 0)) * len(study.seeds)
        if runs > MAX_RUNS:
            raise SpecError([Problem(self.origin.name, (), f"it makes {runs:,} runs, and at most {MAX_RUNS:,} fit.")])
        named: list[tuple[str, list[Change]]] = [(name, [change]) for name, change in study.variants.items()]
        for cell in product(*axes) if axes else ():
            named.append((", ".join(name for name, _ in cell), [change for _, change in cell]))
        for name, changes in named:
            if name in found:
                self.refuse(("axes",), f"two variants are called {brief(name)}. Remove or rename one.")
            if not name.strip() or not name.isprintable():
                self.refuse(("variants",), f"{brief(name)} cannot name a variant. Use one line of visible text.")
            found[name] = changes
        baseline = BASE if study.baseline is None else study.baseline
        if baseline not in (*found, BASE):
            self.refuse(("baseline",), f"no variant is called {brief(baseline)}. {suggest(baseline, [*found, BASE])}")
        return {baseline: []} | found

    def levels(self, axis: str, values: list[Any] | dict[str, Change]) -> list[tuple[str, Change]]:
        """The name and the change of each step along an axis."""
        if isinstance(values, dict):
            return list(values.items())
        paths, levels = _paths(axis), []
        for index, value in enumerate(values):
            row = value if len(paths) > 1 else [value]
            if not isinstance(row, list) or len(row) != len(paths):
                self.refuse(("axes", axis, index), f"give a list with a value for each of the {len(paths)} paths.")
                continue
            change: Change = dict(zip(paths, row, strict=True))
            name = ", ".join(f"{self.short(path)}={_label(each)}" for path, each in zip(paths, row, strict=True))
            levels.append((name, change))
        return levels

    def short(self, path: str) -> str:
        """The shortest ending of an axis's path that no other has. A bare "type" says too little."""
        others = {f".{each}" for axis in self.study.axes for each in _paths(axis)} - {f".{path}"}
        keys = path.removesuffix(".type").split(".")
        endings = (".".join(keys[start:]) for start in reversed(range(len(keys))))
        return next((end for end in endings if not any(other.endswith(f".{end}") for other in others)), path)

    def over(self, base: list[Layer], name: str, changes: list[Change]) -> list[Layer]:
        """Lays changes over the base as `extends` would: each file once, parents first."""
        layers = list(base)
        for change in changes:
            top = self.layer(change, Origin(f"{self.origin.name}, variant {brief(name)}", self.origin.folder))
            files = ancestors(top, self.problems)
            for file in files:
                # The base stands in for the whole spec that an ablation extends, even if it does not extend it too.
                is_root = file is not files[-1] and "extends" not in file.values
                stood_in = is_root and _system_type([file]) is not None and _system_type([file]) == _system_type(base)
                if not stood_in and all(file.origin.name != layer.origin.name for layer in layers):
                    layers.append(file)
            layers.append(self.unseeded(top))
        return layers

    def layer(self, change: Change, origin: Origin) -> Layer:
        return overrides_layer({"extends": change} if isinstance(change, str) else change, origin, self.problems)

    def unseeded(self, layer: Layer) -> Layer:
        if "seed" in layer.values:
            message = 'all variants share the study\'s seeds. Set "seeds" instead, such as seeds=[0,1,2].'
            self.problems.append(Problem(layer.origin.name, ("seed",), message))
        return layer

    def refuse(self, place: Place, message: str) -> None:
        self.problems.append(Problem(self.origin.name, place, message))


def _paths(axis: str) -> list[str]:
    return [path.strip() for path in axis.split(",")]


def _label(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"type"}:
        value = value["type"]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _system_type(layers: list[Layer]) -> Any:
    systems = (layer.values.get("system") for layer in reversed(layers))
    return next((system["type"] for system in systems if isinstance(system, dict) and "type" in system), None)
