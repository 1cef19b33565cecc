"""Scores a trained system, or a folder of images."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from zoo.core.catalogue import components
from zoo.core.errors import ArgumentError, ZooError, suggest
from zoo.core.specs.building import create
from zoo.core.specs.document import REMOVE
from zoo.core.specs.models import model_of
from zoo.core.specs.resolving import resolve, swap_data
from zoo.core.specs.spec import Spec
from zoo.core.specs.stored import check_namesakes
from zoo.datasets.image_folder import native_shape
from zoo.metrics.base import NotMeasurableError, Score, Subject
from zoo.metrics.extraction import ImageFiles
from zoo.systems.image_system import ImageSystem
from zoo.trained.loading import Drawing, ready_system
from zoo.training.lineage import seen_by
from zoo.training.run import Run
from zoo.training.weights import holds_model

MetricLike = str | Mapping[str, Any]

PUBLISHED_NAMES = {"fid": "frechet", "is": "inception_score", "nll": "bits_per_dim"}


def score(
    source: str,
    metrics: Sequence[MetricLike],
    settings: Mapping[str, Any],
    drawing: Drawing,
    *,
    data: str | None,
    seed: int,
    device: torch.device,
) -> list[Score]:
    """Scores a source as `evaluate` describes. `settings` go to each metric that takes them."""
    if holds_model(source):
        system: Any = ready_system(source, drawing, device)
        run = Run(Path(source).expanduser())  # only the run folder knows where the data was
        check_namesakes(run.path)
        spec = (
            resolve(run.spec_file, _without_loggers(system.spec)).spec if run.spec_file.is_file() else system.spec
        ).model_dump(mode="json")
        shape: dict[str, Any] = {}
        if isinstance(system, ImageSystem):
            shape = {"size": system.size, "channels": system.channels}
        dataset, listed = _dataset(spec["data"] or shape, data), spec["metrics"]
        seen = seen_by(system, source)
        if data is not None and seen.unknown and run.spec_file.is_file():
            seen = seen.found_in(_dataset(spec["data"] or {}, None))
        subject = Subject(system, dataset, seed, replaced=data is not None, seen=seen)
    elif drawing.sampler is not None or drawing.compile:
        raise ZooError(f"{source} holds no model, so it has no sampler and nothing to compile.")
    else:
        shape, listed = native_shape(Path(source)), {}
        system = ImageFiles(Path(source), shape["size"], shape["channels"], device)
        subject = Subject(system, _dataset(shape, data), seed, replaced=True)

    chosen = metrics or listed or system.usual_metrics
    entries = _with_settings([_entry(metric, listed) for metric in chosen], settings)
    built = [(entry["type"], create("metric", entry)) for entry in entries]
    for name, metric in built:  # every refusal comes before any long work
        with _blaming(name, source):
            metric.check(system)
            metric.fetch(subject)
    scores = []
    for name, metric in built:
        with _blaming(name, source):
            scores += subject.scores(metric)
    return scores


def _without_loggers(spec: Spec) -> dict[str, Any]:
    """Overrides that drop the loggers of a spec and its stages, so that a missing plugin blocks no score."""
    inner = {name: _without_loggers(stage) for name, stage in spec.stages.items()}
    return {"loggers": REMOVE} | {f"stages.{name}.{path}": REMOVE for name, paths in inner.items() for path in paths}


@contextmanager
def _blaming(metric: str, source: str) -> Iterator[None]:
    try:
        yield
    except (ArgumentError, NotMeasurableError) as error:
        raise ZooError(f"{metric} cannot score {source}: {getattr(error, 'reason', error)}") from error


def _dataset(entry: dict[str, Any], data: str | None) -> Any:
    entry = entry if data is None else swap_data(entry, data)
    return create("dataset", entry) if "type" in entry else None


def _entry(metric: MetricLike, listed: Mapping[str, Any]) -> dict[str, Any]:
    """A metric's entry, from its name in the spec, its type, or the entry itself."""
    entry = dict(metric) if isinstance(metric, Mapping) else listed.get(str(metric), {"type": metric})
    name, known = str(entry.get("type")), components("metric")
    if name not in known:
        advice = suggest(PUBLISHED_NAMES.get(name.lower(), name), {*known, *listed})
        raise ZooError(f'There is no metric "{name}". {advice}')
    return entry


def _with_settings(entries: list[dict[str, Any]], settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    fields = [model_of(components("metric")[entry["type"]]).model_fields for entry in entries]
    if unused := sorted(settings.keys() - set().union(*fields)):
        raise ZooError(f"None of the metrics {', '.join(entry['type'] for entry in entries)} takes --{unused[0]}.")
    return [
        entry | {name: value for name, value in settings.items() if name in taken}
        for entry, taken in zip(entries, fields, strict=True)
    ]
