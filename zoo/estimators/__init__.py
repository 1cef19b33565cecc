"""Estimators of mutual information, from a critic's scores."""

from zoo.core.catalogue import exports
from zoo.estimators.base import Estimator

__getattr__ = exports(__name__)
__all__ = ["Estimator"]
