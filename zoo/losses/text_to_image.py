"""The losses of StackGAN-v2 (Zhang et al., 2018), and the mutual information that Mo et al. add.

B(logit, label) is the batch mean of binary cross-entropy. Logits are (N, scales, heads): the conditional head C,
if the GAN has a condition, then the unconditional head U. Scales and heads are summed.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from zoo.core.catalogue import register


class Cooperative(nn.Module):
    """Trains everything but the discriminator. A GAN puts the networks that it has in the place of these."""

    updates = ("generator", "text_encoder", "critics")


@register("loss", "matching_discriminator")
class MatchingDiscriminator(nn.Module):
    """B(C(x), 1) + B(C(x'), 0) + B(C(s), 0) + B(U(x), 1) + B(U(x'), 1) + B(U(s), 0).

    x is the real image, s the fake, and x' a real image of another class: wrong for C, but real for U.
    """

    updates = ("discriminator",)

    def forward(self, real_logits: Tensor, wrong_logits: Tensor, is_wrong: Tensor, fake_logits: Tensor) -> Tensor:
        mismatch = F.softplus(wrong_logits[:, :, 0]).sum(1) @ is_wrong / is_wrong.sum().clamp(min=1)
        return mismatch + _b(-wrong_logits[:, :, 1:]) + _b(-real_logits) + _b(fake_logits)


@register("loss", "matching_generator")
class MatchingGenerator(Cooperative):
    """B(C(s), 1) + B(U(s), 1), under the discriminators as they are when the generator steps."""

    def forward(self, generator_logits: Tensor) -> Tensor:
        return _b(-generator_logits)


@register("loss", "conditioning_kl")
class ConditioningKL(Cooperative):
    """KL(N(μ, σ²) ‖ N(0, I)), as a mean over the dimensions. A sum would be 128 times stronger."""

    def forward(self, mu: Tensor, log_variance: Tensor) -> Tensor:
        return (mu**2 + torch.expm1(log_variance) - log_variance).mean() / 2


@register("loss", "colour_consistency")
class ColourConsistency(Cooperative):
    """MSE(m_i, m_{i−1}) + 5·MSE(Σ_i, Σ_{i−1}): each scale's colour mean and covariance follow the smaller's."""

    def forward(self, fakes: list[Tensor]) -> Tensor:
        total = 0 * fakes[0].sum()
        for smaller, larger in pairwise(fakes):
            (target_mean, target_spread), (mean, spread) = _colours(smaller.detach()), _colours(larger)
            total = total + F.mse_loss(mean, target_mean) + 5 * F.mse_loss(spread, target_spread)
        return total


@register("loss", "mutual_information")
class MutualInformation(Cooperative):
    """−I, with I = α·Î(T_G) + β·Î(T_L), which the generator and the critics both maximise. Its weight is ρ.

    Args:
        global_weight: α.
        local_weight: β.
    """

    def __init__(self, *, global_weight: NonNegativeFloat = 0.5, local_weight: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.global_weight, self.local_weight = global_weight, local_weight

    def forward(self, global_information: Tensor, local_information: Tensor) -> Tensor:
        return -(self.global_weight * global_information + self.local_weight * local_information)


def _b(logits: Tensor) -> Tensor:
    """B(logits, 0), summed over all but the batch. Negated logits give B(logits, 1)."""
    return F.softplus(logits).mean(0).sum()


def _colours(images: Tensor) -> tuple[Tensor, Tensor]:
    pixels = images.flatten(2)
    mean = pixels.mean(2, keepdim=True)
    return mean, torch.bmm(pixels - mean, (pixels - mean).mT) / pixels.shape[2]
