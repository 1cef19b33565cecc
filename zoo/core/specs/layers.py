"""Reads specs, their ancestors and overrides into layers, to be merged in order."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from zoo.core.errors import Place, Problem, SpecError, brief, suggest

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Origin:
    """Who wrote a value: a name for messages, and the folder that its relative paths start from."""

    name: str
    folder: Path = Path()


@dataclass(frozen=True)
class Layer:
    values: dict[str, Any]
    origin: Origin


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as it was written, repeated keys included."""


def bundled_specs() -> Path:
    """The folder of specs that ships with the package."""
    package = Path(__file__).parents[2]
    return package / "specs" if (package / "specs").is_dir() else package.parent / "specs"


def expanded(path: str | Path) -> Path:
    """With "~" as the home folder. The name of an unknown user stays, to be reported as missing."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """Finds a spec file; `specs/...` falls back to the bundled copy, and a run folder stands for its spec."""
    path = expanded(name)
    bundled = bundled_specs().parent / path
    if not (folder / path).exists() and path.parts[:1] == ("specs",) and bundled.is_file():
        return bundled
    return folder / path / "spec.json" if (folder / path / "spec.json").is_file() else folder / path


def read(path: Path, problems: list[Problem]) -> Layer:
    """Reads one spec or study. Faults that leave the rest readable go to `problems`."""
    origin = Origin(_shown(path), path.parent)
    if not path.is_file():
        raise SpecError([Problem(origin.name, (), _not_found(path))])
    if path.suffix == ".safetensors":
        raise SpecError([Problem(origin.name, (), "these are weights. Give a spec, or a run folder.")])
    if path.stat().st_size > MAX_BYTES:
        raise SpecError([Problem(origin.name, (), f"the file may have at most {MAX_BYTES:,} bytes.")])
    return layer_of(parse(path.read_bytes(), origin), origin, problems)


def parse(text: str | bytes, origin: Origin) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_Pairs)
    except json.JSONDecodeError as error:
        message = _syntax_message(error)
    except UnicodeDecodeError as error:
        message = f"byte {error.start} is not text. Save the file as UTF-8."
    except ValueError:
        message = "a number has thousands of digits."
    except RecursionError:
        message = f"values may nest at most {MAX_DEPTH} deep."
    raise SpecError([Problem(origin.name, (), message)])


def _syntax_message(error: json.JSONDecodeError) -> str:
    cause, advice = error.msg, "JSON needs straight double quotes, and allows no comments or trailing commas."
    before = error.doc[: error.pos].rstrip()
    if before.endswith(",") and error.doc.startswith(("}", "]"), error.pos):  # Python points past the comma
        error, cause = json.JSONDecodeError(cause, error.doc, len(before) - 1), "a trailing comma"
    elif "escape" in cause:
        advice = "Write paths with / instead of \\."
    return f"line {error.lineno}, column {error.colno}: {cause}. {advice}"


def layer_of(values: Any, origin: Origin, problems: list[Problem]) -> Layer:
    """Copies parsed JSON, Python containers or a pydantic object into a layer of plain JSON values."""

    def plain(value: Any, place: Place) -> Any:
        if len(place) > MAX_DEPTH:
            raise SpecError([Problem(origin.name, place[:3], f"values may nest at most {MAX_DEPTH} deep.")])
        if isinstance(value, BaseModel):
            value = value.model_dump(mode="json")
        if isinstance(value, _Pairs):
            for key, count in Counter(key for key, _ in value).items():
                if count > 1:
                    problems.append(Problem(origin.name, (*place, key), f"written {count} times. Keep one."))
            value = dict(value)
        if isinstance(value, Mapping):
            return {plain(str(key), place): plain(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item, (*place, index)) for index, item in enumerate(value)]
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays, as sweeps produce them
            return plain(value.tolist(), place)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return int(value)  # JSON has one kind of number: 1e5 is 100000
        if isinstance(value, Path):
            return str(value)
        if isinstance(value, str) and NOT_TEXT.search(value):
            raise SpecError([Problem(origin.name, place, f"{value[:40]!a} holds a character that is not text.")])
        if not isinstance(value, str | int | float | None):
            message = f'a spec holds JSON values, not {type(value).__name__}. Name components by "type".'
            raise SpecError([Problem(origin.name, place, message)])
        return value

    copied = plain(values, ())
    if not isinstance(copied, dict):
        raise SpecError([Problem(origin.name, (), "it should be a JSON object: {...}.", brief(copied))])
    copied.pop("$schema", None)
    return Layer(copied, origin)


def overrides_layer(overrides: Mapping[str, Any], origin: Origin, problems: list[Problem]) -> Layer:
    """Nests dotted keys into one layer, so that their order does not matter."""
    nested: dict[str, Any] = {}
    flat = layer_of(overrides, origin, problems).values
    for path in sorted(flat, key=lambda path: path.count(".")):
        *parents, last = path.split(".")
        target = nested
        for key in parents:
            if not isinstance(target.get(key), dict):
                target[key] = {}
            target = target[key]
        target[last] = flat[path]
    return layer_of(nested, origin, problems)


def ancestors(layer: Layer, problems: list[Problem]) -> list[Layer]:
    """The files that a layer extends, directly or not: each once, parents first."""
    found: dict[Path, Layer] = {}

    def visit(child: Layer, chain: tuple[Path, ...]) -> None:
        for path in _parents(child):
            key = path.resolve()
            if key in chain or len(chain) > MAX_DEPTH:
                route = " → ".join(map(_shown, (*chain, key)))
                message = f"these files extend each other in a cycle: {route}. Remove one link."
                raise SpecError([Problem(child.origin.name, ("extends",), message)])
            if key not in found:
                parent = read(path, problems)
                visit(parent, (*chain, key))
                found[key] = parent

    visit(layer, ())
    return list(found.values())


def _parents(layer: Layer) -> Iterator[Path]:
    named = layer.values.get("extends", [])
    for name in named if isinstance(named, list) else [named]:
        if not isinstance(name, str):
            message = "it takes the path of a spec, or a list of paths."
            raise SpecError([Problem(layer.origin.name, ("extends",), message, brief(named))])
        path = locate(name, layer.origin.folder)
        if not path.is_file():
            raise SpecError([Problem(layer.origin.name, ("extends",), _not_found(path), brief(name))])
        yield path


def _not_found(path: Path) -> str:
    folder = locate(path.parent / "schema.json").parent
    beside = [file.name for file in folder.glob("*.json") if file.name != "schema.json"]
    advice = suggest(path.name, beside) if beside else "`zoo list specs` shows the bundled ones."
    return f"there is no spec file at {_shown(path)}. {advice}"


def _shown(path: Path) -> str:
    """A path as short as it can be while still usable from the working folder."""
    path = path.resolve()
    for start in (Path.cwd(), bundled_specs().resolve().parent):
        if path.is_relative_to(start):
            return path.relative_to(start).as_posix()
    return str(path)
