"""Layers that networks share."""

import torch.nn.functional as F
from torch import Tensor, nn


class UpConv(nn.Conv2d):
    """Nearest-neighbour doubling followed by a 3×3 convolution.

    Doubled pixels share taps, so the pair is exactly one stride-2 transposed convolution, with 4/9 of the
    multiplications. Along each axis the kernel (a, b, c) becomes (c, b + c, a + b, a).
    """

    SMALLEST_SIDE = 8  # below this, rebuilding the kernel costs more than it saves

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] < self.SMALLEST_SIDE:
            return super().forward(F.interpolate(x, scale_factor=2.0))
        kernel = F.avg_pool2d(self.weight, 2, stride=1, padding=1, divisor_override=1)
        return F.conv_transpose2d(x, kernel.flip(2, 3).transpose(0, 1), self.bias, stride=2, padding=1)
