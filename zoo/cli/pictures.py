"""What the commands that write pictures share."""

from itertools import count
from pathlib import Path
from typing import Any

from zoo.cli.options import source_name
from zoo.cli.output import print_json
from zoo.core.errors import ArgumentError, ZooError

GRID_IMAGES = 64


def load_for(source: str, precision: Any, device: str, *abilities: type, compile: bool = False) -> Any:
    """Opens a model, and refuses one that lacks an ability that the command needs."""
    from zoo.api import load
    from zoo.systems.abilities import require
    from zoo.systems.motions import MotionSystem

    system = load(source, precision=precision, device=device, compile=compile)
    try:
        require(system, *abilities)
    except ArgumentError as error:
        assert system.spec is not None
        held = f'a "{system.spec.system.type}" system of {"motions" if isinstance(system, MotionSystem) else "images"}'
        raise ZooError(f"{source} holds {held}, and {error.reason}") from error
    return system


def image_files(paths: list[Path]) -> list[Path]:
    from zoo.datasets.sheets import find_sheets
    from zoo.datasets.sources import IMAGE_SUFFIXES, list_files

    files = []
    for path in paths:
        found = [path]
        if path.is_dir():
            found = [file for file in list_files(path) if file.suffix.lower() in IMAGE_SUFFIXES]
            sheets = find_sheets(found)
            found = [file for file in found if file not in sheets]
        if not found:
            raise ZooError(f"{path} has no images. Give PNG, JPEG or WebP files, or a folder of them.")
        files += found
    return files


def new_folder(source: str, out: Path | None) -> Path:
    """Where to write. A folder with pictures is refused: some could be lost, and the rest would mix in."""
    if out is None:
        name = source_name(source)
        candidates = (Path("samples", name if number == 1 else f"{name}-{number}") for number in count(1))
        return next(folder for folder in candidates if not folder.exists())
    if any(file.suffix.lower() in (".png", ".gif", ".bvh", ".npy", ".txt") for file in out.glob("*")):
        raise ZooError(f"{out} already holds pictures, motions or captions. Remove them, or choose another --out.")
    return out


def report(folder: Path, images: int, pictures: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"path": folder, "images": images, "pictures": pictures})
    else:
        print(f"Wrote {images:,} images to {folder}. Open {' and '.join(map(str, pictures))}")
