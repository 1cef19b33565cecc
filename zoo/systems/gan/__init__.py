"""The family of generative adversarial networks."""

from zoo.systems.gan.family import GAN, Players
from zoo.systems.gan.tensors import GANTensors

__all__ = ["GAN", "GANTensors", "Players"]
