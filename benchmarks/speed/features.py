"""Each feature through Python, which returns tensors, and through the command, which also writes files."""

import tempfile
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path

import registry
from benchmarks.speed.overhead import brief, python
from benchmarks.speed.timing import seconds
from zoo.datasets.decoding import read_images

SENTENCE = "a person runs"
OWN_WORDS = {"system.text_encoder": {"type": "word_encoder"}}
AT_PAPER_SIZE = {
    "ddpm": ("shapes:", {"system.sampler": {"type": "ddim", "steps": 20}}),
    "ogan": ("shapes:", {}),
    "mi_stackgan": ("shapes:", OWN_WORDS),
    "m2dm": ("gaits:", OWN_WORDS),
}


def trained(name, size):
    """A run of two steps. At paper size it takes built-in data and its own text encoder, so as to download nothing."""
    data, changes = AT_PAPER_SIZE[name] if size == "paper" else (None, {})
    spec = f"specs/{name}.json" if size == "paper" else f"specs/quick/{name}.json"
    with redirect_stderr(StringIO()):
        return registry.train(spec, f"{size}-{name}", brief(spec, 2) | changes | {"train.batch_size": 4}, data=data)


def features(name, system, n, folder):
    """For each feature: its call in Python, and its command's arguments after the source."""
    text = {"text": [SENTENCE]} if name in ("mi_stackgan", "m2dm") else {}
    yield "sample", lambda: system.sample(n, **text), ["-n", n, "--out", folder, *["--text", SENTENCE] * len(text)]
    if name == "latent_directions":
        z = system.latents(n // 9)
        yield "edit", lambda: system.sweep(z, "shift_x", 9), ["-n", len(z), "--shift-x", 2]
    if name in ("ddpm", "ogan"):
        files = sorted(Path(folder).glob("0*.png"))
        images = read_images(files, system.size, system.channels)
        yield "interpolate", lambda: system.interpolate(images[0], images[1], n), [*files[:2], "-n", n]
    if name == "ogan":
        yield "encode", lambda: system.encode(images), [*files, "--out", f"{folder}.npz"]
        yield "reconstruct", lambda: system.reconstruct(images), files


def print_table():
    print("\n| Feature | Outputs | In Python | As a command |\n| --- | --- | --- | --- |")
    counts = {
        "quick": {"ddpm": 150, "ogan": 3000, "latent_directions": 450, "mi_stackgan": 3000, "m2dm": 150},
        "paper": {"ddpm": 5, "ogan": 150, "mi_stackgan": 150, "m2dm": 5},
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for size, systems in counts.items():
            for name, n in systems.items():
                run = trained(name, size)
                for feature, call, arguments in features(name, registry.load(run), n, f"{size}-{name}-samples"):
                    command = seconds(lambda: python("-m", "zoo", feature, run.path, *arguments))  # noqa: B023
                    print(
                        f"| {name}, {size}: {feature} | {n:,} | {seconds(call):.2f} s | {command:.1f} s |", flush=True
                    )
