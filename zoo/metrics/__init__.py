"""Scores of a trained system."""

from zoo.core.catalogue import exports
from zoo.metrics.base import Metric, Score, Subject

__getattr__ = exports(__name__)
__all__ = ["Metric", "Score", "Subject"]
