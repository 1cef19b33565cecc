"""Reads a study's runs into the rows of its table."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError, brief, suggest
from zoo.metrics.base import Score
from zoo.studies.folder import Manifest, Outcome, StudyFolder, Variant
from zoo.studies.statistics import Estimate, estimate
from zoo.training.run import Run

UNCLEAR = "includes zero"
MIXED = "protocols differ"


@dataclass
class Row:
    """One score of one variant.

    Args:
        status: How many of its runs count, what became of the others, and whether any is stale.
        values: By seed.
        protocol: How the values were measured, apart from their seeds.
        mean: With its 95% interval.
        difference: From the baseline, seed by seed, with its corrected 95% interval.
        verdict: "higher" or "lower" than the baseline, "includes zero", or why there is no comparison.
    """

    score: str
    variant: str
    status: str
    values: dict[int, float] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    stale: bool = False
    mean: Estimate | None = None
    difference: Estimate | None = None
    verdict: str = ""


@dataclass(frozen=True)
class Results:
    """A study's table.

    Args:
        path: The study folder.
        outcomes: Each variant's runs, by seed.
        comparisons: How many intervals of differences the table holds, which is what each is corrected for.
        notes: What a reader of the table must know: the method, failures, staleness and caveats.
    """

    path: Path
    manifest: Manifest
    outcomes: dict[str, dict[int, Outcome]]
    rows: list[Row]
    comparisons: int
    notes: list[str]

    def __fspath__(self) -> str:
        return str(self.path)

    def table(self, form: str = "markdown") -> str:
        """The table as "markdown", "latex", "csv" or "json"."""
        from zoo.studies.tables import FORMATS  # which imports this module

        if form not in FORMATS:
            raise ZooError(f"There is no format {brief(form)}. {suggest(form, FORMATS)}")
        return FORMATS[form][1](self)


def read_results(folder: StudyFolder, manifest: Manifest) -> Results:
    outcomes = {
        name: {seed: folder.outcome(trial) for seed, trial in variant.trials.items()}
        for name, variant in manifest.variants.items()
    }
    scores = {
        name: {seed: final_scores(o.run, manifest.logged) for seed, o in runs.items() if o.state == "finished"}
        for name, runs in outcomes.items()
    }
    found = list(dict.fromkeys(label for runs in scores.values() for run in runs.values() for label in run))
    notes: list[str] = []
    rows, pairs = [], []
    labels = _chosen(found, manifest.scores, notes)
    for label in labels or ["(no scores)"]:
        block = [_row(label, name, outcomes[name], scores[name], notes) for name in manifest.variants]
        rows += block
        pairs += [(row, gaps) for row in block[1:] if (gaps := _paired(row, block[0], manifest, notes))]
        block[0].verdict = block[0].verdict or "baseline"
    comparisons = sum(len(gaps) > 1 for _, gaps in pairs)
    for row, gaps in pairs:
        row.difference = estimate(gaps, comparisons)
        row.verdict = row.verdict or _verdict(row.difference)
    notes = [*_method(comparisons, manifest), *_troubles(outcomes), *notes]
    return Results(folder.path, manifest, outcomes, rows, comparisons, list(dict.fromkeys(notes)))


def final_scores(run: Run, logged: Iterable[str] = ()) -> dict[str, Score]:
    """The scores of a run's last step, and the named values of its last logged row."""
    step = run.record.get("step")
    last = [row for row in run.metrics if row["step"] == step]
    counts = Counter(row["name"] for row in last if "metric" in row)
    scores = {}
    for row in last:
        if "metric" in row:
            label = row["name"] if counts[row["name"]] == 1 else f"{row['metric']}: {row['name']}"
            scores[label] = Score(label, row["value"], row["protocol"], row["error"], tuple(row["caveats"]))
        else:
            scores |= {name: Score(name, row[name], {}) for name in logged if name in row}
    return scores


def _chosen(found: list[str], wanted: list[str] | None, notes: list[str]) -> list[str]:
    if wanted is None or not found:
        return found
    matches = {name: [name] if name in found else [s for s in found if s.startswith(f"{name}[")] for name in wanted}
    for name in [name for name in wanted if not matches[name]]:
        notes.append(f"No run has the score {brief(name)}. They have: {'; '.join(found)}.")
    return list(dict.fromkeys(label for labels in matches.values() for label in labels))


def _row(
    label: str, variant: str, outcomes: dict[int, Outcome], runs: dict[int, dict[str, Score]], notes: list[str]
) -> Row:
    scored = {seed: scores[label] for seed, scores in runs.items() if label in scores}
    kept = {seed: score for seed, score in scored.items() if math.isfinite(score.value)}
    lost = Counter(
        "not finite" if seed in scored else "not scored" if seed in runs else outcome.state
        for seed, outcome in outcomes.items()
        if seed not in kept
    )
    stale = any(outcome.stale for outcome in outcomes.values())
    status = [f"{len(kept)} of {len(outcomes)}" if lost else str(len(kept))]
    status += [f"{count} {state}" for state, count in lost.items()] + ["stale"] * stale
    row = Row(label, variant, ", ".join(status), {seed: score.value for seed, score in kept.items()}, stale=stale)
    notes += [f"{label}: {caveat}." for score in kept.values() for caveat in score.caveats]
    protocols = [{key: value for key, value in s.protocol.items() if key != "seed"} for s in kept.values()]
    if not kept:
        row.verdict = "failed" if lost.keys() & {"diverged", "failed", "not finite"} else "no result"
    elif keys := _differing(protocols):
        row.verdict = MIXED
        notes.append(f"{label}: the seeds of {brief(variant)} differ in {', '.join(keys)}, so they have no mean.")
    else:
        row.protocol, row.mean = protocols[0], estimate(list(row.values.values()))
        row.verdict = "stale" if stale else ""
    return row


def _paired(row: Row, baseline: Row, manifest: Manifest, notes: list[str]) -> list[float]:
    """The differences from the baseline under each seed that both have. If there are none, the verdict says why."""
    variant = manifest.variants[row.variant]
    if row.mean is None:
        return []
    gaps = [value - baseline.values[seed] for seed, value in row.values.items() if seed in baseline.values]
    if variant.same_as:
        reason = f"same as {variant.same_as}"
    elif baseline.mean is None or not gaps:
        reason = "no baseline"
    elif keys := [key for key in _differing([row.protocol, baseline.protocol]) if key not in _ablated(variant)]:
        reason = MIXED
        notes.append(f"{row.score}: {brief(row.variant)} and the baseline differ in {', '.join(keys)}.")
    else:
        row.verdict = "stale" if baseline.stale else row.verdict
        return gaps
    row.verdict = row.verdict or reason
    return []


def _ablated(variant: Variant) -> set[str]:
    """The names that it sets in the system, such as "sampler". In a protocol, they are what is being compared."""

    def names(*starts: str) -> set[str]:
        return {key for path in variant.changes if path.startswith(starts) for key in path.split(".")}

    return names("system.", "train.precision") - names("data.")  # the system copies such values as the data's size


def _differing(protocols: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for protocol in protocols for key in protocol)
    return [key for key in keys if any(protocol.get(key) != protocols[0].get(key) for protocol in protocols)]


def _verdict(difference: Estimate) -> str:
    if difference.bounds is None:
        return "one seed"
    low, high = difference.bounds
    return "higher" if low > 0 else "lower" if high < 0 else UNCLEAR


def _method(comparisons: int, manifest: Manifest) -> list[str]:
    if len(manifest.seeds) == 1:
        return ["One seed gives no interval."]
    corrected = f", widened so that the {comparisons} of them hold together (Bonferroni)" if comparisons > 1 else ""
    return [f"Intervals are Student's t at 95%. Those of the differences are paired by seed{corrected}."]


def _troubles(outcomes: dict[str, dict[int, Outcome]]) -> list[str]:
    runs = [(name, seed, outcome) for name, each in outcomes.items() for seed, outcome in each.items()]
    notes = [
        f"{brief(name)}, seed {seed}: {' '.join(outcome.record.get('error', outcome.state).split()).split('. ')[0]}."
        for name, seed, outcome in runs
        if outcome.state in ("diverged", "failed")
    ]
    if notes:
        notes.append("Means and differences leave failed runs out, which flatters their variants.")
    if changed := sorted({label for _, _, outcome in runs for label in outcome.stale}):
        notes.append(f"Stale: these runs used other code for {', '.join(changed)}. Renew them with --refresh.")
    return notes
