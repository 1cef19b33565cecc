"""Weights that describe themselves: one safetensors file with the spec inside."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from zoo.architectures.pretrained import Pretrained
from zoo.core.errors import ZooError
from zoo.core.runtime.files import atomic
from zoo.core.runtime.hub import as_local
from zoo.core.runtime.progress import note
from zoo.core.specs.building import build_parts
from zoo.core.specs.resolving import resolve_stored
from zoo.core.specs.stored import FORMAT, HEADER, WEIGHTS, read_header, recipe_of
from zoo.core.specs.views import portable
from zoo.interop.diffusers import is_diffusers, read_diffusers
from zoo.systems.base import System
from zoo.training.run import Run

PACKED = "packed/"
TRAINING_STATE = re.compile(r"(^|[./])(losses|estimator|augment)[./]")
"""Keys of the parts that a system is opened without, if their plugins are missing."""


def save_weights(system: System, path: Path, *, whole: bool = False, recipe: dict[str, Any] | None = None) -> None:
    """Writes the weights, the spec without local paths, and whatever the system learned about its data.

    Args:
        system: One that was built from a spec.
        path: The file to write.
        whole: For an export: add the pretrained parts that a run only points at, so that the file works offline,
            and leave out the system's private state.
        recipe: That of `open_with_recipe`. By default, the system's own.
    """
    if system.spec is None:
        raise ZooError("Only a system that was built from a spec can be saved.")
    state: dict[str, Any] = {}
    for name, part in _pretrained(system).items() if whole else ():
        part.fetch()
        state |= {f"{PACKED}{name}/{key}": value for key, value in part.pack().items()}
    private = system.private_state() if whole else []
    state |= {name: value for name, value in system.state_dict().items() if name not in private}
    # Copies, since safetensors refuses tensors that share memory.
    tensors = {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in state.items()
        if isinstance(value, Tensor)
    }
    extras = {name: value for name, value in state.items() if name not in tensors}
    recipe = recipe or recipe_of(portable(system.spec))
    header = {"format": FORMAT, **recipe, "data": system.trained_on, "earlier": system.trained_before, "state": extras}
    with atomic(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {HEADER: json.dumps(header)}))


def open_system(source: str) -> System:
    """Reads a run folder, a weights file, a diffusers folder or "hf:owner/name" onto the CPU."""
    return open_with_recipe(source)[0]


def open_with_recipe(source: str) -> tuple[System, dict[str, Any] | None]:
    """Also gives the recipe that really trained it, if its spec had to do without a missing plugin."""
    # Configurations first, so that a repository of another sort is refused before its gigabytes.
    path = as_local(source, "*config.json", "model_index.json", "spec.json")
    if not (path / WEIGHTS).exists() and is_diffusers(path):
        return read_diffusers(source, path).eval(), None
    as_local(source, WEIGHTS)
    header = read_header(path)
    system: System = build_parts(resolve_stored(header["spec"], source)).system
    state = stored_state(path)
    try:
        for name, part in _pretrained(system).items():
            if packed := _taken(state, f"{PACKED}{name}/"):
                part.unpack(packed)
        missing, unexpected = system.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise ZooError(f"The weights in {source} do not fit the spec inside it: {str(error)[:400]}") from error
    odd = [key for key in (*missing, *unexpected) if key not in system.private_state()]
    if odd := [key for key in odd if not (header["recipe"] and TRAINING_STATE.search(key))]:
        raise ZooError(f"The weights in {source} do not fit the spec inside it: only one has {', '.join(odd)[:400]}")
    system.trained_on, system.trained_before = header["data"], header["earlier"]
    with suppress(ZooError):  # the weights are whole without the record
        if collapse := Run(path).collapse:
            note(f"Warning: in {source}, {collapse.caveat}.")
    return system.eval(), header["recipe"]


def stored_state(path: Path) -> dict[str, Any]:
    """The tensors and extra state in a weights file, or in that of a run folder."""
    extras: dict[str, Any] = read_header(path)["state"]
    return safetensors.torch.load_file(path / WEIGHTS if path.is_dir() else path) | extras


def holds_model(source: str) -> bool:
    """Whether a source is meant as a model, as opposed to a folder or an archive of images."""
    path = Path(source).expanduser()
    if path.is_dir():
        return (path / WEIGHTS).exists() or (path / "run.json").exists() or is_diffusers(path)
    return not path.exists() or path.suffix in (".safetensors", ".json")


def _pretrained(system: System) -> dict[str, Pretrained]:
    return {name: module for name, module in system.named_modules() if isinstance(module, Pretrained)}


def _taken(state: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): state.pop(name) for name in list(state) if name.startswith(prefix)}
