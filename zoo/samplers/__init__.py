"""Samplers: how a diffusion model goes from noise to data."""

from zoo.core.catalogue import exports
from zoo.samplers.base import Sampler

__getattr__ = exports(__name__)
__all__ = ["Sampler"]
