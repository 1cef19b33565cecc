"""The interface of optimisers."""

from typing import Protocol

from torch import nn
from torch.optim import Optimizer

from zoo.core.markers import interface


@interface("optimizer")
class OptimizerFactory(Protocol):
    """Makes an optimiser, once the parameters are on their device."""

    def __call__(self, parameters: list[nn.Parameter], /) -> Optimizer: ...
