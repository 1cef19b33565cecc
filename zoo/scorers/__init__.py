"""Scorers: how important each token of a motion is. Shapes: S packed tokens, K codes."""

from zoo.core.catalogue import exports
from zoo.scorers.base import Evidence, Scorer

__getattr__ = exports(__name__)
__all__ = ["Evidence", "Scorer"]
