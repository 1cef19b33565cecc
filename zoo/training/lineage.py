"""Finds out what data stored weights were trained on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.datasets.seen import Seen
from zoo.systems.base import System
from zoo.training.run import Run

SEEN_FILE = "trained_on.json"


def seen_by_run(run: Run) -> Seen:
    """A run that kept no keys still has its fingerprints, by which data that is unchanged is known again."""
    if (path := run.path / SEEN_FILE).is_file():
        return Seen.read(path)
    return Seen(dict.fromkeys(began_with(run)))


def seen_by(system: System, source: str) -> Seen:
    """Of a system that was opened from `source`. Away from its run folder, only fingerprints are known."""
    path = Path(source).expanduser()
    run = Run(path if path.is_dir() else path.parent)
    own = Seen(dict.fromkeys(filter(None, [system.trained_on, *system.trained_before])))
    recorded = seen_by_run(run) if run.spec_file.is_file() else Seen()
    return recorded if own.splits.keys() <= recorded.splits.keys() else own


def began_with(run: Run) -> list[str]:
    """The fingerprints of all that a run and its stages point at. That of weights stands for whatever trained them."""
    return _sources(run.record.get("fingerprints", {}))


def _sources(fingerprints: Mapping[str, Any]) -> list[str]:
    own = [fingerprints[name] for name in ("data", "init", "weights") if fingerprints.get(name)]
    own += fingerprints.get("pretrained", {}).values()
    return own + [each for stage in fingerprints.get("stages", {}).values() for each in _sources(stage)]
