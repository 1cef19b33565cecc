"""The interface of importance scorers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.core.markers import interface


class Evidence(NamedTuple):
    """What a system knows about its tokens.

    Args:
        counts: How often each code occurs in the training split, (K,).
        agent: Maps packed tokens and their layout to the trained agent's logits, if there is one.
    """

    counts: Tensor
    agent: Callable[[Tensor, Layout], Tensor] | None = None


@interface("scorer")
class Scorer(ABC):
    """Gives each token an importance F ≥ 0, about 1 on average.

    Attributes:
        by_code: Whether F depends on the code alone, as the variational bound needs.
        needs_agent: Whether it uses the stage "agent".
    """

    by_code = False
    needs_agent = False

    @abstractmethod
    def __call__(self, tokens: Tensor, layout: Layout, evidence: Evidence) -> Tensor:
        """F (S,) of clean tokens (S,)."""
