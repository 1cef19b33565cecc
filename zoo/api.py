"""The public functions, which `registry` and `zoo` both export."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from zoo.core.catalogue import load_plugin, names, register
from zoo.core.errors import SpecError, ZooError
from zoo.core.markers import Precision
from zoo.core.runtime.devices import choose_device, choose_precision
from zoo.core.runtime.host import usual_defaults
from zoo.core.runtime.progress import is_speaker
from zoo.core.runtime.randomness import whole_seed
from zoo.core.specs import resolving
from zoo.core.specs.building import build_parts, create
from zoo.core.specs.layers import locate
from zoo.core.specs.resolving import SpecLike
from zoo.core.specs.spec import Spec
from zoo.core.specs.stored import check_namesakes
from zoo.metrics.base import Score
from zoo.studies import conducting
from zoo.studies.file import StudyLike, is_study
from zoo.studies.preflight import Preflight
from zoo.studies.reporting import write_report, write_run_report
from zoo.studies.results import Results
from zoo.systems.base import System
from zoo.trained.loading import Drawing, ready_system
from zoo.trained.scoring import MetricLike, score
from zoo.training import loop
from zoo.training.pinning import make_pinned_plan
from zoo.training.run import Run

__all__ = [
    "Run",
    "Spec",
    "SpecError",
    "ZooError",
    "build",
    "create",
    "evaluate",
    "load",
    "load_plugin",
    "names",
    "register",
    "report",
    "resolve",
    "study",
    "train",
]

Overrides = Mapping[str, Any] | None


def resolve(spec: SpecLike, overrides: Overrides = None, *, data: str | Path | None = None) -> Spec:
    """Merges and validates a spec, and returns it as a pydantic object. The arguments are as for `train`."""
    return resolving.resolve(spec, overrides, _text(data)).spec


def build(spec: SpecLike, overrides: Overrides = None, *, data: str | Path | None = None) -> System:
    """Builds a spec's system, untrained, as a `torch.nn.Module`. Reads no data and downloads nothing."""
    system: System = build_parts(resolving.resolve(spec, overrides, _text(data))).system
    return system


@usual_defaults()
@torch.inference_mode(False)
def train(
    spec: SpecLike,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = None,
    *,
    data: str | Path | None = None,
    init: str | os.PathLike[str] | None = None,
) -> Run:
    """Trains every stage of a spec. The same call again resumes.

    Args:
        spec: A file, a dict or a `Spec`.
        out: The run folder; by default under `runs/`, named after the spec.
        overrides: Values by dotted path, such as `{"train.steps": 100}`.
        data: "PATH" sets the data set's root, and "TYPE:PATH" swaps the data set too.
        init: Weights to fine-tune: anything that `load` opens.
    """
    changes = dict(overrides or {}) | ({} if init is None else {"train.init": os.fspath(init)})
    chosen = _path(out)
    if isinstance(spec, str | Path) and is_study(spec):
        raise ZooError(f"{spec} is a study. Run it with: zoo study {spec}")
    if own := _run_of(spec):
        check_namesakes(own)  # before its arguments are refused as another component's
    resolved = resolving.resolve(spec, changes, _text(data))
    folder = chosen or own or _default_folder(spec, resolved.spec)
    stages = Path(os.path.normpath(folder / ".." / "stages"))
    run = loop.train(make_pinned_plan(resolved, Run(folder)), folder, stages)
    if is_speaker():
        write_run_report(run)
    return run


@usual_defaults()
@torch.inference_mode(False)
def study(
    study: StudyLike,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = None,
    *,
    data: str | Path | None = None,
    dry_run: bool = False,
    jobs: int = 1,
    shard: str | None = None,
    refresh: bool = False,
) -> Results | Preflight:
    """Trains every variant of a study under every seed, and returns its `Results`. The same call again resumes.

    Args:
        study: A file or a dict.
        out: The study folder; by default under `runs/`, named after the study.
        overrides: Values of the base by dotted path, or keys of the study itself, such as "seeds" or "base".
        data: As for `train`.
        dry_run: Returns the `Preflight` instead, and trains nothing.
        jobs: How many runs train side by side, on a device each.
        shard: "I/N" trains every Nth run, from number I < N.
        refresh: Renews the runs whose components' code has changed.
    """
    conducting.check_launch(jobs, shard)
    ready = conducting.preflight(study, _path(out), overrides, _text(data), refresh=refresh, dry=dry_run)
    return ready if dry_run else conducting.conduct(ready, jobs=jobs, shard=shard, refresh=refresh)


def report(*sources: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Writes one self-contained HTML page of one or more runs, or of a study, and returns its path."""
    return write_report([Path(source).expanduser() for source in sources], _path(out))


@usual_defaults()
def load(
    source: str | os.PathLike[str],
    *,
    precision: Precision = "auto",
    device: str | torch.device = "auto",
    compile: bool = False,
) -> System:
    """Opens a trained system in evaluation mode, with its averaged weights if it has any.

    Args:
        source: A run folder, a .safetensors file, a diffusers folder or "hf:owner/name".
        precision: Of the networks while sampling; "auto" takes bf16 only where the hardware has it natively.
        device: Where it runs and where its results are; "auto" takes the accelerator if there is one.
        compile: Compiles a diffusion model's network when it is first called, which takes a minute.
    """
    return ready_system(os.fspath(source), Drawing(precision, compile=compile), choose_device(device))


@usual_defaults()
@torch.inference_mode(False)
def evaluate(
    source: str | os.PathLike[str],
    metrics: Sequence[MetricLike] = (),
    *,
    data: str | Path | None = None,
    samples: int | None = None,
    split: str | None = None,
    network: Mapping[str, Any] | None = None,
    sampler: str | Mapping[str, Any] | None = None,
    seed: int = 0,
    compile: bool = False,
    precision: Precision = "auto",
    device: str | torch.device = "auto",
) -> list[Score]:
    """Scores a trained system, or a folder of images.

    Args:
        source: Anything that `load` opens, or a folder or an archive of images.
        metrics: Each a name from the spec, a type, or an entry. By default, those of the spec.
        data: The real data, as for `train`. By default, what the run was trained on.
        samples: Replaces the sample count of each metric.
        split: Replaces the split of each metric.
        network: Replaces the feature network of each metric, as `{"type": "timm_features", "model": ...}`.
        sampler: Replaces the sampler of a diffusion model, by name or as an entry.
        seed: Seeds the samples and every shuffle.
        compile: As for `load`.
        precision: As for `load`. Feature networks always run in fp32.
        device: As for `load`.
    """
    target = choose_device(device)
    choose_precision(precision, target)
    given = {"samples": samples, "split": split, "network": network}
    settings = {name: value for name, value in given.items() if value is not None}
    chosen = [metrics] if isinstance(metrics, str | Mapping) else metrics
    drawing = Drawing(precision, sampler, compile)
    return score(os.fspath(source), chosen, settings, drawing, data=_text(data), seed=whole_seed(seed), device=target)


def _path(out: str | os.PathLike[str] | None) -> Path | None:
    if isinstance(out, Mapping):
        raise ZooError("The second argument is the folder to write. Pass changes as overrides={...}.")
    return None if out is None else Path(out).expanduser()


def _text(data: str | Path | None) -> str | None:
    return None if data is None else str(data)


def _run_of(source: SpecLike) -> Path | None:
    """The run folder whose own spec this is, if any."""
    if not isinstance(source, str | Path):
        return None
    run = Run((file := locate(source)).parent)
    return run.path if run.spec_file == file and run.record else None


def _default_folder(source: SpecLike, spec: Spec) -> Path:
    if not isinstance(source, str | Path):
        return Path("runs", spec.system.type)
    file = locate(source)
    return Path("runs", f"quick-{file.stem}" if file.parent.name == "quick" else file.stem)
