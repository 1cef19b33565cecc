"""Rate schedules: functions from the step, counted from 1, to a multiplier of the learning rate."""

from zoo.core.catalogue import exports

__getattr__ = exports(__name__)
