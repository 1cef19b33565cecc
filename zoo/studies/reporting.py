"""Gathers what runs and studies have written into a page. It never trains, samples or scores."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError, brief, dotted
from zoo.core.runtime.files import write_text
from zoo.core.specs.document import walk
from zoo.core.specs.provenance import changed_sources
from zoo.reports.charts import Chart, chart
from zoo.reports.page import SIGNATURE, Page, Table
from zoo.studies.changes import changes
from zoo.studies.folder import StudyFolder
from zoo.studies.manifest import Manifest
from zoo.studies.outcomes import collapse_of
from zoo.studies.results import Results, read_results
from zoo.studies.scores import final_scores, titles
from zoo.studies.tables import FORMATS, HEADER, blocks
from zoo.training.run import Run, preview_parts

REPORT = "report.html"
PICTURED_SEEDS = 3


def write_report(sources: Sequence[Path], out: Path | None = None) -> Path:
    """Of one study or of any number of runs. By default it goes into a lone folder, or else the working folder."""
    studies = [folder for folder in map(StudyFolder, sources) if folder.is_study]
    if not sources or (studies and len(sources) > 1):
        raise ZooError("A report covers one study, or one or more runs. A study's runs are in its runs/ folder.")
    for path in [] if studies else sources:
        if not Run(path).record:
            raise ZooError(f"{path} is not the folder of a run or of a study.")
    out = out or (sources[0] / REPORT if len(sources) == 1 else Path(REPORT))
    out = out / REPORT if out.is_dir() else out
    if out.exists() and SIGNATURE.encode() not in out.read_bytes()[:500]:
        raise ZooError(f"{out} exists and is not a report. Choose another --out.")
    if studies:
        results = read_results(studies[0], studies[0].read())
        if out.parent == results.path:
            _write_tables(results)
        _study_page(results).save(out)
    else:
        _runs_page([Run(path) for path in dict.fromkeys(sources)]).save(out)
    return out


def write_run_report(run: Run) -> None:
    _runs_page([run]).save(run.path / REPORT)


def publish(folder: StudyFolder, manifest: Manifest) -> Results:
    """Writes a study's tables and report as its runs stand now."""
    with folder.locked("results"):  # or a job that read earlier could write later
        results = read_results(folder, manifest)
        _write_tables(results)
        _study_page(results).save(folder.path / REPORT)
    return results


def _write_tables(results: Results) -> None:
    for suffix, writer in FORMATS.values():
        write_text(results.path / f"results.{suffix}", writer(results))
    for outcome in [each for runs in results.outcomes.values() for each in runs.values() if each.stale]:
        write_run_report(outcome.run)  # its own page dates from before the change


def _study_page(results: Results) -> Page:
    manifest = results.manifest
    variants = []
    for name, variant in manifest.variants.items():
        first, *rest = [(path, *pair) for path, pair in variant.changes.items()] or [("", "", "")]
        cost = (f"{variant.parameters:,}", f"{variant.flops / 1e9:,.2f}")
        variants.append([(name, *cost, *first), *(("", "", "", *change) for change in rest)])
    runs = {name: [outcome.run for outcome in each.values()] for name, each in results.outcomes.items()}
    galleries: dict[str, list[tuple[str, Path]]] = {}
    for seed in manifest.seeds[:PICTURED_SEEDS]:
        previews = _galleries({name: each[seed].run for name, each in results.outcomes.items()})
        galleries |= {f"{title}, seed {seed}": pictures for title, pictures in previews.items()}
    named = {f"{name}, seed {seed}": o for name, each in results.outcomes.items() for seed, o in each.items()}
    states: dict[str, str] = {name: outcome.state for name, outcome in named.items() if outcome.trouble}
    records = _records({name: outcome.run for name, outcome in named.items()}, states)
    protocols: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in results.rows:
        if row.protocol:
            protocols[row.score, _protocol(row.protocol)].append(row.variant)
    measured = [
        (score, "all" if len(names) == len(runs) else "; ".join(names), text)
        for (score, text), names in protocols.items()
    ]
    return Page(
        title=manifest.name,
        description=manifest.description,
        alerts=[
            *(f"Left out: {name}: {outcome.trouble}." for name, outcome in named.items() if outcome.trouble),
            *(note for note in results.notes if note.startswith("Stale")),
        ],
        tables=[
            Table("Results", HEADER, blocks(results), results.notes),
            Table("Variants", ("variant", "parameters", "GFLOP a step", "changes", "from", "to"), variants),
        ],
        legend=list(runs),
        charts=_charts(list(runs.values())),
        galleries=galleries,
        details=[Table("Protocols", ("score", "variants", "protocol"), [measured]), *records],
    )


def _runs_page(runs: list[Run]) -> Page:
    parent = os.path.commonpath([run.path.resolve().parent for run in runs])
    named = {run.path.resolve().relative_to(parent).as_posix(): run for run in runs}
    stale = {name: changed for name, run in named.items() if (changed := changed_sources(run.record))}
    scores: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    final = {name: final_scores(run) for name, run in named.items()}
    called = titles(final.values())
    for name, found in final.items():
        for label, score in found.items():
            figure, title = f"{score.figure} (stale)" if name in stale else score.figure, called[label]
            scores[title].append((title, name, figure, _protocol(score.protocol), "; ".join(score.caveats)))
    collapses = {name: collapse_of(run) or run.record.get("stage_collapse") for name, run in named.items()}
    # Only figures of one protocol stand together.
    alike = [[row for row in rows if row[3] == text] for rows in scores.values() for text in {r[3]: 0 for r in rows}]
    specs = {name: run.record["spec"] for name, run in named.items() if "spec" in run.record}
    first: dict[str, Any] = next(iter(specs.values()), {})
    if len(named) > 1:
        rows = [[(name, path, *pair) for path, pair in changes(first, spec).items()] for name, spec in specs.items()]
        spec = Table(f"Differences from {next(iter(specs), '')}", ("run", "path", "from", "to"), [*filter(None, rows)])
    else:
        leaves = [(place, value) for place, value in walk(first) if not isinstance(value, dict)]
        values = [(dotted(p), brief(value, 200)) for p, value in leaves if all(isinstance(key, str) for key in p)]
        spec = Table("Spec", ("path", "value"), [values])
    return Page(
        title=", ".join(named),
        description=first.get("description", "") if len(named) == 1 else "",
        alerts=[
            *(f"{name}: {collapse}." for name, collapse in collapses.items() if collapse),
            *(f"Stale: {name} used other code for {', '.join(labels)}." for name, labels in stale.items()),
        ],
        tables=[
            *_records(named, {}),
            Table("Scores", ("score", "run", "value", "protocol", "caveats"), alike),
        ],
        legend=list(named),
        charts=_charts([[run] for run in runs]),
        galleries=_galleries(named),
        details=[spec],
    )


def _records(runs: Mapping[str, Run], states: Mapping[str, str]) -> list[Table]:
    """`states` stand in place of the runs' own."""
    facts, warnings = [], []
    for name, run in runs.items():
        record = run.record
        status = states.get(name) or record.get("status", "not started")
        if changed_sources(record):
            status += ", stale"
        facts.append((name, status, *(str(record.get(key, "")) for key in ("step", "device", "precision", "identity"))))
        warnings += [(name, str(row["step"]), row["warning"]) for row in run.metrics if "warning" in row]
        if run.status in ("diverged", "failed") and "error" in record:
            warnings.append((name, "", record["error"]))
    return [
        Table("Runs", ("run", "status", "step", "device", "precision", "identity"), [facts]),
        Table("Warnings", ("run", "step", "warning"), [warnings]),
    ]


def _charts(groups: Sequence[Sequence[Run]]) -> list[Chart]:
    """A chart for each logged value and for each score that was taken more than once, with a colour for each group."""
    curves: dict[str, dict[int, list[list[tuple[float, float]]]]] = defaultdict(lambda: defaultdict(list))
    for colour, runs in enumerate(groups):
        for run in runs:
            logged, scored = defaultdict(list), defaultdict(list)
            for row in run.metrics:
                if "metric" in row:
                    scored[f"{row['metric']}: {row['name']}"].append((row["step"], row["value"]))
                    continue
                for name, value in row.items():
                    if name != "step" and isinstance(value, int | float):
                        logged[name].append((row["step"], value))
            for name, points in ({name: p for name, p in scored.items() if len(p) > 1} | logged).items():
                curves[name][colour].append(points)
    return [drawn for name in sorted(curves, key=lambda name: "/" in name) if (drawn := chart(name, curves[name]))]


def _galleries(runs: Mapping[str, Run]) -> dict[str, list[tuple[str, Path]]]:
    """Each run's latest preview of each name. Previews are drawn from fixed seeds, so they compare."""
    galleries = defaultdict(list)
    for label, run in runs.items():
        latest = {}
        for file in run.previews:
            name, step = preview_parts(file)
            latest[f"{name}, animated" if file.suffix == ".gif" else name] = (f"{label}, step {step:,}", file)
        for name, picture in latest.items():
            galleries[name].append(picture)
    return galleries


def _protocol(protocol: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {v if isinstance(v, str) else brief(v, 200)}" for key, v in protocol.items())
