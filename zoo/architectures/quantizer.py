"""The codebook of a VQ-VAE, and the interface of the networks round it."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from zoo.core.catalogue import register
from zoo.core.markers import Mark, interface
from zoo.core.runtime.devices import autocast

SIMILARITIES_AT_ONCE = 1 << 18
"""On a CPU, so that they stay in its cache."""


@interface("architecture")
class CodeAutoencoder(nn.Module):
    """The networks on either side of a codebook: an `Autoencoder` of motions, or an `ImageAutoencoder`.

    Attributes:
        code_dim: The length of a vector.
        stride: The frames of a token, or the side of its patch.
    """

    code_dim: int
    stride: int


@register("architecture", "codebook", example={"codes": 16, "width": 4})
@interface("architecture")
class Codebook(nn.Module):
    """Picks the nearest of K codes: k = argmin ‖b̂ − ẑ_k‖², where hats are unit length (Kong et al., 2023, eq. 1).

    Args:
        codes: K.
        width: d, the length of a code.
        normalize: Compare at unit length. Without it this is the plain VQ-VAE's codebook.
        patience: A code that goes unused for this many steps moves onto a recent vector; null never resets.
    """

    def __init__(
        self,
        *,
        codes: Annotated[int, Field(ge=2)] = 512,
        width: PositiveInt = 32,
        normalize: bool = True,
        patience: Annotated[PositiveInt | None, Mark.ADJUSTABLE] = 20,
    ) -> None:
        super().__init__()
        self.codes, self.width, self.normalize, self.patience = codes, width, normalize, patience
        self.weight = nn.Parameter(torch.randn(codes, width) / width**0.5)
        self.idle = nn.Buffer(torch.zeros(codes, dtype=torch.int64))

    def scaled(self, vectors: Tensor) -> Tensor:
        """b̂, in the codebook's own precision."""
        vectors = vectors.to(self.weight.dtype)
        return F.normalize(vectors, dim=-1) if self.normalize else vectors

    def forward(self, tokens: Tensor) -> Tensor:
        """The codes ẑ of tokens, (…, width)."""
        return F.embedding(tokens, self.scaled(self.weight))

    @torch.no_grad()
    def nearest(self, vectors: Tensor) -> Tensor:
        """The tokens (S,) of vectors (S, width)."""
        vectors, codes = self.scaled(vectors), self.scaled(self.weight)
        offsets = codes.square().sum(1) / -2
        rows = max(SIMILARITIES_AT_ONCE // self.codes, 1) if vectors.is_cpu else len(vectors)
        with autocast("fp32", vectors.device):  # bf16 cannot tell close codes apart
            return torch.cat([torch.addmm(offsets, part, codes.T).max(1).indices for part in vectors.split(rows)])

    @torch.no_grad()
    def reset_dead(self, counts: Tensor, candidates: Tensor) -> None:
        """Notes a step's use of each code, and moves dead codes onto the candidates, as far as those last."""
        self.idle.add_(1).mul_(counts == 0)
        if self.patience is not None:
            dead = self.idle >= self.patience
            rank = dead.cumsum(0) - 1
            moved = dead & (rank < len(candidates))
            self.weight.copy_(torch.where(moved[:, None], candidates[rank % len(candidates)], self.weight))
            self.idle.mul_(~moved)


def token_counts(tokens: Tensor, codes: int) -> Tensor:
    """As `bincount`, which would wait for the device."""
    return tokens.new_zeros(codes).index_add_(0, tokens, torch.ones_like(tokens))


def perplexity(counts: Tensor) -> Tensor:
    """e to the entropy: how many evenly used codes would be as hard to guess."""
    share = counts / counts.sum()
    return share.xlogy(share).sum().neg().exp()
