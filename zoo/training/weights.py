"""Weights that describe themselves: one safetensors file with the spec inside."""

import json
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from zoo.core.building import build_parts
from zoo.core.catalogue import names
from zoo.core.errors import ZooError
from zoo.core.files import atomic
from zoo.core.resolving import resolve_stored
from zoo.core.views import portable
from zoo.interop.diffusers import is_diffusers, read_diffusers
from zoo.interop.hub import as_local
from zoo.systems.base import System

FORMAT = 1
"""The version of run folders and weight files."""
WEIGHTS = "model.safetensors"
HEADER = "speczoo"


def save_weights(system: System, path: Path) -> None:
    """Writes the weights, the spec without local paths, and whatever the system learned about its data."""
    if system.spec is None:
        raise ZooError("Only a system that was built from a spec can be saved.")
    state = system.state_dict()
    tensors = {name: _packed(value) for name, value in state.items() if isinstance(value, Tensor)}
    extras = {name: value for name, value in state.items() if name not in tensors}
    header = {"format": FORMAT, "spec": portable(system.spec), "state": extras}
    with atomic(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {HEADER: json.dumps(header)}))


def open_system(source: str | Path) -> System:
    """Reads a run folder, a weights file, a diffusers folder or "hf:owner/name" onto the CPU."""
    path = as_local(source)
    if path.is_file():
        return _read_weights(path).eval()
    if (path / WEIGHTS).is_file():
        return _read_weights(path / WEIGHTS).eval()
    if is_diffusers(path):
        return read_diffusers(path).eval()
    if (path / "run.json").is_file():
        raise ZooError(f"The run in {source} has not reached its first checkpoint yet.")
    found = "holds no model" if path.exists() else "does not exist"
    raise ZooError(f'{source} {found}. Give a run folder, a .safetensors file, a diffusers folder or "hf:owner/name".')


def holds_model(source: str) -> bool:
    """Whether a source is meant as a model, as opposed to a folder or an archive of images."""
    path = Path(source).expanduser()
    if path.is_dir():
        return (path / WEIGHTS).exists() or (path / "run.json").exists() or is_diffusers(path)
    return not path.exists() or path.suffix in (".safetensors", ".json")


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise ZooError(f"{path} has format {version}, and this speczoo reads up to {FORMAT}. Upgrade speczoo.")


def _read_weights(path: Path) -> System:
    try:
        with safe_open(path, "pt") as file:
            metadata, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        advice = "A spec has no weights: give the folder of its run." if path.suffix == ".json" else f"({error})"
        raise ZooError(f"{path} is not a whole safetensors file. {advice}") from error
    if HEADER not in metadata:
        raise ZooError(f"{path} has no speczoo spec inside. For a diffusers model, give its folder.")
    header = json.loads(metadata[HEADER])
    check_format(header["format"], path)
    # Scores are no part of the model, so a missing metric plugin must not block it.
    metrics = {key: entry for key, entry in header["spec"]["metrics"].items() if entry["type"] in names("metric")}
    system: System = build_parts(resolve_stored(header["spec"] | {"metrics": metrics}, str(path))).system
    try:
        system.load_state_dict(tensors | header["state"])
    except RuntimeError as error:
        raise ZooError(f"The weights in {path} do not fit the spec inside it: {str(error)[:400]}") from error
    return system


def _packed(tensor: Tensor) -> Tensor:
    # A copy, since safetensors refuses tensors that share memory.
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
