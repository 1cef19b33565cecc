"""The header of a weights file: its format version, its spec, and what the system learned about its data."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from zoo.core.catalogue import Component, components
from zoo.core.errors import Place, ZooError, listed
from zoo.core.specs.document import walk
from zoo.core.specs.models import Node, objects
from zoo.core.specs.spec import Spec

FORMAT = 1
"""The version of run folders and weight files."""
WEIGHTS = "model.safetensors"
HEADER = "speczoo"


def read_header(path: Path) -> dict[str, Any]:
    """Of a weights file, or of the one in a run folder.

    Its "spec" does without the missing plugins that only trained it. If there are any, "recipe" is what was stored.
    A component counts as missing if a namesake stands in its place.
    """
    file = path / WEIGHTS if path.is_dir() else path
    if (path / "run.json").is_file() and not file.exists():
        raise ZooError(f"The run in {path} has not reached its first checkpoint yet.")
    if not file.exists():
        found = "holds no model" if path.exists() else "does not exist"
        raise ZooError(f"{path} {found}. Give a run folder, a .safetensors file or hf:owner/name.")
    text = _header_text(file)
    try:
        header: dict[str, Any] = json.loads(text)
        check_format(int(header["format"]), file)
        plugins = header.get("plugins", [])
        missing = [plugin for plugin in plugins if plugin["name"] not in components(plugin["kind"])]
        missing += _namesakes(header)
        if needed := needed_plugins(header["spec"], missing):
            raise ZooError(f"{file} needs components that are not registered here:{listed(needed)}")
        recipe = {"spec": header["spec"], "plugins": plugins} if missing else None
        spec = _without(header["spec"], missing)
        kept = {key: header[key] for key in ("format", "data", "state")}
        return {"spec": spec, "recipe": recipe, "earlier": header.get("earlier", []), **kept}
    except ZooError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ZooError(f"{file} has a damaged header. Get a fresh copy of it.") from error


def check_namesakes(run: Path) -> None:
    """Refuses a run folder whose spec would now name a built-in component for a plugin's, or the reverse."""
    try:
        namesakes = _sentences(_namesakes(json.loads(_header_text(run / WEIGHTS))))
    except (OSError, ValueError, LookupError):  # absent or damaged weights need not stop a run from resuming
        return
    if namesakes:
        raise ZooError(f"{run} was made with other components than now have their names:{listed(namesakes)}")


def recipe_of(spec: dict[str, Any]) -> dict[str, Any]:
    """What a header says of how its weights were made."""
    return {"spec": spec, "plugins": plugins_of(spec)}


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


def needed_plugins(spec: dict[str, Any], plugins: list[dict[str, Any]]) -> list[str]:
    """A sentence for each of `plugins_of` without which the system cannot be built."""
    return _sentences([plugin for plugin in plugins if not _spare_entries(spec, plugin)])


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise ZooError(f"{path} has format {version}, and this speczoo reads up to {FORMAT}. Upgrade speczoo.")


def _header_text(file: Path) -> str:
    try:
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata() or {}
    except SafetensorError as error:
        advice = "A spec has no weights: give the folder of its run." if file.suffix == ".json" else f"({error})"
        raise ZooError(f"{file} is not a whole safetensors file. {advice}") from error
    if HEADER not in metadata:
        raise ZooError(f"{file} has no speczoo spec inside. For a diffusers model, give its folder.")
    return str(metadata[HEADER])


def _namesakes(header: dict[str, Any]) -> list[dict[str, Any]]:
    """The plugins whose names now mean built-in components, and the built-in ones that plugins now hide."""
    plugins, found = header.get("plugins", []), []
    for plugin in plugins:
        if (component := components(plugin["kind"]).get(plugin["name"])) and component.built_in:
            found.append(plugin | {"remedy": f"it is not the built-in one, so {plugin['remedy']}"})
    stored = {(plugin["kind"], plugin["name"]) for plugin in plugins}
    for plugin in plugins_of(header["spec"]):
        if (plugin["kind"], plugin["name"]) not in stored and components(plugin["kind"])[plugin["name"]].hides:
            found.append(plugin | {"remedy": "it is the built-in one, which yours hides. Rename or leave out yours."})
    return found


def _sentences(plugins: list[dict[str, Any]]) -> list[str]:
    return sorted({f'The {plugin["kind"]} "{plugin["name"]}": {plugin["remedy"]}' for plugin in plugins})


def _spare_entries(spec: dict[str, Any], plugin: dict[str, Any]) -> list[Place]:
    """The entries that hold a plugin, if all of them only train or score the system. Otherwise none."""
    entry = tuple(plugin["entry"])
    if entry[-1] != "system":
        return [entry]
    system = _at(spec, entry)
    places = [place for place, value in walk(system) if isinstance(value, dict) and value.get("type") == plugin["name"]]
    spare = [place for place in places if place and _only_trains(str(place[0]))]
    if spare != places and not _only_trains(plugin["kind"]):  # of such a kind, it merely shares another's name
        return []
    return [(*entry, *place[: 2 if place[0] == "losses" else 1]) for place in spare]


def _only_trains(name: str) -> bool:
    """Of a kind of component, or of a system's parameter."""
    return name in ("loss", "losses", "estimator", "augment", "times") or name.endswith("optimizer")


def _without(stored: dict[str, Any], plugins: list[dict[str, Any]]) -> dict[str, Any]:
    spec = deepcopy(stored)
    # Last first, so that the others keep their places in a list.
    for place in dict.fromkeys(place for plugin in reversed(plugins) for place in _spare_entries(stored, plugin)):
        parent, name = _at(spec, place[:-1]), place[-1]
        if place[-2:-1] == ("system",) and str(name).endswith("optimizer"):
            parent[name] = {"type": "sgd"}  # a system needs one, though it takes no step
        else:
            del parent[name]
    for system in {tuple(plugin["entry"]) for plugin in plugins if plugin["entry"][-1] == "system"}:
        losses = _at(spec, system).get("losses", {})
        if not any(term["weight"] for term in losses.values()):  # those that are only logged cannot stand alone
            losses.clear()
    return spec


def _at(spec: dict[str, Any], place: Place) -> Any:
    return reduce(getitem, place, spec)  # type: ignore[arg-type]


def _remedy(component: Component) -> str:
    if isinstance(component.plugin, str):
        return f'install the package "{component.plugin}".'
    if component.plugin:
        return f"add --plugin {component.plugin.name}, or import that file first."
    module = component.target.__module__
    return "register it as the training script did." if module == "__main__" else f'import "{module}" first.'
