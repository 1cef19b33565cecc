"""Stride-2 convolutions, rearranged where PyTorch's CPU kernel is slow. Elsewhere they are PyTorch's own."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SMALL_SIDE, MANY_CHANNELS = 4, 256


def conv_transpose(x: Tensor, kernel: Tensor, bias: Tensor | None, padding: int, extra: int = 0) -> Tensor:
    """A stride-2 transposed convolution. A CPU can take longer over the bias's gradient than over the kernel's."""
    if x.is_cpu and bias is not None and bias.requires_grad and torch.is_grad_enabled():
        h = F.conv_transpose2d(x, kernel, None, 2, padding, extra)
        return h.add_(bias.to(h.dtype)[:, None, None])
    return F.conv_transpose2d(x, kernel, bias, 2, padding, extra)


class HalvingConv(nn.Conv2d):
    """A convolution that halves a square map. Down to a small, deep one, it is a product with its patches."""

    padding: tuple[int, int]

    def __init__(self, inputs: int, outputs: int, kernel: int, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, 2, (kernel - 1) // 2, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.by_patches(x) if _suits_patches(x, x.shape[2] // 2, self.out_channels) else super().forward(x)

    def by_patches(self, x: Tensor) -> Tensor:
        cells = F.pad(x.permute(0, 2, 3, 1), (0, 0, *self.padding, *self.padding))
        patches = cells.flatten(1, 2).index_select(1, _taps(cells.shape[1], self.kernel_size[0]))
        patches = patches.view(len(x), x.shape[2] // 2, x.shape[3] // 2, -1)
        return F.linear(patches, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)


class DoublingConv(nn.ConvTranspose2d):
    """The transpose of a `HalvingConv`."""

    bias: nn.Parameter
    padding: tuple[int, int]

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, 2, (kernel - 1) // 2, output_padding=kernel % 2)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if _suits_patches(x, x.shape[2], self.in_channels):
            return self.by_patches(x)
        return conv_transpose(x, self.weight, self.bias, self.padding[0], self.output_padding[0])

    def by_patches(self, x: Tensor) -> Tensor:
        padding = self.padding[0]
        side, inner = 2 * (x.shape[2] + padding), slice(padding, -padding)
        patches = x.permute(0, 2, 3, 1) @ self.weight.permute(0, 2, 3, 1).flatten(1)
        cells = self.bias.to(patches.dtype).expand(len(x), side**2, -1)
        cells = cells.index_add(1, _taps(side, self.kernel_size[0]), patches.view(len(x), -1, self.out_channels))
        return cells.view(len(x), side, side, -1)[:, inner, inner].contiguous().permute(0, 3, 1, 2)


def _suits_patches(x: Tensor, small_side: int, channels: int) -> bool:
    """There a CPU's bf16 convolution runs at a third of its peak, and its matrix product does not."""
    return x.is_cpu and x.dtype is torch.bfloat16 and small_side == SMALL_SIDE and channels >= MANY_CHANNELS


def _taps(side: int, kernel: int) -> Tensor:
    """The cell of a padded map that each tap of each patch lies on."""
    cells = torch.arange(side**2, device="cpu").view(side, side)
    return cells.unfold(0, kernel, 2).unfold(1, kernel, 2).flatten()
