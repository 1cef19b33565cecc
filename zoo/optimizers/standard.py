"""PyTorch's optimisers."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import nn, optim

from zoo.core.catalogue import register
from zoo.core.markers import Fraction


@register("optimizer", "adam")
def adam(
    parameters: list[nn.Parameter],
    *,
    lr: PositiveFloat = 1e-3,
    betas: tuple[Fraction, Fraction] = (0.9, 0.999),
    eps: PositiveFloat = 1e-8,
    weight_decay: NonNegativeFloat = 0.0,
) -> optim.Optimizer:
    """Adam (Kingma and Ba, 2015), or AdamW when `weight_decay` is set.

    Args:
        lr: The learning rate.
        betas: Decay of the averages of the gradient and of its square.
        eps: Added to the denominator.
        weight_decay: Decoupled weight decay.
    """
    return optim.AdamW(parameters, lr, betas, eps, weight_decay, fused=True)


@register("optimizer", "rmsprop")
def rmsprop(
    parameters: list[nn.Parameter],
    *,
    lr: PositiveFloat = 1e-3,
    decay: Fraction = 0.99,
    eps: PositiveFloat = 1e-8,
    momentum: Fraction = 0.0,
) -> optim.Optimizer:
    """RMSprop.

    Args:
        lr: The learning rate.
        decay: Decay of the average squared gradient.
        eps: Added to the denominator.
        momentum: Momentum of the scaled gradient.
    """
    return optim.RMSprop(parameters, lr, alpha=decay, eps=eps, momentum=momentum)


@register("optimizer", "sgd")
def sgd(parameters: list[nn.Parameter], *, lr: PositiveFloat = 1e-2, momentum: Fraction = 0.0) -> optim.Optimizer:
    """Stochastic gradient descent.

    Args:
        lr: The learning rate.
        momentum: Momentum.
    """
    return optim.SGD(parameters, lr, momentum)
