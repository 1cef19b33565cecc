"""The losses of latent directions (Jahanian et al., 2020; Zhou and Lu, 2022)."""

from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.architectures.distances import Distance
from zoo.core.catalogue import register
from zoo.core.markers import Default


class _Comparison(nn.Module):
    """Compares images of moved latents with edited images.

    Args:
        distance: L, which ignores the pixels that an edit leaves undefined.
    """

    def __init__(self, *, distance: Annotated[Distance, Default({"type": "pixel_distance"})]) -> None:
        super().__init__()
        self.distance = distance


@register("loss", "single_edits")
class SingleEdits(_Comparison):
    """Σ_i L(G(z + a_i·w_i), T_i(G(z), α_i)): each direction reproduces its own edit."""

    def forward(self, single_images: list[Tensor], single_targets: list[Tensor], single_masks: list[Tensor]) -> Tensor:
        return torch.stack(list(map(self.distance, single_images, single_targets, single_masks))).sum()


@register("loss", "joint_edit")
class JointEdit(_Comparison):
    """L(G(z + Σ_i a_i·w_i), T_{1…n}(G(z), α_1 … α_n)): together, the directions reproduce all the edits."""

    def forward(self, joint_image: Tensor, joint_target: Tensor, joint_mask: Tensor) -> Tensor:
        return torch.as_tensor(self.distance(joint_image, joint_target, joint_mask))


@register("loss", "orthogonality")
class Orthogonality(nn.Module):
    """‖D·Dᵀ − I‖²_F = 2·Σ_{i<j} cos²(d_i, d_j), over the rows of D made unit length.

    The paper prints λ·(A·Aᵀ − I), which is a matrix. Summing its entries would reward negative cosines.
    """

    def forward(self, directions: Tensor) -> Tensor:
        return 2 * cosines(directions).triu(1).square().sum()


def cosines(rows: Tensor) -> Tensor:
    unit = nn.functional.normalize(rows, dim=1)
    return unit @ unit.T
