"""Losses. Each asks for a system's tensors by argument name, and returns a scalar."""

from zoo.core.catalogue import exports
from zoo.losses.base import Term

__getattr__ = exports(__name__)
__all__ = ["Term"]
