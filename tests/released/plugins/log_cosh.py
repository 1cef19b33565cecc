"""A robust error for diffusion."""

import math

from pydantic import PositiveFloat
from torch import Tensor, nn

from zoo.core.catalogue import register


@register("loss", "log_cosh")
class LogCosh(nn.Module):
    """The mean of s·ln cosh((ε − ε̂)/s): squared for small errors, and absolute for large ones.

    Args:
        scale: s, about where it turns.
    """

    def __init__(self, *, scale: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, predicted_noise: Tensor, noise: Tensor) -> Tensor:
        gap = (predicted_noise - noise) / self.scale
        return self.scale * (gap.logaddexp(-gap) - math.log(2)).mean()  # cosh itself would overflow
