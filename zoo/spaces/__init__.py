"""Spaces: what a system models, and the way to and from the data."""

from zoo.core.catalogue import exports
from zoo.spaces.base import ImageSpace, MotionSpace, Space

__getattr__ = exports(__name__)
__all__ = ["ImageSpace", "MotionSpace", "Space"]
