"""Optimisers."""

from zoo.core.catalogue import exports
from zoo.optimizers.base import OptimizerFactory

__getattr__ = exports(__name__)
__all__ = ["OptimizerFactory"]
