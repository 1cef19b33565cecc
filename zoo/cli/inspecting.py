"""Commands that look at components and specs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Typer

from zoo.cli.options import AsJson, Data, Settings, overrides
from zoo.cli.output import flops_text, print_json, print_table
from zoo.core.errors import SpecError, ZooError, brief, dotted, suggest

if TYPE_CHECKING:
    from zoo.core.specs.resolving import Resolved
    from zoo.training.cost import Cost

app = Typer()


@app.command("list")
def list_(
    kind: Annotated[str | None, Argument(help='A kind of component, "specs" or "studies".')] = None,
    as_json: AsJson = False,
) -> None:
    """List the components, and the bundled specs and studies."""
    from zoo.core.catalogue import KINDS, components
    from zoo.core.specs.describing import bundled
    from zoo.core.specs.models import summary

    spellings = {name: singular for singular, package in KINDS.items() for name in (singular, package[4:])}
    spellings |= {"spec": "spec", "specs": "spec", "study": "study", "studies": "study"}
    if kind is not None and kind not in spellings:
        raise ZooError(f'There is no kind "{kind}". {suggest(kind, [*KINDS, "specs", "studies"])}')
    listing = {
        each: {name: summary(c.target) for name, c in components(each).items()}
        if each in KINDS
        else bundled(studies=each == "study")
        for each in ([spellings[kind]] if kind else [*KINDS, "spec", "study"])
    }
    if as_json:
        print_json(listing)
        return
    rows = [(each, name, text) for each, entries in listing.items() for name, text in entries.items()]
    print_table(["kind", "name", "summary"], rows)


@app.command()
def show(
    name: Annotated[str, Argument(metavar="NAME_OR_SPEC", help="A component's name, a spec or a run folder.")],
    settings: Settings = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Show a component's parameters, or a resolved spec with the file that set each value."""
    from zoo.core.catalogue import KINDS, names
    from zoo.core.specs.describing import describe, find

    if found := [describe(component) for component in find(name)]:
        if as_json:
            print_json(found[0] if len(found) == 1 else found)
        for component in [] if as_json else found:
            _print_component(component)
    elif name.endswith(".json") or Path(name).exists():
        _show_spec(_resolve(name, settings, data), as_json)
    else:
        advice = suggest(name, [known for kind in KINDS for known in names(kind)])
        raise ZooError(f'"{name}" is neither a component nor a spec file. {advice}')


@app.command()
def check(
    specs: Annotated[list[str], Argument(metavar="SPEC...", help="Spec or study files.")],
    settings: Settings = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Validate specs or studies and dry-run a training step, without data, weights or memory."""
    from zoo.studies.file import is_study
    from zoo.studies.preflight import validate
    from zoo.studies.variants import lay_out
    from zoo.training.cost import dry_run

    costs: dict[str, Cost] = {}
    problems = []
    for spec in [spec for spec in specs if not Path(spec).name.endswith("schema.json")] or specs:
        try:
            if is_study(spec):
                variants = validate(lay_out(spec, overrides(settings), data))
                costs |= {f"{spec}: {name}": cost for name, cost in variants.items()}
            else:
                costs[spec] = dry_run(_resolve(spec, settings, data))
        except SpecError as error:
            problems += error.problems
    if as_json:
        print_json({spec: asdict(cost) for spec, cost in costs.items()})
    elif costs:
        rows = [row for spec, cost in costs.items() for row in _cost_rows(spec, cost)]
        print_table(["valid spec", "parameters", "one training step", "networks"], rows)
    if problems:
        raise SpecError(problems)


@app.command()
def diff(
    a: Annotated[str, Argument(help="A spec or a run folder.")],
    b: Annotated[str, Argument(help="Another.")],
    as_json: AsJson = False,
) -> None:
    """Show what differs between two specs after resolving, with the change in parameters and FLOPs."""
    from zoo.core.specs.document import ABSENT, differences
    from zoo.training.cost import dry_run

    first, second = _resolve(a), _resolve(b)
    before, after = dry_run(first), dry_run(second)
    changes = {
        dotted(place): {side: value for side, value in (("a", old), ("b", new)) if value is not ABSENT}
        for place, old, new in differences(first.spec.model_dump(mode="json"), second.spec.model_dump(mode="json"))
    }
    if as_json:
        costs = {key: {"a": getattr(before, key), "b": getattr(after, key)} for key in ("parameters", "flops")}
        print_json({"changes": changes, **costs})
        return
    rows = [(path, *(brief(sides[s]) if s in sides else "(absent)" for s in "ab")) for path, sides in changes.items()]
    added = f"{after.parameters:,} ({after.parameters - before.parameters:+,})"
    work = f"{flops_text(after.flops)} ({flops_text(after.flops - before.flops, '+')})"
    rows += [
        ("parameters", f"{before.parameters:,}", added),
        ("one training step", flops_text(before.flops), work),
    ]
    print_table(["", a, b], rows)


@app.command()
def schema(of: Annotated[Literal["spec", "study"], Argument(help="Which sort of file.")] = "spec") -> None:
    """Print the JSON Schema of specs, for the components installed here, or of studies."""
    from zoo.core.specs.schema import spec_schema
    from zoo.studies.file import study_schema

    print(json.dumps(spec_schema() if of == "spec" else study_schema(), indent=1))


def _resolve(spec: str, settings: list[str] | None = None, data: str | None = None) -> "Resolved":
    from zoo.core.specs.resolving import resolve

    return resolve(spec, overrides(settings), data)


def _show_spec(resolved: "Resolved", as_json: bool) -> None:
    from zoo.core.specs.document import walk

    document, values, rows = resolved.document, resolved.spec.model_dump(mode="json"), []
    for place, value in walk(values):
        if not (isinstance(value, dict) and value) and all(isinstance(key, str) for key in place):
            copied = f" (from {dotted(source)})" if (source := document.source(place)) != place else ""
            rows.append((dotted(place), json.dumps(value, ensure_ascii=False), document.origin(place).name + copied))
    if as_json:
        print_json({"spec": values, "origins": {path: origin for path, _, origin in rows}})
    else:
        print_table(["path", "value", "set by"], rows)


def _print_component(component: dict[str, Any]) -> None:
    print(f"{component['kind']} {component['name']}\n\n{component['doc']}\n")
    rows = [
        (name, p["type"], json.dumps(p["default"]) if "default" in p else "required", p["description"])
        for name, p in component["parameters"].items()
    ]
    tables = {
        ("parameter", "type", "default", "meaning"): rows,
        ("stage", "type"): list(component["stages"].items()),
        ("tensor for losses", "meaning"): list(component["tensors"].items()),
    }
    for header, content in tables.items():
        if content:
            print_table(header, content)
            print()


def _cost_rows(name: str, cost: "Cost") -> list[tuple[str, ...]]:
    networks = ", ".join(f"{network} {count:,}" for network, count in cost.networks.items())
    stages = [row for stage, inner in cost.stages.items() for row in _cost_rows(f"{name} stage {stage}", inner)]
    return [(name, f"{cost.parameters:,}", flops_text(cost.flops), networks), *stages]
