"""A pretrained class-conditional generator, as a system that can be sampled or steered."""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from zoo.architectures.biggan import ClassGenerator
from zoo.conditioners.base import Label
from zoo.conditioners.labels import ClassNumbers
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.systems.images import LatentGenerator
from zoo.systems.tensors import Tensors

EXAMPLE = {"system": {"generator": {"type": "biggan_deep", "width": 4, "latent_dim": 4, "classes": 3}}}


@register("system", "biggan", example=EXAMPLE)
class BigGAN(LatentGenerator):
    """BigGAN (Brock et al., 2019) with its published weights. It has nothing to train.

    Args:
        generator: The network.
        truncation: Latents are this times a standard normal restricted to [−2, 2].
        label: The number of the class to draw unless another is asked for; null draws all classes alike.
    """

    tensors = Tensors

    def __init__(
        self,
        *,
        generator: ClassGenerator,
        truncation: Annotated[float, Field(gt=0, le=1)] = 1.0,
        label: NonNegativeInt | None = None,
    ) -> None:
        super().__init__(size=generator.size, channels=3, losses={}, phases=[])
        if label is not None and label >= generator.classes:
            raise ArgumentError("label", f"the classes run from 0 to {generator.classes - 1}. Use one of those.")
        self.generator, self.latent_dim = generator, generator.latent_dim
        self.truncation, self.label, self.classes = truncation, label, ClassNumbers(generator.classes, 0)

    def prior(self, noise: Tensor) -> Tensor:
        squeezed = torch.erf(noise / math.sqrt(2)) * math.erf(math.sqrt(2))  # the same quantile within ±2
        return self.truncation * math.sqrt(2) * torch.erfinv(squeezed)

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor:
        label = self.label if label is None else label
        if label is None:
            return self.pick(z / self.truncation, self.generator.classes)
        return torch.as_tensor(self.classes.request(label, range(first, first + len(z)))["label"], device=z.device)

    def decode(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        label = self.condition(z) if condition is None else condition
        return torch.as_tensor(self.generator(z, label, self.truncation))

    def sample(self, n: int = 16, *, seed: int = 0, first: int = 0, label: Label = None) -> Tensor:
        z = self.latents(n, seed=seed, first=first)
        return self.in_chunks(self.decode, z, self.condition(z, label, first))
