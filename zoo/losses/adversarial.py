"""Adversarial losses. Each gives both players' sides, so that their signs cannot be mismatched.

D(x) is the score of a real image, and D(x̃) that of a fake. Scores are (N,), or (heads, N) where a discriminator has
several scales or heads. Each of those plays its own game, and their losses are summed.
"""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor, nn

from zoo.core.catalogue import register

Sides = dict[str, Tensor]


class Adversarial(nn.Module):
    """A loss that is the whole game.

    Attributes:
        signed: Whether it trains real images to score above 0 and fakes below, as `ada` needs.
        real_is_higher: Whether real images get the higher score.
    """

    signed = True
    real_is_higher = True


class Penalty(nn.Module):
    """A loss on the discriminator's gradient with respect to each image."""

    updates = ("discriminator",)


@register("loss", "gan_qp")
class GANQP(Adversarial):
    """The variant of GAN-QP that O-GAN uses. Real images get the lower score.

        Δ = D(x) − D(x̃),     d = mean over pixels of (x − x̃)²
        discriminator: Δ + penalty·Δ²/d,     generator: D(x̃)

    Args:
        penalty: The factor of the quadratic term. 1e-8 is added to d, which the paper leaves unguarded.
    """

    signed = False
    real_is_higher = False

    def __init__(self, *, penalty: PositiveFloat = 0.25) -> None:
        super().__init__()
        self.penalty = penalty

    def forward(self, real: Tensor, fake: Tensor, real_score: Tensor, fake_score: Tensor) -> Sides:
        gap, distance = real_score - fake_score, (real - fake).detach().square().flatten(1).mean(1)
        return _sides(gap + self.penalty * gap**2 / (distance + 1e-8), fake_score)


@register("loss", "non_saturating")
class NonSaturating(Adversarial):
    """Goodfellow et al. (2014): softplus(−D(x)) + softplus(D(x̃)), and softplus(−D(x̃)) for the generator."""

    def forward(self, real_score: Tensor, fake_score: Tensor) -> Sides:
        return _sides(F.softplus(-real_score) + F.softplus(fake_score), F.softplus(-fake_score))


@register("loss", "hinge")
class Hinge(Adversarial):
    """Lim and Ye (2017): max(0, 1 − D(x)) + max(0, 1 + D(x̃)), and −D(x̃) for the generator."""

    def forward(self, real_score: Tensor, fake_score: Tensor) -> Sides:
        return _sides((1 - real_score).relu() + (1 + fake_score).relu(), -fake_score)


@register("loss", "wasserstein")
class Wasserstein(Adversarial):
    """Arjovsky et al. (2017): D(x̃) − D(x), and −D(x̃) for the generator. It needs `gradient_penalty`."""

    signed = False

    def forward(self, real_score: Tensor, fake_score: Tensor) -> Sides:
        return _sides(fake_score - real_score, -fake_score)


@register("loss", "r1")
class R1(Penalty):
    """½·‖∇D(x)‖² on real images (Mescheder et al., 2018, eq. 9). Its weight is their γ."""

    def forward(self, real: Tensor, real_score: Tensor) -> Tensor:
        return _total(_gradients(real_score, real).square().sum(2)) / 2


@register("loss", "gradient_penalty")
class GradientPenalty(Penalty):
    """(‖∇D‖ − 1)² between real and fake images (Gulrajani et al., 2017, eq. 3). Its weight is their λ."""

    def forward(self, mixed: Tensor, mixed_score: Tensor) -> Tensor:
        return _total((torch.linalg.vector_norm(_gradients(mixed_score, mixed), dim=2) - 1).square())


def _sides(discriminator: Tensor, generator: Tensor) -> Sides:
    return {"discriminator": _total(discriminator), "generator": _total(generator)}


def _total(values: Tensor) -> Tensor:
    """The mean over the batch, summed over any heads."""
    return values.mean() if values.ndim == 1 else values.mean(-1).sum()


def _gradients(scores: Tensor, images: Tensor) -> Tensor:
    """(heads, N, pixels). In the gradient of their sum, two steep heads could cancel."""
    heads = scores.reshape(-1, len(images))
    return torch.stack([torch.autograd.grad(head.sum(), images, create_graph=True)[0].flatten(1) for head in heads])
