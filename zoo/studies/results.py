"""Reads a study's runs into the rows of its table."""

import math
from collections import Counter
from typing import Any

from zoo.core.errors import ZooError, brief, suggest
from zoo.metrics.base import Score
from zoo.studies.findings import Findings, Row
from zoo.studies.folder import StudyFolder
from zoo.studies.manifest import Manifest, Variant
from zoo.studies.outcomes import Outcome
from zoo.studies.scores import LOGGED, Label, final_scores, matching, titles
from zoo.studies.statistics import Estimate, estimate
from zoo.studies.tables import FORMATS

UNCLEAR = "includes zero"
MIXED = "protocols differ"
OTHER_DATA = "data differs"
TIED = "tied seeds"
SURVIVORS = "survivors only"
INCOMPLETE = "incomplete"
FAILURES = {"diverged", "collapsed", "failed", "not finite"}


class Results(Findings):
    """A study's table. It can stand wherever the path of its folder can."""

    def __fspath__(self) -> str:
        return str(self.path)

    def table(self, form: str = "markdown") -> str:
        """The table as "markdown", "latex", "csv" or "json"."""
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
    named = titles(run for runs in scores.values() for run in runs.values())
    notes: list[str] = []
    rows, pairs = [], []
    for title in _chosen(named, manifest.scores, notes) or ["(no scores)"]:
        block = [_row(title, name, outcomes[name], _titled(title, named, scores[name]), notes) for name in outcomes]
        rows += block
        metrics = {label.metric for label in named if named[label] == title}
        for row in block[1:]:
            if reason := _obstacle(row, block[0], manifest.variants[row.variant], outcomes, metrics, notes):
                row.verdict = row.verdict or reason
            else:
                row.verdict = row.verdict or _reservation(row, block[0])
                pairs.append((row, [row.values[seed] - block[0].values[seed] for seed in _pairs(row, block[0])]))
        block[0].verdict = block[0].verdict or "baseline"
    comparisons = sum(len(gaps) > 1 for _, gaps in pairs)
    for row, gaps in pairs:
        row.difference = estimate(gaps, comparisons)
        row.verdict = row.verdict or _verdict(row.difference, row.is_sampled)
    notes = [*_method(comparisons, manifest), *_troubles(outcomes), *notes]
    return Results(folder.path, manifest, outcomes, rows, comparisons, list(dict.fromkeys(notes)))


def _chosen(named: dict[Label, str], wanted: list[str] | None, notes: list[str]) -> list[str]:
    """The titles of the table's blocks. A logged value was asked for by name, so it always has one."""
    labels = list(named)
    if wanted is not None and named:
        for name in [name for name in wanted if not matching(name, named)]:
            notes.append(f"No run has the score {brief(name)}. They have: {'; '.join(dict.fromkeys(named.values()))}.")
        labels = [label for name in wanted for label in matching(name, named)]
        labels += [label for label in named if label.metric == LOGGED]
    return list(dict.fromkeys(named[label] for label in labels))


def _titled(title: str, named: dict[Label, str], runs: dict[int, dict[Label, Score]]) -> dict[int, Score | None]:
    return {seed: next((s for label, s in run.items() if named[label] == title), None) for seed, run in runs.items()}


def _row(
    label: str, variant: str, outcomes: dict[int, Outcome], runs: dict[int, Score | None], notes: list[str]
) -> Row:
    kept = {seed: score for seed, score in runs.items() if score and math.isfinite(score.value)}
    lost = {
        seed: "not finite" if runs.get(seed) else "not scored" if seed in runs else outcome.state
        for seed, outcome in outcomes.items()
        if seed not in kept
    }
    stale = any(outcome.stale for outcome in outcomes.values())
    status = [f"{len(kept)} of {len(outcomes)}" if lost else str(len(kept))]
    status += [f"{count} {state}" for state, count in Counter(lost.values()).items()]
    status += ["stale"] if stale else []
    values = {seed: score.value for seed, score in kept.items()}
    row = Row(label, variant, ", ".join(status), values, stale=stale, lost=lost)
    row.is_sampled = any(score.error for score in kept.values())
    notes += [f"{label}: {caveat}." for score in kept.values() for caveat in score.caveats]
    protocols = [{key: value for key, value in s.protocol.items() if key != "seed"} for s in kept.values()]
    if not kept:
        row.verdict = "failed" if FAILURES.intersection(lost.values()) else "no result"
    elif keys := _differing(protocols):
        row.verdict = MIXED
        notes.append(f"{label}: the seeds of {brief(variant)} differ in {', '.join(keys)}, so they have no mean.")
    else:
        row.protocol, row.mean = protocols[0], estimate(list(row.values.values()))
        row.verdict = "stale" if stale else ""
    return row


def _pairs(row: Row, baseline: Row) -> list[int]:
    return [seed for seed in row.values if seed in baseline.values]


def _obstacle(
    row: Row,
    baseline: Row,
    variant: Variant,
    outcomes: dict[str, dict[int, Outcome]],
    metrics: set[str],
    notes: list[str],
) -> str | None:
    """Why a row has no difference from the baseline, if it has none. `metrics` are those that give its score."""
    if row.mean is None:
        return row.verdict
    if variant.same_as:
        return f"same as {variant.same_as}"
    if baseline.mean is None or not (seeds := _pairs(row, baseline)):
        return "no baseline"
    keys = [key for key in _differing([row.protocol, baseline.protocol]) if key not in _ablated(variant)]
    settings = [path for path in variant.changes if path.startswith(tuple(f"metrics.{name}." for name in metrics))]
    if keys or settings:
        notes.append(f"{row.score}: {brief(row.variant)} and the baseline differ in {', '.join(keys or settings)}.")
        return MIXED
    # A score that names the data that it was measured on has passed above, whatever the training data.
    mine, theirs = outcomes[row.variant], outcomes[baseline.variant]
    if "data" not in row.protocol and any(mine[seed].data != theirs[seed].data for seed in seeds):
        notes.append(f"{row.score}: {brief(row.variant)} and the baseline were scored on different data.")
        return OTHER_DATA
    return None


def _reservation(row: Row, baseline: Row) -> str:
    """Why a difference earns no verdict, if it earns none."""
    lost = {*row.lost.values(), *baseline.lost.values()}
    if baseline.stale:
        return "stale"
    if lost & FAILURES:
        return SURVIVORS
    return INCOMPLETE if lost else ""


def _ablated(variant: Variant) -> set[str]:
    """The names that it sets in the system, such as "sampler". In a protocol, they are what is being compared."""

    def names(*starts: str) -> set[str]:
        return {key for path in variant.changes if path.startswith(starts) for key in path.split(".")}

    # The system copies such values as the data's size.
    return names("system.", "train.precision", "train.steps") - names("data.")


def _differing(protocols: list[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for protocol in protocols for key in protocol)
    return [key for key in keys if any(protocol.get(key) != protocols[0].get(key) for protocol in protocols)]


def _verdict(difference: Estimate, is_sampled: bool) -> str:
    if difference.bounds is None:
        return "one seed"
    low, high = difference.bounds
    if is_sampled and low == high != 0:  # a count of few samples can differ equally under every seed, by chance
        return TIED
    return "higher" if low > 0 else "lower" if high < 0 else UNCLEAR


def _method(comparisons: int, manifest: Manifest) -> list[str]:
    if len(manifest.seeds) == 1:
        return ["One seed gives no interval."]
    corrected = f", widened so that the {comparisons} of them hold together (Bonferroni)" if comparisons > 1 else ""
    return [f"Intervals are Student's t at 95%. Those of the differences are paired by seed{corrected}."]


def _troubles(outcomes: dict[str, dict[int, Outcome]]) -> list[str]:
    runs = [(name, seed, outcome) for name, each in outcomes.items() for seed, outcome in each.items()]
    notes = [f"{brief(name)}, seed {seed}: {outcome.trouble}." for name, seed, outcome in runs if outcome.trouble]
    if notes:
        notes.append("Means and differences leave those runs out, which may flatter the rest, so they get no verdict.")
    releases = sorted({each.record["versions"]["speczoo"] for _, _, each in runs if "versions" in each.record})
    if len(releases) > 1:
        notes.append(f"The runs come from speczoo {' and '.join(releases)}. Its changelog says where results differ.")
    if changed := sorted({label for _, _, outcome in runs for label in outcome.stale}):
        notes.append(f"Stale: these runs used other code for {', '.join(changed)}. Renew them with --refresh.")
    return notes
