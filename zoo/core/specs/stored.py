"""The header of a weights file: its format version, its spec, and what the system learned about its data."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from zoo.core.catalogue import Component, components
from zoo.core.errors import ZooError, listed
from zoo.core.specs.models import Node, objects
from zoo.core.specs.spec import Spec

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
    try:
        header: dict[str, Any] = json.loads(metadata[HEADER])
        check_format(int(header["format"]), file)
        _do_without_missing_plugins(header, file)
        return {key: header[key] for key in ("format", "spec", "data", "state")}
    except ZooError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise ZooError(f"{file} has a damaged header. Get a fresh copy of it.") from error


def plugins_of(spec: dict[str, Any]) -> list[dict[str, Any]]:
    """The components of a resolved spec that are not built in: how to get each, and the outermost entry it is in."""
    entries = {place: model.__component__ for place, model, _ in objects(Spec, spec) if issubclass(model, Node)}
    return [
        {
            "kind": component.kind,
            "name": component.name,
            "remedy": _remedy(component),
            "entry": next(outer for outer in entries if place[: len(outer)] == outer),
        }
        for place, component in entries.items()
        if not component.built_in
    ]


def needed_plugins(plugins: list[dict[str, Any]]) -> list[str]:
    """A sentence for each of `plugins_of` without which the system cannot be built."""
    return sorted({f'The {p["kind"]} "{p["name"]}": {p["remedy"]}' for p in plugins if p["entry"][-1] == "system"})


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise ZooError(f"{path} has format {version}, and this speczoo reads up to {FORMAT}. Upgrade speczoo.")


def _do_without_missing_plugins(header: dict[str, Any], file: Path) -> None:
    """Drops those that only trained or scored the model, such as its data set, and names those that it needs."""
    missing = [plugin for plugin in header.get("plugins", []) if plugin["name"] not in components(plugin["kind"])]
    if needed := needed_plugins(missing):
        raise ZooError(f"{file} needs components that are not registered here:{listed(needed)}")
    # Last first, so that the others keep their places in a list.
    for *parents, last in dict.fromkeys(tuple(plugin["entry"]) for plugin in reversed(missing)):
        del reduce(getitem, parents, header["spec"])[last]


def _remedy(component: Component) -> str:
    if isinstance(component.plugin, str):
        return f'install the package "{component.plugin}".'
    if component.plugin:
        return f"add --plugin {component.plugin.name}, or import that file first."
    module = component.target.__module__
    return "register it as the training script did." if module == "__main__" else f'import "{module}" first.'
