"""A scorer: how important each token of a motion is."""

from pydantic import NonNegativeFloat
from torch import Tensor
from zoo.architectures.sequences import Layout
from zoo.core.catalogue import register
from zoo.scorers.base import Evidence, Scorer


@register("scorer", "my_scorer")
class MyScorer(Scorer):
    """Rare codes matter more: F is a negative power of a code's frequency, scaled to a mean of 1 over the corpus.

    Args:
        power: How much more. At 0 all codes matter alike.
    """

    by_code = True

    def __init__(self, *, power: NonNegativeFloat = 0.25) -> None:
        self.power = power

    def __call__(self, tokens: Tensor, layout: Layout, evidence: Evidence) -> Tensor:
        return self.of_codes(evidence.counts)[tokens]

    def of_codes(self, counts: Tensor) -> Tensor:
        share = (counts + 1) / (counts + 1).sum()
        rarity = share.pow(-self.power)
        return rarity / (share * rarity).sum()
