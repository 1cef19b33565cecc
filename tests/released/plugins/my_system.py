"""A system: its networks, the tensors that it publishes to losses, and how it samples."""

import torch
from torch import Tensor
from zoo.architectures import Generator
from zoo.core.catalogue import register
from zoo.losses import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.images import LatentGenerator
from zoo.systems.tensors import Tensors, published

# A tiny spec for the contracts. With "type" added to its "system", it is also a start for a spec of your own.
EXAMPLE = {
    "data": {"type": "shapes", "size": 16, "count": 64},
    "system": {
        "generator": {"type": "dcgan_generator", "latent_dim": 8, "width": 4},
        "losses": {"nearest": {"type": "x0_mse"}},
        "optimizer": {"type": "adam"},
    },
}


class MySystemTensors(Tensors["MySystem"]):
    @published
    def x0(self) -> Tensor:
        """The real images, (N, C, H, W)."""
        return torch.as_tensor(self.batch["image"])

    @published
    def predicted_x0(self) -> Tensor:
        """The nearest of N generated images to each real one."""
        fakes = self.system.decode(self.draws.normal("z", self.system.latent_dim))
        distances = (self.x0[:, None] - fakes.detach()).square().flatten(2).sum(2)  # (N real, N generated)
        return fakes.index_select(0, distances.argmin(1))


@register("system", "my_system", example=EXAMPLE)
class MySystem(LatentGenerator):
    """Implicit maximum likelihood (Li and Malik, 2018): each real image pulls the nearest sample towards it.

    Args:
        generator: The network.
        optimizer: Its optimiser.
    """

    tensors = MySystemTensors
    smallest_batch = 2

    def __init__(self, *, generator: Generator, losses: dict[str, Term], optimizer: OptimizerFactory) -> None:
        phases = [{"generator": optimizer}]
        super().__init__(size=generator.size, channels=generator.channels, losses=losses, phases=phases)
        self.generator, self.latent_dim = generator, generator.latent_dim

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        return torch.as_tensor(self.generator(z))
