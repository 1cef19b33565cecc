"""The interfaces of networks."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from zoo.core.markers import interface
from zoo.core.runtime.hashing import state_fingerprint
from zoo.core.runtime.randomness import seeded


@interface("architecture")
class Denoiser(nn.Module):
    """Maps a noisy image and its step to a prediction of the same shape.

    Attributes:
        channels: Channels of the images.
        stride: What the side of an image must be a multiple of.
        classes: How many labels it has room for; 0 if it takes none.
    """

    channels: int
    stride: int = 1
    classes: int = 0

    def forward(self, x: Tensor, t: Tensor, label: Tensor | None = None) -> Tensor:
        """Maps x (N, C, H, W), zero-based t (N,) and label (N,) to (N, C, H, W). Label −1 means none."""
        raise NotImplementedError

    def inherit(self, source: Self, *, same_classes: bool) -> None:
        """Takes over the weights of a trained network, whose labels may have meant other classes."""
        self.load_state_dict(source.state_dict())


@interface("architecture")
class Generator(nn.Module):
    """Maps latents (N, latent_dim) to images (N, channels, size, size) in [−1, 1]."""

    latent_dim: int
    size: int
    channels: int


@interface("architecture")
class Encoder(nn.Module):
    """Maps images (N, channels, size, size) in [−1, 1] to codes (N, latent_dim)."""

    latent_dim: int
    size: int
    channels: int


@interface("architecture")
class Head(nn.Module):
    """Maps codes (N, latent_dim) to realness scores (N,). Its `latent_dim` is None if any will do."""

    latent_dim: int | None = None


class Pretrained(nn.Module):
    """A network whose weights come from elsewhere. They load when first needed, and are then saved with it.

    A subclass defines `load_pretrained`, and calls `fetch` before it uses its weights.
    """

    fetched = False

    def load_pretrained(self) -> None:
        """Copies the weights in, or raises a `ZooError` that says how to supply them."""
        raise NotImplementedError

    def fetch(self) -> None:
        if not self.fetched and not any(parameter.is_meta for parameter in self.parameters()):
            with torch.no_grad(), seeded("pretrained"):  # loaders draw initial weights, only to replace them
                self.load_pretrained()
            self.fetched = True

    def fingerprint(self) -> str:
        """A hash of the weights, which it fetches if need be."""
        self.fetch()
        return state_fingerprint(self)

    def pack(self) -> dict[str, Any]:
        """What an export needs that its state leaves out: tensors and JSON values, by name."""
        return {}

    def unpack(self, packed: dict[str, Any]) -> None:
        """Takes back what `pack` gave."""

    def get_extra_state(self) -> dict[str, Any]:
        return {"fetched": self.fetched}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.fetched = state["fetched"]
