import registry
from pydantic import PositiveFloat
from torch import Tensor, nn


@registry.register("loss", "huber")
class Huber(nn.Module):
    """The Huber error of the predicted noise.

    Args:
        delta: Where it turns from squared to absolute.
    """

    def __init__(self, *, delta: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.delta = delta

    def forward(self, predicted_noise: Tensor, noise: Tensor) -> Tensor:
        return nn.functional.huber_loss(predicted_noise, noise, delta=self.delta)


system = registry.build("specs/quick/ddpm.json", {"system.losses.denoise": {"type": "huber", "delta": 0.5}})
