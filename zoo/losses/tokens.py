"""The losses of diffusion on tokens, and of the agent that ranks them. Shapes: S packed tokens, K codes."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from zoo.core.catalogue import register

SMALLEST_CHANCE = 1e-30


@register("loss", "token_cross_entropy")
class TokenCrossEntropy(nn.Module):
    """The mean of −ln P(x_0) over all tokens, corrupted or not."""

    def forward(self, token_logits: Tensor, tokens: Tensor, token_weights: Tensor) -> Tensor:
        return F.cross_entropy(token_logits, tokens, reduction="none") @ token_weights


@register("loss", "variational_bound")
class VariationalBound(nn.Module):
    """KL(q(x_{t−1} | x_t, x_0) ‖ p(x_{t−1} | x_t)) at a uniform t, for each token (Kong et al., 2023, eq. 5).

    At t = 1 that is −ln p(x_0 | x_1), and the prior's term is zero. The bound is T times this mean. As in
    VQ-Diffusion, the cross-entropy of x_0 is added, with the weight auxiliary·(2 − (t − 1)/T).

    Args:
        auxiliary: The weight of the cross-entropy.
    """

    def __init__(self, *, auxiliary: NonNegativeFloat = 5e-4) -> None:
        super().__init__()
        self.auxiliary = auxiliary

    def forward(
        self,
        true_posterior: Tensor,
        model_posterior: Tensor,
        token_logits: Tensor,
        tokens: Tensor,
        elapsed: Tensor,
        token_weights: Tensor,
    ) -> Tensor:
        log_ratio = true_posterior.clamp(min=SMALLEST_CHANCE).log_() - (model_posterior + SMALLEST_CHANCE).log()
        divergence: Tensor = torch.linalg.vecdot(true_posterior, log_ratio)
        entropy = F.cross_entropy(token_logits, tokens, reduction="none")
        return (divergence + self.auxiliary * (2 - elapsed) * entropy) @ token_weights


@register("loss", "reinforce")
class Reinforce(nn.Module):
    """REINFORCE (Williams, 1992): the mean of −(reward − baseline)·ln π, over draws (draws, N) for each clip.

    The baseline is the mean reward of the clip's other draws.
    """

    def forward(self, log_probability: Tensor, reward: Tensor) -> Tensor:
        advantage = (reward - reward.mean(0)) * len(reward) / (len(reward) - 1)
        return -(advantage.detach() * log_probability).mean()
