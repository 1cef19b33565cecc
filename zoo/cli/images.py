"""Commands that make pictures with a trained system."""

import inspect
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from zoo.cli.options import AsJson, Device, OutFolder, Precision, Seed, Source, json_or_text, source_name
from zoo.cli.output import print_json
from zoo.core.errors import ZooError

app = Typer()

GRID_IMAGES = 64
TRAJECTORY_IMAGES = 4

SamplerName = Annotated[
    str | None, Option("--sampler", help="""A sampler's name, or its entry: '{"type": "ddim", "eta": 1}'.""")
]
ImagePaths = Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")]
Steps = Annotated[int | None, Option(min=1, help="Steps of the sampler.")]


@app.command()
def sample(
    source: Source,
    n: Annotated[int, Option("-n", min=1, help="How many.")] = 16,
    seed: Seed = 0,
    out: OutFolder = None,
    label: Annotated[list[str] | None, Option(help="A class by name. Several are taken in turn.")] = None,
    guidance: Annotated[float | None, Option(help="Classifier-free guidance; 1 is none.")] = None,
    sampler: SamplerName = None,
    steps: Steps = None,
    trajectory: Annotated[bool, Option("--trajectory", help="Also picture the denoising.")] = False,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Draw samples, as PNG files and a grid."""
    import torch

    from zoo.core.progress import progress
    from zoo.reports.pictures import save_grid, to_picture

    system = _load(source, precision, device, "sample", *["trajectory"] * trajectory)
    options = _options(system, "sample", label=label, guidance=guidance, sampler=_sampler(system, sampler, steps))
    folder, shown = out or _new_folder(source), []
    with progress("images", n) as advance:
        for chunk in system.chunks(n):
            images = system.sample(len(chunk), seed=seed, first=chunk.start, **options)
            folder.mkdir(parents=True, exist_ok=True)
            for number, image in zip(chunk, images, strict=True):
                to_picture(image).save(folder / f"{number:05d}.png")
                shown += [image] * (number < GRID_IMAGES)
            advance(len(chunk))
    pictures = [folder / "grid.png"]
    save_grid(torch.stack(shown), pictures[0])
    if trajectory:
        path = system.trajectory(min(n, TRAJECTORY_IMAGES), seed=seed, **options)
        pictures.append(folder / "trajectory.png")
        save_grid(torch.stack([path.states, path.estimates], 1).flatten(0, 2), pictures[1], len(path.steps))
    _report(folder, n, pictures, as_json)


@app.command()
def interpolate(
    source: Source,
    a: Annotated[Path | None, Argument(help="An image file; without files, two samples are used.")] = None,
    b: Annotated[Path | None, Argument(help="Another.")] = None,
    n: Annotated[int, Option("-n", min=2, help="Frames.")] = 8,
    seed: Seed = 0,
    out: OutFolder = None,
    start: Annotated[int | None, Option(help="The diffusion step to noise to; by default half way.")] = None,
    sampler: SamplerName = None,
    steps: Steps = None,
    linear: Annotated[bool, Option("--linear", help="Do not normalise the blended codes again.")] = False,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Interpolate between two images, as PNG files and a strip with the two at its ends."""
    import torch

    from zoo.datasets.decoding import read_images
    from zoo.reports.pictures import save_grid, to_picture

    if a and not b:
        raise ZooError("Give two images, or none.")
    system = _load(source, precision, device, "interpolate")
    chosen = _options(system, "sample", sampler=_sampler(system, sampler, steps))
    options = chosen | _options(system, "interpolate", start=start, linear=linear or None)
    if "seed" in inspect.signature(system.interpolate).parameters:
        options["seed"] = seed
    ends = read_images([a, b], system.size, system.channels) if a and b else system.sample(2, seed=seed, **chosen)
    frames = system.interpolate(ends[0], ends[1], n, **options).cpu()
    folder = out or _new_folder(source)
    save_grid(torch.cat([ends[:1].cpu(), frames, ends[1:].cpu()]), folder / "interpolation.png", n + 2)
    for number, frame in enumerate(frames):
        to_picture(frame).save(folder / f"frame-{number:03d}.png")
    _report(folder, n, [folder / "interpolation.png"], as_json)


@app.command()
def encode(
    source: Source,
    images: ImagePaths,
    out: Annotated[Path, Option(help="A new .npz file, to hold the arrays codes and files.")] = Path("codes.npz"),
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Encode images as normalised codes."""
    import numpy as np

    from zoo.core.files import atomic

    if out.exists():
        raise ZooError(f"{out} already exists. Remove it, or choose another --out.")
    system, files = _load(source, precision, device, "encode"), _image_files(images)
    codes = np.concatenate([system.encode(batch).cpu().numpy() for _, batch in _read(system, files)])
    with atomic(out) as draft, draft.open("wb") as file:
        np.savez(file, codes=codes, files=np.array([str(path) for path in files]))
    if as_json:
        print_json({"path": out, "files": files, "codes": codes.tolist()})
    else:
        print(f"Wrote {len(codes):,} codes of length {codes.shape[1]} to {out}")


@app.command()
def reconstruct(
    source: Source,
    images: ImagePaths,
    out: OutFolder = None,
    scale: Annotated[float, Option(help="Multiplies the normalised code; the paper shows 0.9.")] = 1.0,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Encode and decode images, as PNG files and a grid of each beside its original."""
    import torch

    from zoo.reports.pictures import save_grid, to_picture

    system, files = _load(source, precision, device, "reconstruct"), _image_files(images)
    folder, shown = out or _new_folder(source), []
    for chunk, batch in _read(system, files):
        folder.mkdir(parents=True, exist_ok=True)
        for number, original, image in zip(chunk, batch, system.reconstruct(batch, scale=scale).cpu(), strict=True):
            # Numbered, so that it replaces neither its original nor a namesake from another folder.
            to_picture(image).save(folder / f"{number:05d}-{files[number].stem}.png")
            shown += [original, image] * (2 * number < GRID_IMAGES)
    save_grid(torch.stack(shown), folder / "grid.png")
    _report(folder, len(files), [folder / "grid.png"], as_json)


def _image_files(paths: list[Path]) -> list[Path]:
    from zoo.datasets.image_folder import SUFFIXES
    from zoo.datasets.sources import list_files

    files = []
    for path in paths:
        found = [file for file in list_files(path) if file.suffix.lower() in SUFFIXES] if path.is_dir() else [path]
        if not found:
            raise ZooError(f"{path} has no images. Give PNG, JPEG or WebP files, or a folder of them.")
        files += found
    return files


def _read(system: Any, files: list[Path]) -> Iterator[tuple[range, Any]]:
    """The files as batches that suit the system, each with its numbers."""
    from zoo.core.progress import progress
    from zoo.datasets.decoding import read_images

    with progress("images", len(files)) as advance:
        for chunk in system.chunks(len(files)):
            yield chunk, read_images(files[chunk.start : chunk.stop], system.size, system.channels)
            advance(len(chunk))


def _load(source: str, precision: Any, device: str, *methods: str) -> Any:
    from zoo.api import load

    system = load(source, precision=precision, device=device)
    for method in methods:
        if not hasattr(system, method):
            raise ZooError(f'{source} holds a "{system.spec.system.type}" system, which has no {method}.')
    return system


def _options(system: Any, method: str, **given: Any) -> dict[str, Any]:
    """The options that the user gave, checked against what this system's method takes."""
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - inspect.signature(getattr(system, method)).parameters:
        raise ZooError(f'A "{system.spec.system.type}" system takes no --{name}.')
    return options


def _sampler(system: Any, sampler: str | None, steps: int | None) -> dict[str, Any] | None:
    if sampler is None and steps is None:
        return None
    entry = system.spec.system.model_dump(mode="json").get("sampler") if sampler is None else json_or_text(sampler)
    return (entry if isinstance(entry, dict) else {"type": entry}) | ({"steps": steps} if steps else {})


def _new_folder(source: str) -> Path:
    name = source_name(source)
    candidates = (Path("samples", name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def _report(folder: Path, images: int, pictures: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"path": folder, "images": images, "pictures": pictures})
    else:
        print(f"Wrote {images:,} images to {folder}. Open {' and '.join(map(str, pictures))}")
