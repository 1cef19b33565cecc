"""Standard operations, rearranged where PyTorch's CPU kernel is slow. Elsewhere they are PyTorch's own."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

SHORT_SEQUENCE = 256
LANES, LARGE_MAP = 16, 1024


def attention(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention, on (N, heads, length, width).

    In bf16 on short sequences, plain products beat the CPU's fused kernel several times over.
    """
    if not (query.is_cpu and query.dtype is torch.bfloat16 and key.shape[2] <= SHORT_SEQUENCE):
        return F.scaled_dot_product_attention(query, key, value, visible)
    scores = (query @ key.mT).float().mul_(query.shape[3] ** -0.5)
    if visible is not None:
        scores.add_(torch.where(visible, 0, -torch.inf))
    return scores.softmax(3).to(value.dtype) @ value


class GroupNorm(nn.GroupNorm):
    """Goes through float32 where a group's channels leave a vector part empty, which in bf16 is 4 times slower."""

    def forward(self, x: Tensor) -> Tensor:
        ragged = self.num_channels // self.num_groups % LANES
        # On large maps, the forward kernel runs along all the channels and so is spared.
        spared = not x.requires_grad and x.shape[2:].numel() >= LARGE_MAP
        if not (x.is_cpu and x.dtype is torch.bfloat16 and ragged) or spared or torch.compiler.is_compiling():
            return super().forward(x)
        # The backward pass keeps x itself, and not its copy of twice the size.
        with saved_tensors_hooks(lambda saved: x if saved.shape == x.shape else saved.detach(), Tensor.float):
            normed = F.group_norm(x.float(), self.num_groups, self.weight.float(), self.bias.float(), self.eps)
        return normed.to(x.dtype)


class Dropout(nn.Dropout):
    """On a CPU, takes four decisions from each 64-bit draw instead of one. p is rounded to a multiple of 2⁻¹⁶."""

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and self.training and 0 < self.p < 1) or torch.compiler.is_compiling():
            return super().forward(x)
        dropped = min(round(self.p * 2**16), 2**16 - 1)
        draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = torch.empty_like(x)
        torch.ge(draws.as_strided(kept.shape, kept.stride()), dropped - 2**15, out=kept)
        return (x * kept).mul_(2**16 / (2**16 - dropped))
