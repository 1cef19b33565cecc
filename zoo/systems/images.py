"""The interfaces of systems that make images."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from zoo.conditioners.base import Label
from zoo.core.errors import ZooError
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch, Split
from zoo.losses.base import Term
from zoo.systems.base import Phase
from zoo.systems.image_system import ImageSystem


class ImageGenerator(ImageSystem):
    """A system that makes square images.

    Args:
        size: The side of the images, in pixels.
        channels: Channels of the images.

    Attributes:
        needs_conditions: Whether `sample_for` needs its split.
    """

    usual_metrics: tuple[str, ...] = ("frechet",)
    needs_conditions = False

    def __init__(self, *, size: int, channels: int, losses: Mapping[str, Term], phases: Sequence[Phase]) -> None:
        super().__init__(losses=losses, phases=phases)
        self.size, self.channels = size, channels

    def sample(self, n: int = 16, *, seed: int = 0, first: int = 0) -> Tensor:
        """Samples number `first` to `first + n − 1` of a seed, as float32 (n, C, H, W) in [−1, 1]."""
        raise NotImplementedError

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        return {"samples": self.sample(16)}

    def sample_for(self, split: Split | None, numbers: range, seed: int) -> Tensor:
        """Samples to score. A system that needs a condition, such as a caption, takes it from the split."""
        return self.sample(len(numbers), seed=seed, first=numbers.start)


class LatentGenerator(ImageGenerator):
    """A system whose images are a differentiable function of a latent vector.

    Attributes:
        latent_dim: The length of that vector.
    """

    latent_dim: int

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        """The images of latents (N, latent_dim), with gradients."""
        raise NotImplementedError

    def prior(self, noise: Tensor) -> Tensor:
        """Latents from standard normal noise."""
        return noise

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor | None:
        """What else `decode` needs for latents number `first` on: as the user asks, or else by `pick`."""
        if label is not None:
            raise ZooError("This generator takes no class or caption.")
        return None

    @staticmethod
    def digits(z: Tensor) -> Tensor:
        """A number uniform on [0, 1) from the low digits of each latent, which so keeps it in any batch."""
        return torch.frac(64 * z[:, 0].abs())

    def pick(self, z: Tensor, count: int) -> Tensor:
        """A uniform choice among `count` for each latent."""
        return (self.digits(z) * count).long().clamp(max=count - 1)

    def latents(self, n: int, *, seed: int = 0, first: int = 0) -> Tensor:
        """The latents of `sample` with the same arguments, (n, latent_dim)."""
        numbers = [number for chunk in self.chunks(n, first) for number in chunk]
        return self.prior(SampleNoise(seed, numbers, [self.latent_dim], self.device)())

    def sample(self, n: int = 16, *, seed: int = 0, first: int = 0) -> Tensor:
        return self.in_chunks(self.decode, self.latents(n, seed=seed, first=first))

    def imitate(self, batch: Batch) -> Tensor | None:
        is_adversarial = any("discriminator" in phase for phase in self.phases)
        return self.sample(len(batch["image"])) if is_adversarial and "image" in batch else None


def blend(a: Tensor, b: Tensor, n: int) -> Tensor:
    """n evenly spaced blends from each row of `a` to the same row of `b`, one pair's after another."""
    if n < 2 or len(a) != len(b):
        raise ZooError(f"Interpolation needs pairs and at least 2 frames, not {len(a)} with {len(b)} and {n}.")
    weights = torch.linspace(0, 1, n, device=a.device).view(n, *[1] * (a.ndim - 1))
    return a[:, None].lerp(b[:, None], weights).flatten(0, 1)
