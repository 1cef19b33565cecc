"""Runs that earlier releases wrote. Add this release's with: python -m tests.training.stored

Never make an old archive again: it stands for the folders that users have.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch

import registry
from tests.training.systems import SYSTEMS, spec_of
from zoo.core.specs.stored import FORMAT

FOLDER = Path(__file__).with_name("stored_runs")
NARROW = {
    "ddpm": {
        "system.denoiser.multipliers": [1],
        "system.denoiser.attention_levels": [],
        "system.denoiser.width": 4,
        "system.denoiser.groups": 2,
    },
    "ogan": {"system.generator.width": 2, "system.generator.latent_dim": 4, "system.encoder.width": 2},
    "mi_stackgan": {
        "system.generator.width": 2,
        "system.discriminator.width": 1,
        "system.text_encoder.width": 4,
        "system.global_critic": {"convolutions": [2, 2], "width": 4},
        "system.local_critic.width": 4,
    },
    "m2dm": {"stages.tokenizer.system.autoencoder": {"width": 4, "stride": 1}, "system.denoiser.width": 4},
}
NARROW["latent_directions"] = {f"stages.generator.{path}": value for path, value in NARROW["ogan"].items()}


def drawn(source):
    """One sample, flattened."""
    return registry.load(source, precision="fp32", device="cpu").sample(1, seed=0)[0].flatten()


def store(name, archive):
    """A run, trimmed to what loading and resuming read, and a sample that it draws."""
    with tempfile.TemporaryDirectory() as folder:
        run = registry.train(spec_of(name, NARROW[name], steps=2), Path(folder, "run"))
        np.save(Path(folder, "sample.npy"), drawn(run).numpy())
        kept = [path for pattern in ("*.json*", "*.safetensors", "*/*.pt") for path in sorted(run.path.glob(pattern))]
        with tarfile.open(archive, "x:xz") as tar:
            for path in [*kept, Path(folder, "sample.npy")]:
                entry = tarfile.TarInfo(path.relative_to(folder).as_posix())  # no owner and no time
                entry.size = path.stat().st_size
                with path.open("rb") as file:
                    tar.addfile(entry, file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    for system in SYSTEMS:
        if not (file := FOLDER / f"{system}-format{FORMAT}.tar.xz").exists():
            store(system, file)
            print(f"{file.name}: {file.stat().st_size:,} bytes")
