"""Batches of sequences that differ in length.

N sequences, the longest of length L, are either padded to (N, L, …) or packed end to end as (S, …), where S is
the sum of their lengths. Networks work on the packed form, so padding costs nothing and can affect nothing.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.core.runtime.devices import sent


class Layout:
    """Where each sequence of a batch lies. The lengths stay on the host, so no device is waited for.

    Attributes:
        lengths: Of each sequence.
        longest: L.
        owner: The sequence of each packed element, (S,).
        position: Its place within that sequence, (S,).
        length: The length of that sequence, (S,).
    """

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths, self.longest, self.device = list(lengths), max(lengths), device
        sizes = np.array(self.lengths)
        owner, position = np.nonzero(np.arange(self.longest) < sizes[:, None])
        columns = torch.from_numpy(np.stack([owner, position, sizes[owner], owner * self.longest + position]))
        self.owner, self.position, self.length, self._cell = sent(columns, device).unbind()
        self.is_full = min(self.lengths) == self.longest

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def valid(self) -> Tensor:
        """Which cells of the padded form are not padding, (N, L)."""
        return self.pad(torch.ones_like(self.owner)).bool()

    @property
    def weights(self) -> Tensor:
        """Weights (S,) of a mean in which every sequence counts the same, however the batch is split."""
        return (len(self) * self.length).reciprocal()

    def pack(self, padded: Tensor) -> Tensor:
        cells = padded[:, : self.longest].flatten(0, 1)
        return cells if self.is_full else cells.index_select(0, self._cell)

    def pad(self, packed: Tensor) -> Tensor:
        """Pads with zeros."""
        if not self.is_full:
            packed = packed.new_zeros(len(self) * self.longest, *packed.shape[1:]).index_copy_(0, self._cell, packed)
        return packed.view(len(self), self.longest, *packed.shape[1:])

    def split(self, packed: Tensor) -> list[Tensor]:
        return list(packed.split(self.lengths))

    def grouped(self, size: int) -> "Layout":
        """The layout with one element for every `size` of these, rounding up."""
        return Layout([-(-length // size) for length in self.lengths], self.device)

    def repeated(self, times: int) -> "Layout":
        """The layout of the whole batch, several times over."""
        return Layout(self.lengths * times, self.device)
