"""Commands that pass a user's images through an encoder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from zoo.cli.images import given_options
from zoo.cli.options import AsJson, Device, OutFolder, Precision, Source, out_file
from zoo.cli.output import print_json
from zoo.cli.pictures import GRID_IMAGES, image_files, load_for, new_folder, report
from zoo.core.errors import ZooError

app = Typer()

ImagePaths = Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")]


@app.command()
def encode(
    source: Source,
    images: ImagePaths,
    target: Annotated[
        str, Option("--out", metavar="PATH", help="A new .npz file, or a folder/, for the arrays codes and files.")
    ] = "codes.npz",
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Encode images as normalised codes."""
    import numpy as np

    from zoo.core.runtime.files import atomic
    from zoo.systems.abilities import Encodes
    from zoo.systems.images import ImageGenerator

    out = out_file(target, "codes.npz")
    if out.exists():
        raise ZooError(f"{out} already exists. Remove it, or choose another --out.")
    system, files = load_for(source, precision, device, Encodes, ImageGenerator), image_files(images)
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
    scale: Annotated[float | None, Option(help="Multiplies O-GAN's normalised code; its paper shows 0.9.")] = None,
    precision: Precision = "auto",
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Encode and decode images, as PNG files and a grid of each beside its original."""
    import torch

    from zoo.datasets.sources import mark_output
    from zoo.reports.pictures import save_grid, to_picture
    from zoo.systems.abilities import Reconstructs

    system, files = load_for(source, precision, device, Reconstructs), image_files(images)
    options = given_options(system, "reconstruct", scale=scale)
    folder, shown = new_folder(source, out), []
    for chunk, batch in _read(system, files):
        mark_output(folder)
        for number, original, image in zip(chunk, batch, system.reconstruct(batch, **options).cpu(), strict=True):
            # Numbered, so that it replaces neither its original nor a namesake from another folder.
            to_picture(image).save(folder / f"{number:05d}-{files[number].stem}.png")
            if 2 * number < GRID_IMAGES:
                shown += [original, image]
    save_grid(torch.stack(shown), folder / "grid.png")
    report(folder, len(files), [folder / "grid.png"], as_json)


def _read(system: Any, files: list[Path]) -> Iterator[tuple[range, Any]]:
    """The files as batches that suit the system, each with its numbers."""
    from zoo.core.runtime.progress import progress
    from zoo.datasets.decoding import depth_of, read_images

    bits = depth_of(files)
    with progress("images", len(files)) as advance:
        for chunk in system.chunks(len(files)):
            yield chunk, read_images(files[chunk.start : chunk.stop], system.size, system.channels, bits)
            advance(len(chunk))
