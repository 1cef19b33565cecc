"""A pre-norm Transformer on packed sequences, with rotary positions (Su et al., 2021)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError
from zoo.kernels.standard import Dropout, attention

LONGEST_PERIOD = 1000.0
"""Of the sinusoids, in radians: motions have tens of tokens, not the thousands of a text."""


class Memory(NamedTuple):
    """What cross-attention looks at: each block's keys and values, (2, N, heads, M, D), and their mask (N, M)."""

    pairs: list[Tensor]
    valid: Tensor


def angles(position: Tensor, count: int) -> Tensor:
    """`count` angles for each position, at geometrically falling rates."""
    return position[..., None] * LONGEST_PERIOD ** -(torch.arange(count, device=position.device) / count)


def sinusoids(position: Tensor, width: int) -> Tensor:
    phase = angles(position, width // 2)
    return torch.cat([phase.sin(), phase.cos()], -1)


class Transformer(nn.Module):
    """Blocks of self-attention and a fourfold MLP, then a layer norm.

    Args:
        width: The width of the features.
        layers: How many blocks.
        heads: Attention heads.
        reach: How many positions to either side attention sees; null for all.
        dropout: On the output of each branch.
        memory_dim: If set, blocks also attend to a memory of this width, and time modulates both attentions.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        *,
        reach: int | None = None,
        dropout: float = 0.0,
        memory_dim: int | None = None,
    ) -> None:
        super().__init__()
        if width % (2 * heads):
            raise ArgumentError("heads", f"each needs an even share of the width, {width}. Change one of the two.")
        self.width, self.heads, self.reach = width, heads, reach
        self.blocks = nn.ModuleList(_Block(width, heads, dropout, memory_dim) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def remember(self, features: Tensor, valid: Tensor) -> Memory:
        """The keys and values of features (N, M, memory_dim), to be reused at every step of sampling."""
        return Memory([_by_head(block.get_submodule("pairs")(features), 2, self.heads) for block in self.blocks], valid)

    def forward(self, h: Tensor, layout: Layout, time: Tensor | None = None, memory: Memory | None = None) -> Tensor:
        """Maps packed h (S, width) to the same shape. `time` is (N, width)."""
        phase = angles(layout.position, self.width // self.heads // 2)[:, None, None]
        # Queries and keys turn, and values do not.
        turn = torch.polar(torch.ones_like(phase), phase * (torch.arange(3, device=h.device) < 2)[:, None, None])
        visible = self._visible(layout)
        for number, block in enumerate(self.blocks):
            attended = None if memory is None else (memory.pairs[number], memory.valid[:, None, None])
            h = block(h, layout, turn, visible, time, attended)
        return torch.as_tensor(self.norm(h))

    def _visible(self, layout: Layout) -> Tensor | None:
        visible = None if layout.is_full else layout.valid[:, None, None]
        if self.reach is None:
            return visible
        places = torch.arange(layout.longest, device=layout.device)
        distance = (places[:, None] - places).abs()
        near = distance <= self.reach
        return near if visible is None else near & visible | (distance == 0)  # padding must see something too


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, memory_dim: int | None) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)
        self.triples, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        if memory_dim:
            self.queries, self.pairs = nn.Linear(width, width), nn.Linear(memory_dim, 2 * width)
            self.memory_mix, self.modulation = nn.Linear(width, width), nn.Linear(width, 4 * width)
            nn.init.zeros_(self.modulation.weight)

    def forward(
        self,
        h: Tensor,
        layout: Layout,
        turn: Tensor,
        visible: Tensor | None,
        time: Tensor | None,
        attended: tuple[Tensor, Tensor] | None,
    ) -> Tensor:
        first, second = (None, None) if time is None else self.modulation(time).chunk(2, 1)
        triples = self.triples(_normed(h, first, layout))
        pairs = triples.to(h.dtype).view(len(h), 3, self.heads, -1, 2)
        turned = torch.view_as_real(torch.view_as_complex(pairs) * turn).flatten(1).to(triples.dtype)
        query, key, value = _by_head(layout.pad(turned), 3, self.heads)
        h = h + self.dropout(self.mix(_attend(query, key, value, visible, layout)))
        if attended:
            (key, value), known = attended
            (query,) = _by_head(layout.pad(self.queries(_normed(h, second, layout))), 1, self.heads)
            h = h + self.dropout(self.memory_mix(_attend(query, key, value, known, layout)))
        return torch.as_tensor(h + self.dropout(self.mlp(_normed(h, None, layout))))


def _normed(h: Tensor, modulation: Tensor | None, layout: Layout) -> Tensor:
    """LayerNorm(h)·(1 + scale) + shift. A linear layer always follows, so the norm needs no weights of its own."""
    normed = F.layer_norm(h, h.shape[1:])
    if modulation is None:
        return normed
    scale, shift = modulation.chunk(2, 1)
    gain = (1 + scale).index_select(0, layout.owner)
    return torch.addcmul(shift.index_select(0, layout.owner), normed.to(gain.dtype), gain)


def _by_head(padded: Tensor, parts: int, heads: int) -> Tensor:
    """(N, L, parts·width) as (parts, N, heads, L, D)."""
    return padded.view(*padded.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4)


def _attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, layout: Layout) -> Tensor:
    return layout.pack(attention(query, key, value, visible).transpose(1, 2)).flatten(1)
