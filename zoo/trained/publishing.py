"""A folder for the Hugging Face Hub: an export, its spec and a model card."""

import inspect
import json
import shutil
from pathlib import Path
from typing import Any

from zoo.core.runtime.files import atomic
from zoo.core.runtime.markdown import escaped
from zoo.core.specs.models import summary
from zoo.core.specs.stored import WEIGHTS, needed_plugins, plugins_of
from zoo.core.specs.views import portable
from zoo.metrics.base import Score
from zoo.systems.base import System
from zoo.training.run import Run
from zoo.training.weights import save_weights


def write_hub_folder(system: System, source: str, folder: Path) -> None:
    """If the source is a run folder, the card also gives its steps, its scores and its latest samples."""
    assert system.spec is not None
    spec, run = portable(system.spec), Run(Path(source).expanduser())
    # Only this preview: the others may show the training data.
    picture = max(run.samples.glob("samples-*"), default=None)
    shown = f"samples{picture.suffix}" if picture else None
    with atomic(folder) as draft:
        save_weights(system, draft / WEIGHTS, whole=True)
        (draft / "spec.json").write_text(json.dumps(spec, indent=2) + "\n", encoding="utf-8")
        if picture and shown:
            shutil.copyfile(picture, draft / shown)
        card = _card(system, spec, run, folder.resolve().name, shown)
        (draft / "README.md").write_text(card, encoding="utf-8")


def _card(system: Any, spec: dict[str, Any], run: Run, title: str, picture: str | None) -> str:
    kind, step = spec["system"]["type"], run.record.get("step")
    takes_text = "text" in inspect.signature(getattr(system, "sample", system.forward)).parameters
    call = 'text=["a sentence"]' if takes_text and hasattr(system, "text_encoder") else "4"
    facts = {
        "System": f"{kind}: {summary(type(system))}",
        "Parameters": f"{sum(parameter.numel() for parameter in system.parameters()):,}",
        "Data set": (spec["data"] or {}).get("type"),
        "Steps": step and f"{step:,} of {spec['train']['steps']:,}, in batches of {spec['train']['batch_size']:,}",
        "Versions": ", ".join(f"{name} {number}" for name, number in run.record.get("versions", {}).items()),
    }
    scores = [
        Score(row["name"], row["value"], row["protocol"], row["error"], tuple(row["caveats"]))
        for row in run.metrics
        if "metric" in row and row["step"] == step
    ]
    sections = [
        f"---\nlibrary_name: speczoo\ntags: {json.dumps(['speczoo', kind])}\n---",
        f"# {_text(title)}",
        _text(spec["description"]),
        picture and f"![Samples]({picture})",
        "\n".join(f"- **{name}:** {_text(value)}" for name, value in facts.items() if value),
        "## Use",
        '```python\nimport registry\n\nsystem = registry.load("hf:OWNER/NAME")  # or the path of this folder\n'
        + f"samples = system.sample({call}, seed=0)\n" * hasattr(system, "sample")
        + "```",
        "`model.safetensors` holds every network and statistic, and loading it runs no code. `spec.json` is its spec.",
        _listed("Plugins that it needs", needed_plugins(plugins_of(spec))),
        _listed("Scores", [f"{score}. Protocol: {json.dumps(score.protocol, ensure_ascii=False)}" for score in scores]),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _listed(heading: str, items: list[str]) -> str:
    return "\n".join([f"## {heading}", "", *(f"- {_text(item)}" for item in items)]) if items else ""


def _text(value: object) -> str:
    return escaped(" ".join(str(value).split()))
