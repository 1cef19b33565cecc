"""Turns a rig's bones so that they point as a motion's do.

Positions say nothing of how a bone twists about itself. Upper arms and thighs twist so that elbows and knees are
hinges, and other bones twist with their parents.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.motion.bvh import Node
from zoo.motion.features import across
from zoo.motion.resampling import smoothed
from zoo.motion.rotations import about, arc, rotated
from zoo.motion.skeletons import Skeleton

LIMBS = {("shoulder", "elbow", "wrist"): 1, ("hip", "knee", "ankle"): -1}
"""The joints of a limb, and whether it folds forwards or backwards."""
STRAIGHT = 0.1
"""The squared sine of the bend below which a limb shows its hinge less surely than its parent does."""
TWIST_SECONDS = 0.05


def find_turns(
    nodes: Sequence[Node], own: Sequence[int | None], rest: Tensor, joints: Tensor, skeleton: Skeleton, fps: float
) -> Tensor:
    """Each node's rotation (F, nodes, 3, 3) away from a reference pose, in the world.

    Args:
        nodes: The rig.
        own: The skeleton's joint that each node is, if any.
        rest: The skeleton's joints (J, 3) on the rig, in the reference pose.
        joints: The motion (F, J, 3).
    """
    # A node swings the joints next below it about the joint at or next above it.
    ends: list[list[int]] = [[] for _ in nodes]
    for number in range(len(nodes) - 1, 0, -1):
        ends[nodes[number].parent] += ends[number] if (joint := own[number]) is None else [joint]
    pivots: list[int | None] = []
    turns: list[Tensor] = []
    for node, joint, below in zip(nodes, own, ends, strict=True):
        above = torch.eye(3).to(joints).expand(len(joints), 3, 3) if node.parent < 0 else turns[node.parent]
        pivot = pivots[node.parent] if joint is None and node.parent >= 0 else joint
        if pivot is None or not below or not node.channels:
            turn = above
        elif len(below) > 1:
            turn = _best_fit(rest[below] - rest[pivot], joints[:, below] - joints[:, pivot, None])
        else:
            turn = arc(rotated(above, rest[below[0]] - rest[pivot]), joints[:, below[0]] - joints[:, pivot]) @ above
            if joint is not None:
                turn = _hinged(turn, above, joint, rest, joints, skeleton, fps)
        pivots.append(pivot)
        turns.append(turn)
    return torch.stack(turns, 1)


def _best_fit(start: Tensor, end: Tensor) -> Tensor:
    """The rotations (F, 3, 3) that best take directions (K, 3) to directions (F, K, 3), by Kabsch's method."""
    u, _, vh = torch.linalg.svd(F.normalize(end, dim=-1).mT @ F.normalize(start, dim=-1))
    u[..., 2] *= torch.linalg.det(u @ vh).sign()[:, None]
    rotation: Tensor = u @ vh
    return rotation


def _hinged(
    turn: Tensor, above: Tensor, joint: int, rest: Tensor, joints: Tensor, skeleton: Skeleton, fps: float
) -> Tensor:
    """`turn`, twisted about its bone if that is the upper bone of a limb."""
    limbs = {limb: fold for parts, fold in LIMBS.items() for limb in zip(*map(skeleton.pair, parts), strict=True)}
    limb = next((limb for limb in limbs if limb[0] == joint), None)
    if limb is None:
        return turn
    (rest_bone, rest_bend), (bone, bend) = _bend(rest[list(limb)]), _bend(joints[:, list(limb)])
    ahead = torch.linalg.cross(across(rest, skeleton, "hip"), rest[skeleton.names.index("neck")] - rest[0])
    usual = F.normalize(torch.linalg.cross(rest_bone, limbs[limb] * ahead), dim=0)
    axis = rotated(turn, F.normalize(rest_bend + STRAIGHT * usual, dim=0))
    # The shortest swing is unsteady where the bone points away from its reference, so there it counts for little.
    steadiness = (1 + (rotated(above, rest_bone) * bone).sum(1, keepdim=True)) / 2
    wanted = smoothed(bend + STRAIGHT * steadiness * axis, TWIST_SECONDS * fps)
    twist = torch.atan2((torch.linalg.cross(axis, wanted) * bone).sum(1), (axis * wanted).sum(1))
    return about(bone, twist) @ turn


def _bend(limb: Tensor) -> tuple[Tensor, Tensor]:
    """The direction of a limb's (..., 3, 3) upper bone, and its hinge, as long as the squared sine of the bend."""
    upper, lower = F.normalize(limb.diff(dim=-2), dim=-1).unbind(-2)
    normal = torch.linalg.cross(upper, lower)
    return upper, normal * normal.norm(dim=-1, keepdim=True)
