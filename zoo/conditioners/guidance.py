"""Classifier-free guidance (Ho and Salimans, 2022), for Gaussian and for masked diffusion."""

from typing import NamedTuple

import torch
from torch import Tensor


class Guidance(NamedTuple):
    """none + weight·(given − none), from one pass of a network over the batch twice: with its condition, then without.

    At a weight of 1 the second half is not needed, and is left out.
    """

    weight: float

    @property
    def copies(self) -> int:
        return 1 if self.weight == 1 else 2

    def repeated(self, rows: Tensor) -> Tensor:
        """An input for the network, from that of one batch."""
        return rows if self.copies == 1 else torch.cat([rows, rows])

    def hidden(self, count: int, device: torch.device) -> Tensor:
        """Which of the repeated examples get the null condition."""
        return torch.arange(self.copies * count, device=device) >= count

    def __call__(self, output: Tensor) -> Tensor:
        """The guided output for one batch, from the network's."""
        if self.copies == 1:
            return output
        given, none = output.chunk(2)
        return none.lerp(given, self.weight)
