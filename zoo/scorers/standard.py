"""The scorers of Kong et al. (2023)."""

from typing import Literal

import torch
from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.core.catalogue import register
from zoo.scorers.base import Evidence, Scorer


@register("scorer", "uniform")
class Uniform(Scorer):
    """F = 1: no priority."""

    by_code = True

    def __call__(self, tokens: Tensor, layout: Layout, evidence: Evidence) -> Tensor:
        return torch.ones(len(tokens), device=tokens.device)


@register("scorer", "static")
class Static(Scorer):
    """Rare codes matter more: F is the surprisal H_k = −ln p_k over its mean, with p_k = (count_k + 1)/(total + K).

    Eq. 7 prints the entropy of the whole codebook, which would make every F equal 1.

    Args:
        normalize: Take that mean over the corpus, or over each sequence as eq. 6 prints it.
    """

    def __init__(self, *, normalize: Literal["corpus", "sequence"] = "corpus") -> None:
        self.by_code = normalize == "corpus"

    def __call__(self, tokens: Tensor, layout: Layout, evidence: Evidence) -> Tensor:
        share = (evidence.counts + 1) / (evidence.counts + 1).sum()
        surprisal = -share.log()[tokens]
        if self.by_code:
            return surprisal / -(share * share.log()).sum()
        return layout.length * surprisal / layout.pad(surprisal).sum(1)[layout.owner]


@register("scorer", "dynamic")
class Dynamic(Scorer):
    """F = N·softmax(logits) over the N tokens of a sequence, by an agent that learned which ones to keep."""

    needs_agent = True

    def __call__(self, tokens: Tensor, layout: Layout, evidence: Evidence) -> Tensor:
        assert evidence.agent is not None
        logits = layout.pad(evidence.agent(tokens, layout)).masked_fill(~layout.valid, -torch.inf)
        return layout.length * layout.pack(logits.softmax(1))
