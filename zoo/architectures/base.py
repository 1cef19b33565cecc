"""The interfaces of networks."""

from typing import Self

from torch import Tensor, nn

from zoo.core.markers import interface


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
