"""diffusers' AutoencoderKL: loading it, running it, and packing it for an export."""

import json
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.runtime.hashing import values_fingerprint
from zoo.core.runtime.hub import as_local

CONFIG, CHECKPOINT = "config.json", "diffusion_pytorch_model.safetensors"
IN_PIPELINE = "vae"


class FrozenAutoencoder:
    """No module, so that a system's state, average and checkpoints hold no copy of it. It runs where its input is.

    Attributes:
        config: Its settings, without the private ones, which hold local paths.
        fingerprint: A hash of its weights, which no release of diffusers changes.
        downscale: How many times smaller the side of a latent is than that of its image.
    """

    def __init__(self, network: Any) -> None:
        self.network = network.requires_grad_(False).eval()
        self.config = {key: value for key, value in network.config.items() if not key.startswith("_")}
        self.fingerprint = values_fingerprint(network.parameters())
        self.downscale: int = 2 ** (len(self.config["block_out_channels"]) - 1)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    def encode(self, images: Tensor) -> Tensor:
        """The mean of the posterior."""
        latents: Tensor = self._on(images.device).encode(images.contiguous()).latent_dist.mean
        return latents.float()

    def decode(self, latents: Tensor) -> Tensor:
        images: Tensor = self._on(latents.device).decode(latents).sample
        return images.float()

    def pack(self) -> dict[str, Any]:
        return {"config": self.config, **self.network.state_dict()}

    def _on(self, device: torch.device) -> Any:
        return self.network if self.network.device == device else self.network.to(device)


def load_autoencoder(model: str) -> FrozenAutoencoder:
    """From a folder or "hf:owner/name", which holds the autoencoder or a pipeline with one."""
    loader, folder = _autoencoder_kl(), _folder_of(model)
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        if not isinstance(config, dict) or config.get("_class_name") != "AutoencoderKL":
            raise ValueError(f"its {CONFIG} is not that of an AutoencoderKL.")
        network, report = loader.from_pretrained(
            folder, use_safetensors=True, low_cpu_mem_usage=False, output_loading_info=True
        )
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"it lacks weights, such as {missing[0]}.")
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ZooError(f'The autoencoder {model} could not be loaded: {cause}\nGive a whole one as "model".') from error
    return FrozenAutoencoder(network.float())


def unpack_autoencoder(packed: dict[str, Any]) -> FrozenAutoencoder:
    """From what `FrozenAutoencoder.pack` gave."""
    loader = _autoencoder_kl()
    with torch.device("meta"):
        network = loader.from_config(dict(packed["config"]))
    network.load_state_dict({name: value for name, value in packed.items() if name != "config"}, assign=True)
    return FrozenAutoencoder(network)


def _folder_of(model: str) -> Path:
    root = as_local(model, CONFIG, CHECKPOINT, f"{IN_PIPELINE}/{CONFIG}", f"{IN_PIPELINE}/{CHECKPOINT}")
    if not root.is_dir():
        raise ZooError(f'The autoencoder "{model}" is no folder here. Put it there, or name one as "hf:owner/name".')
    folder = root / IN_PIPELINE if (root / IN_PIPELINE).is_dir() else root
    if absent := [name for name in (CONFIG, CHECKPOINT) if not (folder / name).is_file()]:
        raise ZooError(f"{model} has no {absent[0]}. Give a folder that AutoencoderKL.save_pretrained wrote.")
    return folder


def _autoencoder_kl() -> Any:
    try:
        from diffusers import AutoencoderKL
    except ImportError as error:
        advice = 'pip install ".[diffusers]"'
        raise ZooError(f'A pretrained autoencoder needs the extra "diffusers": {advice}') from error
    return AutoencoderKL
