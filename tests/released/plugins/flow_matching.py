"""Flow matching (Lipman et al., 2023) on straight paths, as a plugin: a system, a loss and a sampler.

    x_t = (1 − t)·ε + t·x_1,     u = x_1 − ε,     t from 0 (noise) to 1 (data)

The network learns the velocity u, and sampling integrates dx/dt = û(x, t).
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from zoo import create, register
from zoo.architectures import Denoiser
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, Mark, interface
from zoo.losses import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.images import LatentGenerator
from zoo.systems.tensors import Tensors, published

TIME_SCALE = 1000  # a denoiser's time embedding is made for steps from 0 to about this
EXAMPLE = {
    "data": {"type": "shapes", "size": 8, "count": 64},
    "system": {
        "network": {"type": "unet", "width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4},
        "losses": {"velocity": {"type": "velocity_mse"}},
        "sampler": {"type": "euler", "steps": 3},
        "optimizer": {"type": "adam"},
    },
}


@register("loss", "velocity_mse")
def velocity_mse(predicted_velocity: Tensor, velocity: Tensor) -> Tensor:
    """The mean of (u − û)²."""
    return (predicted_velocity - velocity).square().mean()


@register("sampler", "euler")
@interface("sampler")
class Euler:
    """x ← x + û(x, t)·Δt, in equal steps from t = 0 to 1. Another solver derives from it.

    Args:
        steps: Calls of the network.
    """

    def __init__(self, *, steps: PositiveInt = 20) -> None:
        self.steps = steps

    def __call__(self, field: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
        for step in range(self.steps):
            x = x + field(x, x.new_full([len(x)], step / self.steps)) / self.steps
        return x


class FlowTensors(Tensors["FlowMatching"]):
    @published
    def velocity(self) -> Tensor:
        """u, the image less its noise, (N, C, H, W)."""
        image: Tensor = self.batch["image"]
        return image - self.draws.normal("noise", *image.shape[1:])

    @published
    def predicted_velocity(self) -> Tensor:
        """û at a uniformly random point of each path."""
        t = self.draws.uniform("t")
        return self.system.field(self.batch["image"] - (1 - t).view(-1, 1, 1, 1) * self.velocity, t)


@register("system", "flow_matching", example=EXAMPLE)
class FlowMatching(LatentGenerator):
    """Flow matching: a network learns the velocity that carries noise to images.

    Args:
        network: Maps x_t and t to û.
        sampler: The solver used unless another is asked for.
        optimizer: The network's optimiser.
    """

    tensors = FlowTensors

    def __init__(
        self,
        *,
        network: Denoiser,
        losses: dict[str, Term],
        sampler: Annotated[Euler, Default({"type": "euler"}), Mark.INCIDENTAL],
        optimizer: OptimizerFactory,
        size: Annotated[PositiveInt, Default("${data.size}")],
    ) -> None:
        super().__init__(size=size, channels=network.channels, losses=losses, phases=[{"network": optimizer}])
        if size % network.stride:
            raise ArgumentError("size", f"the network needs a multiple of {network.stride}.")
        self.network, self.sampler, self.latent_dim = network, sampler, network.channels * size**2

    def field(self, x: Tensor, t: Tensor) -> Tensor:
        return torch.as_tensor(self.network(x, TIME_SCALE * t), dtype=x.dtype)

    def decode(self, z: Tensor, condition: Tensor | None = None, sampler: Euler | None = None) -> Tensor:
        noise = z.view(-1, self.channels, self.size, self.size)
        return (sampler or self.sampler)(self.field, noise).clamp(-1, 1)

    def sample(self, n: int = 16, *, seed: int = 0, first: int = 0, sampler: Mapping[str, Any] | None = None) -> Tensor:
        solver = create("sampler", sampler, base=Euler) if sampler else None
        return self.in_chunks(lambda z: self.decode(z, sampler=solver), self.latents(n, seed=seed, first=first))

    def protocol(self) -> dict[str, Any]:
        return super().protocol() | {"sampler": {"class": type(self.sampler).__name__, **vars(self.sampler)}}
