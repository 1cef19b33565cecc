"""The command that moves images along latent directions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from zoo.cli.options import AsJson, Device, OutFolder, Precision, Seed, Source
from zoo.cli.pictures import image_files, load_for, new_folder, report
from zoo.core.errors import ZooError

app = Typer()

MOST_IMAGES = 64


@app.command(context_settings={"ignore_unknown_options": True})
def edit(
    source: Source,
    words: Annotated[
        list[str] | None,
        Argument(metavar="[IMAGE]... [--EDIT AMOUNT]...", help="Your own images, and amounts: --shift-x 4."),
    ] = None,
    n: Annotated[int, Option("-n", min=1, max=MOST_IMAGES, help="How many samples, without images.")] = 4,
    frames: Annotated[int, Option(min=2, help="Frames in a strip.")] = 9,
    seed: Seed = 0,
    label: Annotated[list[str] | None, Option("--label", "--text", help="The class or caption to draw.")] = None,
    out: OutFolder = None,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Edit samples or your own images, as strips and a GIF.

    Each learned edit is an option, in its own units: --shift-x 4 --brightness -0.2. Without any, each edit
    is swept across its range.
    """
    import torch

    from zoo.core.runtime.progress import note
    from zoo.datasets.decoding import read_images
    from zoo.datasets.sources import mark_output
    from zoo.reports.pictures import save_animation, save_grid, to_picture
    from zoo.systems.abilities import Edits

    paths, amounts = _split(words or [])
    system, files = load_for(source, precision, device, Edits), image_files(paths)
    if len(files) > MOST_IMAGES:
        raise ZooError(f"A strip holds at most {MOST_IMAGES} images, not {len(files)}. Use edit() in Python for more.")
    wanted = system.coefficients(amounts)
    for name, amount in amounts.items():
        low, high = system.edits[name].limits(system.size)
        if not low <= amount <= high:
            note(f"{name} was trained from {low:g} to {high:g} ({system.edits[name].unit}), so {amount:g} may fail.")
    originals = read_images(files, system.size, system.channels) if files else None
    z = system.latents(n, seed=seed) if originals is None else system.encode(originals)
    if amounts:
        strips = {"edit": system.path(z, torch.zeros_like(wanted), wanted, frames, label).cpu()}
    else:
        strips = {name: system.sweep(z, name, frames, label).cpu() for name in system.edits}

    folder, pictures = mark_output(new_folder(source, out)), []
    for name, strip in strips.items():
        rows = strip if originals is None else torch.cat([originals[:, None], strip], 1)
        pictures += [folder / f"{name}.png", folder / f"{name}.gif"]
        save_grid(rows.flatten(0, 1), pictures[-2], columns=rows.shape[1])
        save_animation(strip.unbind(1), pictures[-1])
    for number, image in enumerate(strips["edit"][:, -1] if amounts else []):
        to_picture(image).save(folder / f"{number:05d}.png")
    report(folder, len(z), pictures, as_json)


def _split(words: list[str]) -> tuple[list[Path], dict[str, float]]:
    """Parts image files from "--name amount" and "--name=amount"."""
    paths, amounts, rest = [], {}, iter(words)
    for word in rest:
        if not word.startswith("--"):
            paths.append(Path(word))
            continue
        name, _, amount = word.partition("=")
        try:
            amounts[name[2:].replace("-", "_")] = float(amount or next(rest, ""))
        except ValueError as error:
            raise ZooError(f"{name} needs a number after it, such as {name} 0.5") from error
    return paths, amounts
