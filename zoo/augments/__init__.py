"""Augments: differentiable transforms of all that a discriminator scores."""

from zoo.augments.base import Augment
from zoo.core.catalogue import exports

__getattr__ = exports(__name__)
__all__ = ["Augment"]
