"""Commands that draw samples, and blend or inpaint images."""

import inspect
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from zoo.cli.motions import Fps, JointNames, MotionWriter, Rig
from zoo.cli.options import (
    AsJson,
    Compile,
    Device,
    Guidance,
    OutFolder,
    Precision,
    SamplerName,
    Seed,
    Source,
    json_or_text,
)
from zoo.cli.pictures import GRID_IMAGES, load_for, new_folder, report
from zoo.core.errors import ZooError

app = Typer()

TRAJECTORY_IMAGES = 4

Steps = Annotated[int | None, Option(min=1, help="Steps of the sampler.")]


@app.command()
def sample(
    source: Source,
    n: Annotated[int | None, Option("-n", min=1, help="How many; by default one for each --text, or a few.")] = None,
    text: Annotated[list[str] | None, Option(help="A sentence to draw. Several are taken in turn.")] = None,
    seed: Seed = 0,
    out: OutFolder = None,
    label: Annotated[list[str] | None, Option(help="A class by name. Several are taken in turn.")] = None,
    guidance: Guidance = None,
    sampler: SamplerName = None,
    steps: Steps = None,
    trajectory: Annotated[bool, Option("--trajectory", help="Also picture the denoising.")] = False,
    frames: Annotated[list[int] | None, Option(help="A motion's length, at the model's frame rate.")] = None,
    fps: Fps = None,
    rig: Rig = None,
    joint_map: JointNames = None,
    compile: Compile = False,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Draw samples: images as PNG files and a grid, motions as .npy and BVH files and a GIF."""
    from zoo.systems.abilities import Samples, Traces
    from zoo.systems.motions import MotionSystem

    system = load_for(source, precision, device, Traces if trajectory else Samples, compile=compile)
    given = {"text": text, "label": label, "guidance": guidance, "frames": frames}
    options = given_options(system, "sample", **given, sampler=_sampler(system, sampler, steps))
    moves, requests = isinstance(system, MotionSystem), max(len(each or ()) for each in (text, label, frames))
    n = n or (requests if text else max(requests, 4 if moves else 16))
    if n < requests:
        raise ZooError(f"-n {n} leaves some of the {requests} requests undrawn. Raise it.")
    if moves:
        chunks = (system.sample(len(chunk), seed=seed, first=chunk.start, **options) for chunk in system.chunks(n))
        motions = chain.from_iterable(chunks)
        MotionWriter(system, fps, rig, joint_map).write(motions, text or [], new_folder(source, out), as_json)
    else:
        given_options(system, "sample", fps=fps, rig=rig, joint_map=joint_map)
        _draw(system, n, seed, options, new_folder(source, out), trajectory, as_json)


def _draw(
    system: Any, n: int, seed: int, options: dict[str, Any], folder: Path, trajectory: bool, as_json: bool
) -> None:
    import torch

    from zoo.core.runtime.progress import progress
    from zoo.datasets.sources import mark_output
    from zoo.reports.pictures import save_grid, to_picture

    shown = []
    with progress("images", n) as advance:
        for chunk in system.chunks(n):
            images = system.sample(len(chunk), seed=seed, first=chunk.start, **options)
            if not chunk.start:
                mark_output(folder)
            for number, image in zip(chunk, images, strict=True):
                to_picture(image).save(folder / f"{number:05d}.png")
                if number < GRID_IMAGES:
                    shown.append(image)
            advance(len(chunk))
    pictures = [folder / "grid.png"]
    save_grid(torch.stack(shown), pictures[0])
    if trajectory:
        path = system.trajectory(min(n, TRAJECTORY_IMAGES), seed=seed, **options)
        pictures.append(folder / "trajectory.png")
        save_grid(torch.stack([path.states, path.estimates], 1).flatten(0, 2), pictures[1], len(path.steps))
    report(folder, n, pictures, as_json)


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
    label: Annotated[str | None, Option(help="The class to draw, for a diffusion model.")] = None,
    text: Annotated[str | None, Option(help="The sentence to draw, likewise.")] = None,
    linear: Annotated[bool, Option("--linear", help="Do not normalise the blended codes again.")] = False,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Interpolate between two images, as PNG files and a strip with the two at its ends."""
    import torch

    from zoo.datasets.decoding import read_images
    from zoo.datasets.sources import mark_output
    from zoo.reports.pictures import save_grid, to_picture
    from zoo.systems.abilities import Interpolates

    if a and not b:
        raise ZooError("Give two images, or none.")
    system = load_for(source, precision, device, Interpolates)
    folder = new_folder(source, out)
    drawing = {"sampler": _sampler(system, sampler, steps), "label": label, "text": text}
    chosen = given_options(system, "sample", **drawing)
    options = given_options(system, "interpolate", **drawing, start=start, linear=linear or None)
    if "seed" in inspect.signature(system.interpolate).parameters:
        options["seed"] = seed
    ends = read_images([a, b], system.size, system.channels) if a and b else system.sample(2, seed=seed, **chosen)
    frames = system.interpolate(ends[0], ends[1], n, **options).cpu()
    save_grid(torch.cat([ends[:1].cpu(), frames, ends[1:].cpu()]), mark_output(folder) / "interpolation.png", n + 2)
    for number, frame in enumerate(frames):
        to_picture(frame).save(folder / f"frame-{number:03d}.png")
    report(folder, n, [folder / "interpolation.png"], as_json)


@app.command()
def inpaint(
    source: Source,
    image: Annotated[Path, Argument(help="An image file.")],
    mask: Annotated[Path, Option(help="An image of the same shape: white where the model may draw, black elsewhere.")],
    n: Annotated[int, Option("-n", min=1, max=GRID_IMAGES, help="How many versions.")] = 7,
    text: Annotated[list[str] | None, Option(help="A sentence to draw. Several are taken in turn.")] = None,
    label: Annotated[list[str] | None, Option(help="A class by name. Several are taken in turn.")] = None,
    seed: Seed = 0,
    out: OutFolder = None,
    guidance: Guidance = None,
    sampler: SamplerName = None,
    steps: Steps = None,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Draw part of an image anew, as PNG files and a grid that begins with the image."""
    import torch

    from zoo.datasets.decoding import read_images
    from zoo.datasets.sources import mark_output
    from zoo.reports.pictures import save_grid, to_picture
    from zoo.systems.abilities import Inpaints

    system, folder = load_for(source, precision, device, Inpaints), new_folder(source, out)
    original, white = read_images([image], system.size, system.channels), read_images([mask], system.size, 1) > 0
    if white.all() or not white.any():
        raise ZooError(f"{mask} must be white where the model may draw, and black where it may not.")
    given = {"text": text, "label": label, "guidance": guidance, "sampler": _sampler(system, sampler, steps)}
    options = given_options(system, "inpaint", **given)
    images = system.inpaint(original.expand(n, -1, -1, -1), white, seed=seed, **options).cpu()
    save_grid(torch.cat([original, images]), mark_output(folder) / "grid.png")
    for number, each in enumerate(images):
        to_picture(each).save(folder / f"{number:05d}.png")
    report(folder, n, [folder / "grid.png"], as_json)


def given_options(system: Any, method: str, **given: Any) -> dict[str, Any]:
    """The options that the user gave, checked against what this system's method takes."""
    options = {name: value for name, value in given.items() if value is not None}
    if unknown := sorted(options.keys() - inspect.signature(getattr(system, method)).parameters):
        option = unknown[0].replace("_", "-")
        raise ZooError(f'A "{system.spec.system.type}" system takes no --{option}.')
    return options


def _sampler(system: Any, sampler: str | None, steps: int | None) -> dict[str, Any] | None:
    if sampler is None and steps is None:
        return None
    entry = system.spec.system.model_dump(mode="json").get("sampler") if sampler is None else json_or_text(sampler)
    return (entry if isinstance(entry, dict) else {"type": entry}) | ({"steps": steps} if steps else {})
