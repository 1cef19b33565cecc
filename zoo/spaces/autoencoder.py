"""The latents of a frozen, pretrained autoencoder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.autoencoder_kl import FrozenAutoencoder, load_autoencoder, unpack_autoencoder
from zoo.architectures.pretrained import Pretrained
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default, Source
from zoo.core.runtime.devices import autocast, sent
from zoo.core.runtime.files import atomic, cache_folder
from zoo.core.runtime.hashing import json_fingerprint, values_fingerprint
from zoo.core.runtime.progress import note, progress
from zoo.datasets.base import Batch, Split, chosen_rows
from zoo.spaces.base import ImageSpace

MEASURED_IMAGES = 64
LEAST_DEVIATION = 1e-6


@register("space", "autoencoder", example={"downscale": 2, "size": 8, "channels": 3})
class Autoencoder(ImageSpace, Pretrained):
    """The latents of diffusers' AutoencoderKL, as in Rombach et al. (2022). It needs `speczoo[diffusers]`.

    The model is loaded when first needed. A run saves only its hash, and refuses another; an export holds all of it.
    A training image is encoded when it is first met, and cached. A latent is the mean of the posterior, standardised
    by channel over 64 training images, where the paper draws from the posterior and has one scale.

    Args:
        model: "hf:owner/name", or a folder: the autoencoder's own, or that of a pipeline which has one.
        latent_channels: Channels of its latents.
        downscale: How many times smaller the side of a latent is than that of its image.
        size: The side of the images.
        channels: Channels of the images. A colour model sees grey as three equal channels, and gives their mean.
    """

    def __init__(
        self,
        *,
        model: Source = "hf:stabilityai/sd-vae-ft-mse",
        latent_channels: PositiveInt = 4,
        downscale: PositiveInt = 8,
        size: Annotated[PositiveInt, Default("${data.size}")],
        channels: Annotated[PositiveInt, Default("${data.channels}")],
    ) -> None:
        super().__init__()
        if size % downscale:
            nearest = " or ".join(str(k * downscale) for k in (size // downscale, size // downscale + 1) if k)
            raise ArgumentError("size", f"the autoencoder shrinks images {downscale} times. Use {nearest}.")
        self.model, self.downscale, self.size, self.channels = model, downscale, size, channels
        self.shape = (latent_channels, size // downscale, size // downscale)
        self.mean, self.std = (
            nn.Buffer(torch.zeros(latent_channels, 1, 1)),
            nn.Buffer(torch.ones(latent_channels, 1, 1)),
        )
        self.trained_with: str | None = None
        self._room = 0

    def encode(self, data: Tensor) -> Tensor:
        if self.mean.is_meta:
            return self.mean.expand(len(data), *self.shape)
        return (self._encoded(data) - self.mean) / self.std

    def decode(self, x: Tensor) -> Tensor:
        if self.mean.is_meta:
            return x[:, :1, :1, :1].expand(-1, self.channels, self.size, self.size)
        images = self._network().decode(torch.addcmul(self.mean, x, self.std)).clamp(-1, 1)
        return images.mean(1, keepdim=True) if self.channels == 1 else images

    def read(self, batch: Batch) -> tuple[Tensor, None]:
        if self.mean.is_meta:
            return super().read(batch)
        return (torch.stack(list(self._cached(batch["image"]))) - self.mean) / self.std, None

    def prepare(self, split: Split) -> None:
        self.attach(split)
        images, latents = split.batch(chosen_rows(len(split), MEASURED_IMAGES))["image"], []
        with progress("measuring latents", len(images)) as advance, autocast("fp32", self.mean.device):
            for latent in self._cached(images):
                latents.append(latent)
                advance()
        std, mean = torch.std_mean(torch.stack(latents), (0, 2, 3), correction=0)
        self.mean.copy_(mean[:, None, None])
        self.std.copy_(std.clamp(min=LEAST_DEVIATION)[:, None, None])
        self.trained_with = self.fingerprint()
        note("Each image is encoded when first met, so training is much faster after its first pass over the data.")

    def attach(self, split: Split) -> None:
        self._room = 2 * len(split)  # each image and its mirror: random crops would fill any disk

    def _cached(self, images: Tensor) -> Iterator[Tensor]:
        """Each image is encoded alone, since its rounding must not depend on what else the cache lacked."""
        folder, device = self._cache(), self.mean.device
        for image in images.cpu():
            key = values_fingerprint([image])
            path = folder / key[:2] / f"{key}.npy"
            try:
                latent = torch.from_numpy(np.load(path))
            except (OSError, ValueError, EOFError):  # absent or damaged
                latent = self._encoded(sent(image[None], device))[0].cpu()
                self._store(latent, path)
            yield sent(latent, device)

    def _store(self, latent: Tensor, path: Path) -> None:
        if self._room:
            self._room -= 1
            with atomic(path) as draft:
                np.save(draft, latent.contiguous().numpy())

    def _cache(self) -> Path:
        """A folder for all that a latent depends on besides its image, down to its rounding."""
        network, device = self._network(), self.mean.device
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        threads = torch.get_num_threads() if device.type == "cpu" else None
        rounding = [torch.__version__, hardware, threads, torch.is_autocast_enabled(device.type)]
        return (
            cache_folder("latents") / json_fingerprint([network.fingerprint, network.config, self.size, rounding])[:32]
        )

    def _encoded(self, images: Tensor) -> Tensor:
        network = self._network()
        return network.encode(images.expand(-1, network.config["in_channels"], -1, -1))

    def _network(self) -> FrozenAutoencoder:
        self.fetch()
        if self.trained_with not in (None, self._loaded.fingerprint):
            raise ZooError(f"{self.model} is not the autoencoder that these weights were trained with. Put that back.")
        return self._loaded

    def load_pretrained(self) -> None:
        loaded = load_autoencoder(self.model)
        found = {"latent_channels": loaded.config["latent_channels"], "downscale": loaded.downscale}
        if tuple(found.values()) != (self.shape[0], self.downscale):
            settings = " and ".join(f'"{name}" to {value}' for name, value in found.items())
            raise ZooError(f"{self.model} has latents of another shape. Set the space's {settings}.")
        if self.channels not in (1, channels := loaded.config["in_channels"]):
            raise ZooError(f"{self.model} takes images of {channels} channels. Set data.channels to {channels}.")
        self._loaded = loaded

    def fingerprint(self) -> str:
        return self._network().fingerprint

    def pack(self) -> dict[str, Any]:
        return self._network().pack()

    def unpack(self, packed: dict[str, Any]) -> None:
        self._loaded, self.fetched = unpack_autoencoder(packed), True

    def get_extra_state(self) -> dict[str, Any]:
        return {"trained_with": self.trained_with}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.trained_with = state["trained_with"]
