"""Finds and runs plugins: Python files, and the entry points of installed packages."""

import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import ZooError

ENTRY_POINTS = "speczoo.components"


class Plugin(NamedTuple):
    """A file or the name of a package, and what runs it."""

    source: Path | str
    run: Callable[[], object]

    def failure(self, error: BaseException) -> str:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.source)]
        line = f" at line {frames[-1].lineno}" if frames else ""
        return f'the plugin "{self.source}" is left out. It failed{line} with {type(error).__name__}: {error}'


def installed() -> list[Plugin]:
    points = sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name)
    return [Plugin(point.dist.name if point.dist else point.name, point.load) for point in points]


def in_file(file: str | Path) -> Plugin:
    path = Path(file).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise ZooError(f"The plugin {file} is not a Python file here. Give the path of a .py file.")
    return Plugin(path, partial(_run_file, path))


def _run_file(path: Path) -> None:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that it hides no installed module
    # Under its own name where that is free, so that importing it as well registers nothing twice.
    found = find_spec(path.stem) if path.stem.isidentifier() else None
    is_free = found and found.origin and Path(found.origin).resolve() == path
    spec = spec_from_file_location(path.stem if is_free else path.as_posix(), path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
