"""Opens a trained system, ready to sample."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from zoo.core.errors import ZooError
from zoo.core.markers import Precision
from zoo.core.runtime.devices import choose_precision
from zoo.systems.base import System
from zoo.systems.family import Stepwise
from zoo.training.weights import open_system


class Drawing(NamedTuple):
    """How a system draws its samples."""

    precision: Precision = "auto"
    sampler: str | Mapping[str, Any] | None = None
    compile: bool = False


def ready_system(source: str, drawing: Drawing, device: torch.device) -> System:
    """Opens a trained system on a device, to draw as asked."""
    choose_precision(drawing.precision, device)
    system = open_system(source).to(device)
    system.precision = drawing.precision
    if drawing.sampler is not None:
        if not isinstance(system, Stepwise):
            raise ZooError("This system does not sample in steps, so it takes no sampler.")
        system.sampler = system.chosen_sampler(drawing.sampler)
    if drawing.compile:
        system.compile()
    return system
