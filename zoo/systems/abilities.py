"""What a trained system may be able to do. Commands and metrics ask for these, and never for a paper.

A system has an ability by having its method. Where its samples lie is told by its class: `ImageGenerator` or
`MotionSystem`. What it takes is told by its conditioner.
"""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from zoo.core.errors import ArgumentError
from zoo.core.specs.models import summary
from zoo.systems.family import Family


class Trajectory(NamedTuple):
    """Moments of sampling: their steps, and x_t and the estimate of x_0 at each, as (N, moments, C, H, W)."""

    steps: list[int]
    states: Tensor
    estimates: Tensor


@runtime_checkable
class Samples(Protocol):
    """A system that can draw samples."""

    def sample(self, n: int, *, seed: int = 0, first: int = 0) -> Any: ...


@runtime_checkable
class Encodes(Protocol):
    """A system that can encode images."""

    def encode(self, images: Tensor) -> Tensor: ...


@runtime_checkable
class Reconstructs(Protocol):
    """A system that can reconstruct images."""

    def reconstruct(self, images: Tensor) -> Tensor: ...


@runtime_checkable
class Interpolates(Protocol):
    """A system that can interpolate between images."""

    def interpolate(self, a: Tensor, b: Tensor, n: int) -> Tensor: ...


@runtime_checkable
class Traces(Protocol):
    """A system that can show the trajectory of its sampling."""

    def trajectory(self, n: int, *, seed: int) -> Trajectory: ...


@runtime_checkable
class Inpaints(Protocol):
    """A system that can inpaint images."""

    def inpaint(self, images: Tensor, mask: Tensor, *, seed: int) -> Tensor: ...


@runtime_checkable
class Infills(Protocol):
    """A system that can infill motions."""

    def infill(self, motions: Any, keep: Any, *, seed: int) -> list[Tensor]: ...


@runtime_checkable
class Edits(Protocol):
    """A system that can edit along latent directions."""

    def edit(self, z: Tensor) -> Tensor: ...


def takes(system: object) -> str | None:
    """The argument of `sample` that a system's conditioner answers to: "label", "text" or None."""
    return system.conditioner.takes if isinstance(system, Family) else None


def require(system: object, *abilities: type) -> None:
    """Raises an `ArgumentError` that describes the first ability or interface which a system lacks."""
    for ability in abilities:
        if not isinstance(system, ability):
            wanted = summary(ability)
            raise ArgumentError("type", f"this needs {wanted[:1].lower()}{wanted[1:]} Choose another.")
