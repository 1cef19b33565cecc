"""Commands that run studies and report on them."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from zoo.cli.options import AsJson, Data, Settings, out_file, overrides
from zoo.cli.output import flops_text, print_json, print_table

if TYPE_CHECKING:
    from zoo.studies.preflight import Preflight

app = Typer()


@app.command()
def study(
    file: Annotated[str, Argument(metavar="STUDY", help="A study file; specs/... also finds the bundled ones.")],
    out: Annotated[Path | None, Option(help="The study folder; by default runs/study-NAME.")] = None,
    settings: Settings = None,
    data: Data = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and time every variant, and train none.")] = False,
    jobs: Annotated[int, Option(help="How many runs train side by side, on a device each.")] = 1,
    shard: Annotated[str | None, Option(metavar="I/N", help="Train every Nth run, from number I < N.")] = None,
    refresh: Annotated[bool, Option("--refresh", help="Renew the runs whose code has changed.")] = False,
    form: Annotated[
        Literal["terminal", "markdown", "latex", "csv", "json"], Option("--format", help="What is printed.")
    ] = "terminal",
    as_json: AsJson = False,
) -> None:
    """Train every variant under every seed, and compare them. The same command again resumes."""
    from zoo.core.runtime.progress import note
    from zoo.studies import conducting, tables

    form = "json" if as_json else form
    conducting.check_launch(jobs, shard)
    ready = conducting.preflight(file, out, overrides(settings), data, refresh=refresh, dry=dry_run)
    if dry_run and form == "json":
        print_json(_preflight_json(ready))
    elif dry_run or ready.due:
        _print_preflight(ready, stderr=not dry_run)
    if dry_run:
        return
    results = conducting.conduct(ready, jobs=jobs, shard=shard, refresh=refresh)
    if form == "terminal":
        print_table(tables.HEADER, [cells for block in tables.blocks(results) for cells in block])
        print("", *results.notes, sep="\n")
    else:
        print(results.table(form), end="")
    note(f"The tables and report.html are in {results.path}")
    if any(outcome.state == "failed" for runs in results.outcomes.values() for outcome in runs.values()):
        raise Exit(1)


@app.command()
def report(
    sources: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, or one study folder.")],
    out: Annotated[
        str | None, Option(metavar="PATH", help="The page, or a folder/; by default in a lone folder, or here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page of curves, samples, differences and scores. Nothing trains."""
    from zoo import api
    from zoo.studies.reporting import REPORT

    page = api.report(*sources, out=out_file(out, REPORT) if out else None)
    if as_json:
        print_json({"path": page})
    else:
        print(f"Wrote {page}")


def _print_preflight(ready: "Preflight", *, stderr: bool) -> None:
    manifest, rows = ready.manifest, []
    for name, variant in manifest.variants.items():
        changes = [f"{path}: {old} → {new}" for path, (old, new) in variant.changes.items()]
        if variant.same_as:
            changes = [f'changes nothing: it shares the runs of "{variant.same_as}"']
        first, *rest = changes or ["(the baseline)" if name == manifest.baseline else "the content of its files"]
        time = "" if ready.missing else _duration(ready.seconds[name])
        rows.append((name, f"{variant.parameters:,}", flops_text(variant.flops), time, first))
        rows += [("", "", "", "", change) for change in rest]
    print_table(["variant", "parameters", "one training step", "time left", "changes"], rows, stderr=stderr)
    if ready.missing:
        summary = f"Every variant is valid. The time is not known, since the data is not at hand:\n{ready.missing}"
    else:
        time = _duration(sum(ready.seconds.values()))
        summary = f"{len(ready.due)} of {len(ready.specs)} runs to do: about {time} on one device, and then scoring."
    print(f"\n{summary}", file=sys.stderr if stderr else sys.stdout)


def _preflight_json(ready: "Preflight") -> dict[str, Any]:
    content = ready.manifest.model_dump() | {"baseline": ready.manifest.baseline, "missing": ready.missing}
    if ready.missing:
        return content
    return content | {"runs": len(ready.specs), "due": len(ready.due), "seconds": sum(ready.seconds.values())}


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
