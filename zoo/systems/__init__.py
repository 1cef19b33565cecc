"""Systems: each wires components into training phases and inference."""

from zoo.core.catalogue import exports
from zoo.systems.base import ImageGenerator, System
from zoo.systems.tensors import Tensors, published

__getattr__ = exports(__name__)
__all__ = ["ImageGenerator", "System", "Tensors", "published"]
