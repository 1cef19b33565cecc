"""Schedules: how a forward process corrupts data."""

from zoo.core.catalogue import exports
from zoo.schedules.base import GaussianSchedule, NoiseSchedule

__getattr__ = exports(__name__)
__all__ = ["GaussianSchedule", "NoiseSchedule"]
