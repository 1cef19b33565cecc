"""A loss. It asks for a system's tensors by argument name: `zoo show diffusion` lists them."""

from pydantic import PositiveFloat
from torch import Tensor, nn

from zoo.core.catalogue import register


@register("loss", "my_name")
class MyName(nn.Module):
    """The Huber error of the predicted noise.

    Args:
        delta: Where it turns from squared to absolute.
    """

    def __init__(self, *, delta: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.delta = delta

    def forward(self, predicted_noise: Tensor, noise: Tensor) -> Tensor:
        return nn.functional.huber_loss(predicted_noise, noise, delta=self.delta)
