"""Commands that make runs and hand them on."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Argument, Option, Typer

from zoo.cli.options import (
    AsJson,
    Compile,
    Data,
    Device,
    Precision,
    SamplerName,
    Seed,
    Settings,
    Source,
    SpecFile,
    json_or_text,
    out_file,
    overrides,
    source_name,
)
from zoo.cli.output import print_json, print_table
from zoo.core.errors import ZooError

app = Typer()

Init = Annotated[str | None, Option(metavar="SOURCE", help="Weights to fine-tune.")]


@app.command()
def train(
    spec: SpecFile,
    out: Annotated[Path | None, Option(help="The run folder; by default in runs/, named after the spec.")] = None,
    settings: Settings = None,
    data: Data = None,
    init: Init = None,
    device: Annotated[str | None, Option(help="Short for --set train.device=...")] = None,
    precision: Annotated[str | None, Option(help="Short for --set train.precision=...")] = None,
    as_json: AsJson = False,
) -> None:
    """Train every stage of a spec. The same command again resumes."""
    from zoo import api
    from zoo.core.runtime.progress import is_speaker

    shorthands = {"train.device": device, "train.precision": precision}
    changes = overrides(settings) | {path: value for path, value in shorthands.items() if value}
    run = api.train(spec, out, changes, data=data, init=init)
    if not is_speaker():  # under torchrun, the other processes may not even see the folder
        return
    if as_json:
        print_json({"path": run.path, **run.record})
    elif run.collapse:
        print(f"Trained {run.record['step']:,} steps, but {run.collapse.caveat}. The run is in {run.path}")
    else:
        print(f"Trained {run.record['step']:,} steps. The run is in {run.path}, with previews in {run.samples}")


@app.command()
def accept(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")], as_json: AsJson = False
) -> None:
    """Keep runs after a harmless edit to their plugins, so that they resume and are no longer stale."""
    from zoo.training.run import Run

    accepted = {str(path): Run(path).accept_edits() for path in runs}
    if as_json:
        print_json(accepted)
    else:
        print_table(["run", "accepted"], [(path, ", ".join(edits) or "no edits") for path, edits in accepted.items()])


@app.command()
def fetch(
    spec: SpecFile, settings: Settings = None, data: Data = None, init: Init = None, as_json: AsJson = False
) -> None:
    """Download and check a spec's data and weights, ahead of an offline job."""
    from zoo.core.specs.resolving import resolve
    from zoo.training.plan import Plan, make_plan

    def fetched(plan: Plan) -> dict[str, Any]:
        stages = {name: fetched(stage) for name, stage in plan.stages.items()}
        examples = max([len(plan.split or ()), *(stage["examples"] for stage in stages.values())])
        return {"examples": examples, "init": plan.spec.train.init, "stages": stages}

    result = fetched(make_plan(resolve(spec, overrides(settings) | ({"train.init": init} if init else {}), data)))
    if as_json:
        print_json(result)
    else:
        weights = f", and the weights of {result['init']}" if result["init"] else ""
        print(f"Ready to train offline: {result['examples']:,} examples{weights}.")


@app.command()
def export(
    source: Source,
    out: Annotated[
        str | None, Option(metavar="PATH", help="A new file, or a folder/; by default named after the source.")
    ] = None,
    form: Annotated[
        Literal["safetensors", "hub", "diffusers"],
        Option("--format", help="One file with all that it needs, that file with a model card, or a pipeline."),
    ] = "safetensors",
    as_json: AsJson = False,
) -> None:
    """Write portable weights."""
    from zoo.interop.diffusers import write_diffusers
    from zoo.trained.publishing import write_hub_folder
    from zoo.training.weights import open_with_recipe, save_weights

    name = source_name(source)
    path = out_file(out, f"{name}.safetensors") if form == "safetensors" else Path(out or f"{name}-{form}").expanduser()
    if path.is_file() or any(path.glob("*")):
        raise ZooError(f"{path} already exists. Remove it, or choose another --out.")
    system, recipe = open_with_recipe(source)
    match form:
        case "safetensors":
            save_weights(system, path, whole=True, recipe=recipe)
        case "hub":
            write_hub_folder(system, source, path, recipe)
        case "diffusers":
            write_diffusers(system, path)
    if as_json:
        print_json({"path": path, "format": form})
    else:
        print(f"Wrote {path}")


@app.command("eval")
def evaluate(
    source: Annotated[str, Argument(metavar="SOURCE", help="A model, as for sample, or a folder of images.")],
    metric: Annotated[
        list[str] | None, Option(help="A name from the spec or from `zoo list metric`, or an entry as JSON.")
    ] = None,
    samples: Annotated[int | None, Option("--samples", "-n", help="How many images each metric uses.")] = None,
    split: Annotated[str | None, Option(metavar="train|test", help="The split of the real data.")] = None,
    data: Data = None,
    network: Annotated[str | None, Option(help="A timm model to use instead of FID's Inception.")] = None,
    weights: Annotated[Path | None, Option(help="A file of the feature network's weights.")] = None,
    sampler: SamplerName = None,
    seed: Seed = 0,
    compile: Compile = False,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a model or a folder of images."""
    from zoo import api

    features = {"type": "timm_features", "model": network} if network else {"type": "fid_inception"}
    scores = api.evaluate(
        source,
        [json_or_text(entry) for entry in metric or []],
        data=data,
        samples=samples,
        split=split,
        network=features | {"weights": weights} if network or weights else None,
        sampler=None if sampler is None else json_or_text(sampler),
        seed=seed,
        compile=compile,
        precision=cast(Any, precision),
        device=device,
    )
    if as_json:
        print_json([asdict(score) for score in scores])
        return
    protocols = [", ".join(f"{key} {value}" for key, value in score.protocol.items()) for score in scores]
    print_table(["score", "value", "protocol"], [(s.name, s.figure, p) for s, p in zip(scores, protocols, strict=True)])
    for score in scores:
        for caveat in score.caveats:
            print(f"Caveat on {score.name}: {caveat}.")
