"""Conditioners: what a system is told about each example, and what a user may ask of it."""

from zoo.conditioners.base import Conditioner
from zoo.core.catalogue import exports

__getattr__ = exports(__name__)
__all__ = ["Conditioner"]
