"""The five systems at a size that takes a moment, and what is compared between their runs."""

import json
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

import registry
from tests.support import TINY_AGENT, TINY_DDPM, tiny
from zoo.training.learner import Learner

SYSTEMS = {
    "ddpm": TINY_DDPM | {"metrics": {"nll": {"type": "bits_per_dim", "samples": 2, "terms": 2}}},
    **{name: tiny(name) for name in ("ogan", "latent_directions", "mi_stackgan")},
    "m2dm": tiny("m2dm", "m2dm_dynamic"),
}
OVERRIDES = {"m2dm": TINY_AGENT | {"data.max_frames": 12, "data.count": 12}, "mi_stackgan": {"metrics": "$remove"}}


def spec_of(name, overrides=None, **train):
    """A system's resolved spec, with the same settings in its own `train` and in every stage's."""

    def changed(spec):
        stages = {name: changed(stage) for name, stage in spec["stages"].items()}
        return spec | {"train": spec["train"] | train, "stages": stages}

    return changed(_resolved(name, json.dumps(overrides or {})).model_dump(mode="json"))


@cache
def _resolved(name, overrides):
    return registry.resolve(SYSTEMS[name], OVERRIDES.get(name, {}) | json.loads(overrides))


def types_in(spec):
    """The systems that a spec trains, in order."""
    inner = [name for stage in spec["stages"].values() for name in types_in(stage)]
    return list(dict.fromkeys([*inner, spec["system"]["type"]]))


def runs_in(folder):
    """The run in `folder/run` and its stages, by name."""
    paths = sorted(record.parent for record in Path(folder).rglob("run.json") if ".partial" not in str(record))
    return {path.name.rsplit("-", 1)[0]: registry.Run(path) for path in paths}


def untimed(run):
    return [{name: value for name, value in row.items() if name != "seconds/step"} for row in run.metrics]


def outcome(folder):
    """All that must not depend on how often the runs in a folder were interrupted."""
    return {
        name: {
            "status": run.status,
            "weights": run.weights.read_bytes(),
            "log": untimed(run),
            "previews": {path.name: path.read_bytes() for path in run.previews},
            "leftovers": list(run.path.rglob(".partial*")),
        }
        for name, run in runs_in(folder).items()
    }


def at_step(monkeypatch, step, action, system=None):
    """Does something, once, just before a step of the named system, or of the first to get there."""
    take_step, pending = Learner.take_step, [action]

    def hooked(self, parts):
        if self.step + 1 == step and pending and system in (None, self.system.spec.system.type):
            pending.pop()(self)
        return take_step(self, parts)

    monkeypatch.setattr(Learner, "take_step", hooked)


def crash(_learner):
    raise MemoryError


@contextmanager
def full_disk(room=10_000):
    """Yields a function that makes the operating system refuse to grow any file past some bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
