"""Losses that make a discriminator an encoder (Su, 2019).

Along the n components of one vector, never across the batch:

    N(v) = (v − avg(v)) / std(v),     ρ(u, v) = avg(N(u)·N(v))

where std is the population form.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from zoo.core.catalogue import register


def normalize(v: Tensor) -> Tensor:
    """N(v). The norm is clamped: an epsilon added to the variance would break the invariance to scale."""
    return F.normalize(v - v.mean(-1, keepdim=True), dim=-1) * float(v.shape[-1] ** 0.5)


def correlation(u: Tensor, v: Tensor) -> Tensor:
    """ρ(u, v) for each row."""
    return (normalize(u) * normalize(v)).mean(-1)


@register("loss", "pearson")
class Pearson(nn.Module):
    """−ρ(z, E(G(z))), for both players. It ignores the code's mean and spread, which stay free to score."""

    def forward(self, z: Tensor, code: Tensor) -> Tensor:
        return -correlation(z, code).mean()


@register("loss", "latent_mse")
class LatentMSE(nn.Module):
    """The mean of (z − E(G(z)))². Unlike ρ, it leaves the code no freedom to score with."""

    def forward(self, z: Tensor, code: Tensor) -> Tensor:
        return F.mse_loss(code, z)
