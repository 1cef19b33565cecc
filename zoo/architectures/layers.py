"""Layers that networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.kernels.strided import conv_transpose


class UpConv(nn.Conv2d):
    """Nearest-neighbour doubling followed by a 3×3 convolution.

    Doubled pixels share taps, so the pair is exactly one stride-2 transposed convolution, with 4/9 of the
    multiplications. Along each axis the kernel (a, b, c) becomes (c, b + c, a + b, a).
    """

    FEWEST_PIXELS = 512  # in a batch: below this, rebuilding the kernel costs more than it saves

    def __init__(self, inputs: int, outputs: int, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() < self.FEWEST_PIXELS * self.in_channels:
            return super().forward(F.interpolate(x, scale_factor=2.0))
        kernel = _spread(_spread(self.weight.permute(0, 2, 3, 1), 1), 2)  # (outputs, 4, 4, inputs)
        return conv_transpose(x, kernel.permute(3, 0, 1, 2), self.bias, padding=1)


class ConditionedConv(nn.Conv2d):
    """A 3×3 convolution over a vector tiled across space, followed along the channels by a feature map.

    The tiled part is the same wherever the kernel fits, so it is computed on a 3×3 tile, whose cells are
    exactly the four corners, four edges and interior of any larger one.
    """

    def __init__(self, condition: int, inputs: int, outputs: int) -> None:
        super().__init__(condition + inputs, outputs, 3, padding=1, bias=False)

    def forward(self, h: Tensor, vector: Tensor) -> Tensor:  # type: ignore[override]
        for_vector, for_map = self.weight.split([vector.shape[1], h.shape[1]], 1)
        cells = F.conv2d(vector[:, :, None, None].expand(-1, -1, 3, 3), for_vector, padding=1)
        rows, columns = (_cell_of_each(side, cells) for side in h.shape[2:])
        tiled = torch.kron(rows, columns) @ cells.flatten(2).mT  # (N, H·W, outputs)
        return F.conv2d(h, for_map, padding=1).add_(tiled.unflatten(1, h.shape[2:]).permute(0, 3, 1, 2))


def _spread(kernel: Tensor, axis: int) -> Tensor:
    """Padded pooling gives the same sums, but has had wrong CUDA gradients in channels-last (pytorch#188344)."""
    a, b, c = kernel.unbind(axis)
    return torch.stack([c, b + c, a + b, a], axis)


def _cell_of_each(side: int, like: Tensor) -> Tensor:
    """One-hot (side, 3): whether each position is the first, an inner one or the last."""
    position = torch.arange(side, device=like.device)
    first, last = position == 0, position == side - 1
    return torch.stack([first, ~(first | last), last], 1).to(like.dtype)
