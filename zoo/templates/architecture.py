"""A denoiser. To take a conditioner too, define `serve`. For another slot, derive from its interface instead."""

from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures import Denoiser
from zoo.core.catalogue import register


@register("architecture", "my_name", example={"width": 4})
class MyName(Denoiser):
    """Two convolutions, with the step added between them.

    Args:
        channels: Channels of the images.
        width: Channels of the hidden layer.
    """

    def __init__(self, *, channels: PositiveInt = 3, width: PositiveInt = 64) -> None:
        super().__init__()
        self.channels = channels
        self.time = nn.Linear(1, width)
        self.first = nn.Conv2d(channels, width, 3, padding=1)
        self.last = nn.Conv2d(width, channels, 3, padding=1)

    def forward(self, x: Tensor, t: Tensor, label: Tensor | None = None) -> Tensor:
        time = self.time(t.to(x.dtype).log1p()[:, None])  # (N, width)
        output: Tensor = self.last(nn.functional.silu(self.first(x) + time[:, :, None, None]))
        return output
