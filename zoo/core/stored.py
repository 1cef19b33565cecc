"""The header of a weights file: its format version, its spec, and what the system learned about its data."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from zoo.core.catalogue import names
from zoo.core.errors import ZooError

FORMAT = 1
"""The version of run folders and weight files."""
WEIGHTS = "model.safetensors"
HEADER = "speczoo"


def read_header(path: Path) -> dict[str, Any]:
    """Of a weights file, or of the one in a run folder."""
    file = path / WEIGHTS if path.is_dir() else path
    if (path / "run.json").is_file() and not file.exists():
        raise ZooError(f"The run in {path} has not reached its first checkpoint yet.")
    if not file.exists():
        found = "holds no model" if path.exists() else "does not exist"
        raise ZooError(f"{path} {found}. Give a run folder, a .safetensors file or hf:owner/name.")
    try:
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata() or {}
    except SafetensorError as error:
        advice = "A spec has no weights: give the folder of its run." if file.suffix == ".json" else f"({error})"
        raise ZooError(f"{file} is not a whole safetensors file. {advice}") from error
    if HEADER not in metadata:
        raise ZooError(f"{file} has no speczoo spec inside. For a diffusers model, give its folder.")
    header: dict[str, Any] = json.loads(metadata[HEADER])
    check_format(header["format"], file)
    # Scores are no part of the model, so a missing metric plugin must not block it.
    metrics = header["spec"]["metrics"]
    header["spec"]["metrics"] = {name: entry for name, entry in metrics.items() if entry["type"] in names("metric")}
    return header


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise ZooError(f"{path} has format {version}, and this speczoo reads up to {FORMAT}. Upgrade speczoo.")
