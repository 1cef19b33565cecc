"""A folder for the Hugging Face Hub: an export, its spec and a model card."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zoo.core.catalogue import components
from zoo.core.runtime.devices import choose_device
from zoo.core.runtime.files import atomic
from zoo.core.runtime.markdown import escaped
from zoo.core.specs.models import summary
from zoo.core.specs.stored import WEIGHTS, needed_plugins, recipe_of
from zoo.core.specs.views import portable
from zoo.motion.clips import Clips
from zoo.reports.previews import save_preview
from zoo.systems.abilities import Samples, takes
from zoo.systems.base import System
from zoo.systems.images import ImageGenerator
from zoo.systems.motion_family import MotionGenerator
from zoo.training.recorder import PREVIEW_EXAMPLES
from zoo.training.run import Run
from zoo.training.weights import save_weights

FOLDERS = re.compile(r"(?<![\w/.])(?:/[^\s/\"']+)+/(?=[^\s/])")
"""All but the last part of an absolute path."""


def write_hub_folder(system: System, source: str, folder: Path, recipe: dict[str, Any] | None = None) -> None:
    """If the source is a run folder, the card also gives its steps, its scores and a picture of samples."""
    assert system.spec is not None
    recipe, run = recipe or recipe_of(portable(system.spec)), Run(Path(source).expanduser())
    with atomic(folder) as draft:
        save_weights(system, draft / WEIGHTS, whole=True, recipe=recipe)
        (draft / "spec.json").write_text(json.dumps(recipe["spec"], indent=2) + "\n", encoding="utf-8")
        samples = _samples(system.to(choose_device("auto"))) if any(run.samples.glob("samples-*")) else None
        picture = None if samples is None else save_preview(samples, draft, "samples").name
        card = _card(system, recipe, run, folder.resolve().name, picture)
        (draft / "README.md").write_text(card, encoding="utf-8")


def _samples(system: System) -> Tensor | Clips | None:
    """Drawn afresh with no data at hand, since a run's previews may show training images or captions."""
    if isinstance(system, MotionGenerator) and (system.conditioner.dropout or takes(system) != "text"):
        return system.clips(system.sample())
    if isinstance(system, ImageGenerator) and not system.needs_conditions:
        blank = torch.zeros(PREVIEW_EXAMPLES, system.channels, system.size, system.size, device=system.device)
        with suppress(KeyError):  # its preview needs more of the data than images, so the card goes without
            return system.preview({"image": blank})["samples"]
    return None


def _card(system: System, recipe: dict[str, Any], run: Run, title: str, picture: str | None) -> str:
    spec = recipe["spec"]
    kind, step = spec["system"]["type"], run.record.get("step")
    call = 'text=["a sentence"]' if takes(system) == "text" else "4"
    facts = {
        "System": f"{kind}: {summary(components('system')[kind].target)}",
        "Parameters": f"{sum(parameter.numel() for parameter in system.parameters()):,}",
        "Data set": (spec["data"] or {}).get("type"),
        "Steps": step and f"{step:,} of {spec['train']['steps']:,}, in batches of {spec['train']['batch_size']:,}",
        "Collapse": run.collapse and run.collapse.caveat,
        "Versions": ", ".join(f"{name} {number}" for name, number in run.record.get("versions", {}).items()),
    }
    usage = ["import registry", "", 'system = registry.load("hf:OWNER/NAME")  # or the path of this folder']
    if isinstance(system, Samples):
        usage.append(f"samples = system.sample({call}, seed=0)")
    scores = [f"{score}. Protocol: {json.dumps(score.protocol, ensure_ascii=False)}" for _, score in run.scores]
    sections = [
        f"---\nlibrary_name: speczoo\ntags: {json.dumps(['speczoo', kind])}\n---",
        f"# {_text(title)}",
        _text(spec["description"]),
        picture and f"![Samples]({picture})",
        "\n".join(f"- **{name}:** {_text(value)}" for name, value in facts.items() if value),
        "## Use",
        "\n".join(["```python", *usage, "```"]),
        "`model.safetensors` holds every network and statistic, and loading it runs no code. `spec.json` is its spec.",
        _listed("Plugins that it needs", needed_plugins(spec, recipe["plugins"])),
        _listed("Scores", scores),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _listed(heading: str, items: list[str]) -> str:
    return "\n".join([f"## {heading}", "", *(f"- {_text(item)}" for item in items)]) if items else ""


def _text(value: object) -> str:
    return escaped(FOLDERS.sub("", " ".join(str(value).split())))
