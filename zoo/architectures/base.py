"""The interfaces of networks."""

from typing import Self

from torch import Tensor, nn

from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError
from zoo.core.markers import interface


@interface("architecture")
class GaussianDenoiser(nn.Module):
    """The network of Gaussian diffusion: a `Denoiser` of images, or a `FrameDenoiser` of motions.

    Attributes:
        classes: How many labels it has room for, if it embeds them itself.
    """

    classes: int = 0

    def serve(self, shape: tuple[int, ...], condition_width: int) -> None:
        """Fits itself to the rows of a space, and to a conditioner's vectors unless their width is 0.

        A system calls it once, as it is built. What cannot be served raises an `ArgumentError`.
        """
        raise NotImplementedError

    def inherit(self, source: Self, *, same_classes: bool) -> None:
        """Takes over the weights of a trained network, whose labels may have meant other classes."""
        self.load_state_dict(self.state_dict() | source.state_dict())  # a layer for a new condition stays as it is


class Denoiser(GaussianDenoiser):
    """Maps a noisy image and its time to a prediction of the same shape.

    Attributes:
        channels: Channels of the images.
        stride: What the side of an image must be a multiple of.
    """

    channels: int
    stride: int = 1

    def forward(self, x: Tensor, t: Tensor, label: Tensor | None = None) -> Tensor:
        """Maps x (N, C, H, W) and zero-based t (N,) to (N, C, H, W).

        `label` is the class (N,), with −1 for none, if it has `classes`, or else a conditioner's vectors (N, width).
        """
        raise NotImplementedError

    def serve(self, shape: tuple[int, ...], condition_width: int) -> None:
        if shape[0] != self.channels:
            raise ArgumentError("channels", f"the space has {shape[0]}. Match it.")
        if condition_width:
            raise ArgumentError("type", "this denoiser takes no conditioner's vectors. It needs a `serve` that does.")


class FrameDenoiser(GaussianDenoiser):
    """Maps the noisy frames of some motions, and the time of each motion, to a prediction of the same shape."""

    def forward(self, x: Tensor, t: Tensor, condition: Tensor | None, layout: Layout) -> Tensor:
        """Maps packed x (S, W), zero-based t (N,) and a conditioner's vectors (N, width) to (S, W)."""
        raise NotImplementedError
