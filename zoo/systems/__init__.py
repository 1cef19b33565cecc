"""Systems: each wires components into training phases and inference."""

from zoo.core.catalogue import exports
from zoo.systems.base import System
from zoo.systems.images import ImageGenerator, LatentGenerator
from zoo.systems.tensors import Tensors, published

__getattr__ = exports(__name__)
__all__ = ["ImageGenerator", "LatentGenerator", "System", "Tensors", "published"]
