"""An optimiser. The spec sets the keyword-only parameters."""

from pydantic import PositiveFloat
from torch import nn, optim
from zoo.core.catalogue import register


@register("optimizer", "my_optimizer")
def my_optimizer(parameters: list[nn.Parameter], *, lr: PositiveFloat = 1e-2) -> optim.Optimizer:
    """Adagrad (Duchi et al., 2011).

    Args:
        lr: The learning rate.
    """
    return optim.Adagrad(parameters, lr)
