"""A run's last scores, and the names that they go by in a table."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from zoo.metrics.base import Score
from zoo.training.run import Run

LOGGED = "logged"


class Label(NamedTuple):
    """The name of a metric in the spec, or `LOGGED`, and that of one of its scores."""

    metric: str
    name: str


def final_scores(run: Run, logged: Iterable[str] = ()) -> dict[Label, Score]:
    """The scores of a run's last step, and the named values of its last logged row."""
    step = run.record.get("step")
    last = {name: row[name] for row in run.metrics if row["step"] == step and "metric" not in row for name in row}
    scores = {Label(LOGGED, name): Score(name, last[name], _stretch(run)) for name in logged if name in last}
    return scores | {Label(metric, score.name): score for metric, score in run.scores}


def _stretch(run: Run) -> dict[str, str]:
    """The steps that the last row is a mean of. Every interval ends a row."""
    step, train = run.record["step"], run.record["spec"]["train"]
    ends = [(step - 1) // every * every for name, every in train.items() if name.endswith("_every") and every]
    return {"steps": f"{max(ends, default=0) + 1} to {step}"}


def titles(runs: Iterable[Collection[Label]]) -> dict[Label, str]:
    """What to call each score of some runs: by its name, after its metric's where any run has two of that name."""
    found: list[Label] = []
    shared: set[str] = set()
    for labels in runs:
        found += labels
        shared |= {name for name, count in Counter(label.name for label in labels).items() if count > 1}
    return {label: f"{label.metric}: {label.name}" if label.name in shared else label.name for label in found}


def matching(wanted: str, labels: Collection[Label]) -> list[Label]:
    """Those that an entry of "scores" keeps: with that name or, failing any, with it before brackets."""
    names = {label: (label.name, f"{label.metric}: {label.name}") for label in labels}
    exact = [label for label in labels if wanted in names[label]]
    return exact or [label for label in labels if any(name.startswith(f"{wanted}[") for name in names[label])]
