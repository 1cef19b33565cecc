"""The losses of a motion tokeniser (Kong et al., 2023, eq. 2–4). Shapes: F frames, W features, S packed tokens.

Weights sum to 1, are 0 on padding, and give every clip the same say.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zoo.core.catalogue import register


@register("loss", "feature_mse")
class FeatureMSE(nn.Module):
    """The mean of (X − X̃)², on normalised motion features."""

    def forward(self, decoded_features: Tensor, features: Tensor, frame_weights: Tensor) -> Tensor:
        return (F.mse_loss(decoded_features, features, reduction="none").mean(-1) * frame_weights).sum()


@register("loss", "codebook_mse")
class CodebookMSE(nn.Module):
    """The mean of (sg(b̂) − q)², which moves codes to the encoder's vectors."""

    def forward(self, vectors: Tensor, codes: Tensor, token_weights: Tensor) -> Tensor:
        return (vectors.detach() - codes).square().mean(1) @ token_weights


@register("loss", "commitment")
class Commitment(nn.Module):
    """The mean of (b̂ − sg(q))², which holds the encoder's vectors to their codes."""

    def forward(self, vectors: Tensor, codes: Tensor, token_weights: Tensor) -> Tensor:
        return (vectors - codes.detach()).square().mean(1) @ token_weights


@register("loss", "code_orthogonality")
class CodeOrthogonality(nn.Module):
    """(‖Ẑ·Ẑᵀ − I‖²_F less its least possible value)/K, for K codes of length d, made unit length.

    That is (‖ẐᵀẐ‖²_F − max(K, K²/d))/K, so only a d×d matrix is formed. More than d codes cannot be orthogonal.
    """

    def forward(self, codebook: Tensor) -> Tensor:
        (count, width), unit = codebook.shape, F.normalize(codebook, dim=1)
        return (unit.T @ unit).square().sum() / count - max(1, count / width)


@register("loss", "joint_distance")
class JointDistance(nn.Module):
    """The mean distance between decoded and real joints, or between their changes, in metres. Not in the paper.

    Args:
        order: 0 compares positions about the root, 1 velocities, and 2 accelerations, which curbs jitter.
    """

    def __init__(self, *, order: Annotated[int, Field(ge=0, le=2)] = 0) -> None:
        super().__init__()
        self.order = order

    def forward(self, decoded_joints: Tensor, joints: Tensor, frame_weights: Tensor) -> Tensor:
        error = decoded_joints - joints
        error = error.diff(self.order, 1) if self.order else error - error[:, :, :1]
        distance: Tensor = torch.linalg.vector_norm(error, dim=-1)
        return (distance.mean(-1) * frame_weights[:, self.order :]).sum()
