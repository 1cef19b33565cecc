"""Squared errors for diffusion. They differ only in how they weight the steps, and suit any prediction."""

from typing import Annotated

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zoo.core.catalogue import register


@register("loss", "noise_mse")
class NoiseMSE(nn.Module):
    """The mean of (ε − ε̂)²: the simple loss of Ho et al. (2020), eq. 14."""

    def forward(self, predicted_noise: Tensor, noise: Tensor) -> Tensor:
        return F.mse_loss(predicted_noise, noise)


@register("loss", "x0_mse")
class X0MSE(nn.Module):
    """The mean of (x_0 − x̂_0)², which is the noise loss divided by the signal-to-noise ratio."""

    def forward(self, predicted_x0: Tensor, x0: Tensor) -> Tensor:
        return F.mse_loss(predicted_x0, x0)


@register("loss", "v_mse")
class VelocityMSE(nn.Module):
    """The mean of (v − v̂)², with v ∝ signal·ε − noise·x_0, from Salimans and Ho (2022), section 4."""

    def forward(self, predicted_v: Tensor, v: Tensor) -> Tensor:
        return F.mse_loss(predicted_v, v)


@register("loss", "capped_v_mse")
class CappedVelocityMSE(nn.Module):
    """The mean of min(1 + SNR, cap)·(x_0 − x̂_0)²: the v loss, with its weight capped as in Hang et al. (2023).

    Args:
        cap: The largest weight. At 1 this is the x_0 loss.
    """

    def __init__(self, *, cap: Annotated[float, Field(ge=1)] = 5.0) -> None:
        super().__init__()
        self.cap = cap

    def forward(self, predicted_x0: Tensor, x0: Tensor, snr: Tensor) -> Tensor:
        return ((1 + snr).clamp(max=self.cap) * (predicted_x0 - x0).square()).mean()


@register("loss", "flow_mse")
class FlowMSE(nn.Module):
    """The mean of (u − û)², with the velocity u = ε − x_0: rectified flow's loss (Liu et al., 2023, eq. 1)."""

    def forward(self, predicted_flow: Tensor, flow: Tensor) -> Tensor:
        return F.mse_loss(predicted_flow, flow)


@register("loss", "edm_mse")
class EDMMSE(nn.Module):
    """The mean of (SNR + 1/σ_data²)·(x_0 − x̂_0)², which is 1 for an untrained network (Karras et al., 2022, eq. 8)."""

    def forward(self, predicted_x0: Tensor, x0: Tensor, snr: Tensor, deviation: Tensor) -> Tensor:
        return ((snr + deviation**-2) * (predicted_x0 - x0).square()).mean()
