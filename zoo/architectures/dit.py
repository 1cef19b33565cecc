"""The diffusion transformer. Shapes: N images, L patches of side p, D the width."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from zoo.architectures.base import Denoiser
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.kernels.standard import attention

TIME_FEATURES = 256
LONGEST_PERIOD = 10_000
NORM_EPSILON = 1e-6


@register("architecture", "dit", example={"patch": 2, "width": 16, "layers": 1, "heads": 2})
class DiT(Denoiser):
    """A Transformer over patches, with adaLN-Zero (Peebles and Xie, 2023, section 3.2). The defaults are DiT-S/2.

    It predicts no variance. The condition is a conditioner's vector through a linear layer, where the paper has a
    table of classes.

    Args:
        channels: Channels of the images. In a space with others, it takes those.
        patch: The side of a patch.
        width: The width of the Transformer. Keep it above channels·patch², or the noise cannot pass through.
        layers: Its blocks.
        heads: Attention heads.
        local: Mix each patch with its neighbours in every MLP, by a depthwise 3×3 convolution (Xie et al., 2025).
            The paper does not, but a small network is slow to learn which patches are near.
    """

    def __init__(
        self,
        *,
        channels: PositiveInt = 3,
        patch: PositiveInt = 2,
        width: Annotated[int, Field(ge=4, multiple_of=4)] = 384,
        layers: PositiveInt = 12,
        heads: PositiveInt = 6,
        local: bool = False,
    ) -> None:
        super().__init__()
        if width % heads:
            raise ArgumentError("heads", f"they must divide the width, {width}. Change either.")
        self.stride, self.width = patch, width
        first, second = nn.Linear(TIME_FEATURES, width), nn.Linear(width, width)
        self.time = nn.Sequential(first, nn.SiLU(), second)
        for layer in (first, second):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.blocks = nn.ModuleList(Block(width, heads, local) for _ in range(layers))
        self.modulation = _zeroed(width, 2 * width)
        self._fit_channels(channels)
        self.condition: nn.Linear | None = None

    def serve(self, shape: tuple[int, ...], condition_width: int) -> None:
        if shape[0] != self.channels:
            self._fit_channels(shape[0])
        if condition_width:
            self.condition = nn.Linear(condition_width, self.width, bias=False)

    def _fit_channels(self, channels: int) -> None:
        values = channels * self.stride**2
        self.channels, self.stem, self.head = channels, _xavier(values, self.width), _zeroed(self.width, values)

    def forward(self, x: Tensor, t: Tensor | int, label: Tensor | None = None) -> Tensor:
        times = torch.as_tensor(t, device=x.device).reshape(-1)
        embedding = self.time(_waves(times, TIME_FEATURES).to(self.stem.weight.dtype))  # (N or 1, D)
        if self.condition is not None and label is not None:
            embedding = embedding + self.condition(label)
        embedding = F.silu(embedding)[:, None]

        patches = F.pixel_unshuffle(x, self.stride).permute(0, 2, 3, 1)  # (N, rows, columns, C·p²)
        positions = grid_positions(patches.shape[1], patches.shape[2], self.width, x.device)
        h = self.stem(patches.flatten(1, 2)) + positions.to(x.dtype)  # (N, L, D)
        for block in self.blocks:
            h = block(h, embedding, patches.shape[1])
        patches = self.head(_modulated(h, *self.modulation(embedding).chunk(2, 2))).view(patches.shape)
        return F.pixel_shuffle(patches.permute(0, 3, 1, 2), self.stride).to(x.dtype).contiguous()


class Block(nn.Module):
    """Self-attention, then a fourfold MLP. The embedding shifts and scales what each reads, and gates what it adds."""

    def __init__(self, width: int, heads: int, local: bool) -> None:
        super().__init__()
        self.heads, self.modulation = heads, _zeroed(width, 6 * width)
        self.qkv, self.out = _xavier(width, 3 * width), _xavier(width, width)
        self.mlp = nn.Sequential(_xavier(width, 4 * width), nn.GELU("tanh"), _xavier(4 * width, width))
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width) if local else None

    def forward(self, h: Tensor, embedding: Tensor, rows: int) -> Tensor:
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(embedding).chunk(6, 2)
        q, k, v = self.qkv(_modulated(h, shift, scale)).unflatten(2, (3, self.heads, -1)).transpose(1, 3).unbind(2)
        h = h.addcmul(gate, self.out(attention(q, k, v).transpose(1, 2).flatten(2)))
        read = _modulated(h, mlp_shift, mlp_scale)
        if self.neighbours is not None:
            grid = read.unflatten(1, (rows, -1)).permute(0, 3, 1, 2)  # (N, D, rows, columns), channels last
            read = read + self.neighbours(grid).permute(0, 2, 3, 1).flatten(1, 2)
        return h.addcmul(mlp_gate, self.mlp(read))


def grid_positions(rows: int, columns: int, width: int, device: torch.device) -> Tensor:
    """Fixed features of each cell, (rows·columns, width): sinusoids of its column, then of its row."""
    cell = torch.arange(rows * columns, device=device)
    return torch.cat([_waves(cell % columns, width // 2), _waves(cell // columns, width // 2)], 1)


def _waves(values: Tensor, width: int) -> Tensor:
    """Sines, then cosines, of values (N,) at geometric frequencies: (N, width)."""
    angles = values[:, None] * torch.logspace(0, -1, width // 2 + 1, LONGEST_PERIOD, device=values.device)[:-1]
    return torch.cat([angles.sin(), angles.cos()], 1)


def _modulated(h: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    normed = F.layer_norm(h, h.shape[2:], eps=NORM_EPSILON)
    return shift.addcmul(normed, 1 + scale.to(normed.dtype))  # in bf16, 1 + scale would lose a small scale


def _xavier(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def _zeroed(inputs: int, outputs: int) -> nn.Linear:
    return _xavier(inputs, outputs, gain=0)
