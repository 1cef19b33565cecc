"""Adversarial losses. Each gives both players' sides, so that their signs cannot be mismatched.

D(x) is the score of a real image, and D(x̃) that of a fake.
"""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor, nn

from zoo.core.catalogue import register

Sides = dict[str, Tensor]


@register("loss", "gan_qp")
class GANQP(nn.Module):
    """The variant of GAN-QP that O-GAN uses. Real images get the lower score.

        Δ = D(x) − D(x̃),     d = mean over pixels of (x − x̃)²
        discriminator: Δ + penalty·Δ²/d,     generator: D(x̃)

    Args:
        penalty: The factor of the quadratic term. 1e-8 is added to d, which the paper leaves unguarded.
    """

    def __init__(self, *, penalty: PositiveFloat = 0.25) -> None:
        super().__init__()
        self.penalty = penalty

    def forward(self, real: Tensor, fake: Tensor, real_score: Tensor, fake_score: Tensor) -> Sides:
        gap, distance = real_score - fake_score, (real - fake).detach().square().flatten(1).mean(1)
        return _sides(gap + self.penalty * gap**2 / (distance + 1e-8), fake_score)


@register("loss", "non_saturating")
class NonSaturating(nn.Module):
    """Goodfellow et al. (2014): softplus(−D(x)) + softplus(D(x̃)), and softplus(−D(x̃)) for the generator."""

    def forward(self, real_score: Tensor, fake_score: Tensor) -> Sides:
        return _sides(F.softplus(-real_score) + F.softplus(fake_score), F.softplus(-fake_score))


@register("loss", "hinge")
class Hinge(nn.Module):
    """Lim and Ye (2017): max(0, 1 − D(x)) + max(0, 1 + D(x̃)), and −D(x̃) for the generator."""

    def forward(self, real_score: Tensor, fake_score: Tensor) -> Sides:
        return _sides((1 - real_score).relu() + (1 + fake_score).relu(), -fake_score)


@register("loss", "wasserstein")
class Wasserstein(nn.Module):
    """Arjovsky et al. (2017): D(x̃) − D(x), and −D(x̃) for the generator. It needs `gradient_penalty`."""

    def forward(self, real_score: Tensor, fake_score: Tensor) -> Sides:
        return _sides(fake_score - real_score, -fake_score)


@register("loss", "r1")
class R1(nn.Module):
    """½·‖∇D(x)‖² on real images (Mescheder et al., 2018, eq. 9). Its weight is their γ."""

    updates = ("discriminator",)

    def forward(self, real: Tensor, real_score: Tensor) -> Tensor:
        return _gradient(real_score, real).square().sum(1).mean() / 2


@register("loss", "gradient_penalty")
class GradientPenalty(nn.Module):
    """(‖∇D‖ − 1)² between real and fake images (Gulrajani et al., 2017, eq. 3). Its weight is their λ."""

    updates = ("discriminator",)

    def forward(self, mixed: Tensor, mixed_score: Tensor) -> Tensor:
        return (torch.linalg.vector_norm(_gradient(mixed_score, mixed), dim=1) - 1).square().mean()  # type: ignore[no-any-return]


def _sides(discriminator: Tensor, generator: Tensor) -> Sides:
    return {"discriminator": discriminator.mean(), "generator": generator.mean()}


def _gradient(scores: Tensor, images: Tensor) -> Tensor:
    return torch.autograd.grad(scores.sum(), images, create_graph=True)[0].flatten(1)
