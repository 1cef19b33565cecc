"""Loggers: they show a run's metrics.jsonl and previews in an experiment tracker."""

from zoo.core.catalogue import exports
from zoo.loggers.base import LoggedRun, Logger

__getattr__ = exports(__name__)
__all__ = ["LoggedRun", "Logger"]
