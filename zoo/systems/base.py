"""The interfaces of systems: what the training loop and the command line rely on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from zoo.core.devices import autocast
from zoo.core.errors import ArgumentError, ZooError, suggest
from zoo.core.markers import interface
from zoo.core.spec import Precision, Spec
from zoo.datasets.base import Batch, Dataset, Split
from zoo.datasets.images import ImageDataset
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.tensors import Tensors

Phase = Mapping[str, OptimizerFactory]
"""Networks, by attribute name, with their optimisers. Those of one phase step together."""


@interface("system")
class System(nn.Module):
    """Networks, and the losses and phases that train them.

    Args:
        losses: The terms of the objective, under names of your choice.
        phases: What is optimised, in order, within each step.

    Attributes:
        tensors: The class of the tensors that it publishes to its losses.
        spec: The spec that it was built from, if any.
        precision: The precision of its networks during inference.
    """

    tensors: ClassVar[type[Tensors[Any]]]
    spec: Spec | None = None
    precision: Precision = "auto"
    frozen = False

    def __init__(self, *, losses: Mapping[str, Term], phases: Sequence[Phase]) -> None:
        super().__init__()
        self.phases = phases
        offered, networks = self.tensors.described(), list(chain(*phases))
        for name, term in losses.items():
            if (
                not name
                or "." in name
                or hasattr(nn.ModuleDict(), name)
                or name in ("step", *self.tensors.logged)
            ):
                raise ArgumentError("losses", f'"{name}" cannot name a term. Choose another, without dots.')
            for missing in [need for need in term.needs if need not in offered]:
                message = f'this loss asks for "{missing}", which the system does not publish.'
                raise ArgumentError(f"losses.{name}.type", f"{message} {suggest(missing, offered)}")
            for unknown in [network for network in term.updates or () if network not in networks]:
                message = f'the system trains no network "{unknown}". {suggest(unknown, networks)}'
                raise ArgumentError(f"losses.{name}.updates", message)
        if not any(term.weight and term.trains(network) for term in losses.values() for network in networks):
            raise ArgumentError("losses", "nothing would be trained. Add a loss with a weight other than 0.")
        self.losses = nn.ModuleDict(losses)

    @property
    def terms(self) -> dict[str, Term]:
        return {name: term for name, term in self.losses.items() if isinstance(term, Term)}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def check(self, data: Dataset | None) -> None:
        """Raises an `ArgumentError` if the system cannot train on this data. Reads nothing."""

    def fetch(self) -> None:
        """Gets the pretrained weights of its parts, if it has any."""

    def prepare(self, split: Split) -> None:
        """Takes what it needs from the training data, such as class names, before the first step."""

    def conflicts(self, source: Self) -> list[str]:
        """The parameters, other than networks, that must match a checkpoint's to fine-tune it, but do not."""
        return []

    def inherit(self, source: Self) -> None:
        """Takes over a checkpoint's networks for fine-tuning, after `prepare`."""
        for name in chain(*self.phases):
            self.get_submodule(name).load_state_dict(source.get_submodule(name).state_dict())

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        """Batches of images by name, to watch training by. `batch` is the same few examples each time."""
        return {}

    def freeze(self) -> Self:
        """Fixes the weights and statistics for good. Gradients still flow through to the inputs."""
        self.frozen = True
        return self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Runs the networks in evaluation mode, without gradients, at the system's precision."""
        training = self.training
        self.eval()
        try:
            with torch.no_grad(), autocast(self.precision, self.device):
                yield
        finally:
            self.train(training)


class ImageGenerator(System):
    """A system that makes square images.

    Args:
        size: The side of the images, in pixels.
        channels: Channels of the images.
    """

    def __init__(
        self, *, size: int, channels: int, losses: Mapping[str, Term], phases: Sequence[Phase]
    ) -> None:
        super().__init__(losses=losses, phases=phases)
        self.size, self.channels = size, channels

    def sample(self, n: int = 16, *, seed: int = 0, first: int = 0) -> Tensor:
        """Samples number `first` to `first + n − 1` of a seed, as float32 (n, C, H, W) in [−1, 1]."""
        raise NotImplementedError

    def check(self, data: Dataset | None) -> None:
        if data is None:
            return
        if not isinstance(data, ImageDataset):
            raise ArgumentError("type", "this system trains on images, which the data set does not hold.")
        for name in ("size", "channels"):
            if getattr(self, name) != getattr(data, name):
                raise ArgumentError(name, f'the data has {getattr(data, name)}. Write "${{data.{name}}}".')

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        return {"samples": self.sample(16)}

    def chunks(self, n: int, first: int = 0) -> list[range]:
        """Splits n images into the batches that run fastest: a CPU slows down once they leave its cache."""
        if n < 1:
            raise ZooError(f"The number of images must be at least 1, not {n}.")
        size = max((1 << 15 if self.device.type == "cpu" else 1 << 19) // self.size**2, 1)
        return [range(start, min(start + size, first + n)) for start in range(first, first + n, size)]

    def accept(self, images: Tensor) -> Tensor:
        """Checks a user's image or batch, and returns it as a float32 batch on the system's device."""
        shape = (self.channels, self.size, self.size)
        if images.ndim not in (3, 4) or images.shape[-3:] != shape or not images.is_floating_point():
            found = f"{images.dtype} {tuple(images.shape)}"
            raise ZooError(f"Expected floats in [−1, 1] of shape (N, {str(shape)[1:]}, but got {found}.")
        return images.reshape(-1, *shape).to(self.device, torch.float32)


def blend(a: Tensor, b: Tensor, n: int) -> Tensor:
    """n evenly spaced blends from each row of `a` to the same row of `b`, one pair's after another."""
    if n < 2 or len(a) != len(b):
        raise ZooError(
            f"Interpolation needs pairs and at least 2 frames, not {len(a)} with {len(b)} and {n}."
        )
    weights = torch.linspace(0, 1, n, device=a.device).view(n, *[1] * (a.ndim - 1))
    return a[:, None].lerp(b[:, None], weights).flatten(0, 1)
