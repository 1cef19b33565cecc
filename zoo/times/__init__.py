"""Where the training of Gaussian diffusion draws t."""

from zoo.core.catalogue import exports
from zoo.times.base import Times

__getattr__ = exports(__name__)
__all__ = ["Times"]
