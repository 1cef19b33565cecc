"""Joint positions to the features of HumanML3D and KIT-ML, and back (Guo et al., CVPR 2022).

Shapes: F frames, J joints, W features. A row holds the root's turn, step and height, the other joints' positions and
their bones' rotations, every joint's velocity, and four foot contacts, all seen from the body's heading.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.motion.resampling import smoothed
from zoo.motion.rotations import arc, turned, wrapped, yaw
from zoo.motion.skeletons import Skeleton

HEADING_SIGMA = 20
"""The width of the Gaussian that smooths the heading, in frames at the skeleton's own rate."""


@dataclass(frozen=True)
class Placement:
    """Where a clip stands: the point of the floor below its first root, and the angle it faces, left of +Z."""

    origin: Tensor
    heading: Tensor

    def apply(self, joints: Tensor) -> Tensor:
        """Moves joints (..., 3) so that the clip starts over the origin, facing +Z, with its lowest point at y = 0."""
        return turned(joints - self.origin.to(joints), -self.heading.to(joints))

    def undo(self, joints: Tensor) -> Tensor:
        return turned(joints, self.heading.to(joints)) + self.origin.to(joints)


def placement(joints: Tensor, skeleton: Skeleton) -> Placement:
    """Where joints (F, J, 3) stand."""
    skeleton.check(joints)
    origin = torch.stack([joints[0, 0, 0], joints[..., 1].min(), joints[0, 0, 2]])
    return Placement(origin, facing(joints[0], skeleton))


def facing(joints: Tensor, skeleton: Skeleton) -> Tensor:
    """The angle (...), left of +Z, that the hips and shoulders of poses (..., J, 3) face."""
    return _heading(across(joints, skeleton, "hip") + across(joints, skeleton, "shoulder"))


def across(joints: Tensor, skeleton: Skeleton, part: str) -> Tensor:
    """From the right joint of a pair to the left one."""
    left, right = skeleton.pair(part)
    return joints[..., left, :] - joints[..., right, :]


def to_features(joints: Tensor, skeleton: Skeleton, fps: float | None = None) -> Tensor:
    """Places joints (F, J, 3) in metres, and gives their float32 features (F − 1, W).

    Args:
        fps: The joints' frame rate; None takes the skeleton's. At any rate, a foot is in contact below the same
            speed, and the heading is smoothed over the same time.
    """
    pace = (fps or skeleton.fps) / skeleton.fps
    joints = joints.double()
    joints = placement(joints, skeleton).apply(joints) / skeleton.unit
    heading = _smooth_heading(joints, skeleton, HEADING_SIGMA * pace)
    poses, steps, now = joints[:-1], joints.diff(dim=0), heading[:-1]
    root_step = turned(steps[:, 0], -heading[1:])
    below_root = poses[:, :1] * joints.new_tensor([1, 0, 1])
    parts = [
        torch.stack([-wrapped(heading.diff()) / 2, root_step[:, 0], root_step[:, 2], poses[:, 0, 1]], 1),
        turned(poses[:, 1:] - below_root, -now[:, None]),
        _bone_rotations(poses, now, skeleton)[..., :2].mT,
        turned(steps, -now[:, None]),
        (steps[:, skeleton.feet] * pace).square().sum(-1) < skeleton.contact,
    ]
    return torch.cat([part.flatten(1).float() for part in parts], 1)


def to_joints(features: Tensor, skeleton: Skeleton) -> Tensor:
    """The joints (..., F, J, 3) in metres that features (..., F, W) describe. A frame depends on no later one."""
    if features.shape[-1] != skeleton.width:
        raise ZooError(f"The {skeleton.name} skeleton has {skeleton.width} features, not {features.shape[-1]}.")
    features = features.to(torch.promote_types(features.dtype, torch.float32))
    turn, x, z = F.pad(features[..., :3], (0, 0, 1, 0))[..., :-1, :].unbind(-1)  # what leads up to each frame
    heading, zero = -2 * turn.cumsum(-1), torch.zeros_like(turn)  # the stored turn is half an angle
    path = turned(torch.stack([x, zero, z], -1), heading).cumsum(-2)
    root = torch.stack([zero, features[..., 3], zero], -1)
    local = torch.cat([root, features[..., skeleton.groups["positions"]]], -1).unflatten(-1, (-1, 3))
    return (turned(local, heading[..., None]) + path[..., None, :]) * skeleton.unit


def _heading(leftwards: Tensor) -> Tensor:
    return torch.atan2(-leftwards[..., 2], leftwards[..., 0])


def _smooth_heading(joints: Tensor, skeleton: Skeleton, sigma: float) -> Tensor:
    # The published features count the hips against the shoulders, and leave the first frame unturned.
    leftwards = F.normalize(across(joints, skeleton, "shoulder") - across(joints, skeleton, "hip"), dim=-1)
    return F.pad(_heading(smoothed(leftwards, sigma))[1:], (1, 0))


def _bone_rotations(poses: Tensor, heading: Tensor, skeleton: Skeleton) -> Tensor:
    """Each bone's rotation (F, J − 1, 3, 3) relative to the one before it in its chain, or else to the root's."""
    parents, firsts = skeleton.parents, {chain[1] for chain in skeleton.chains}
    bones = arc(poses.new_tensor(skeleton.rest[1:]), poses[:, 1:] - poses[:, parents[1:]])
    before = [0 if joint in firsts else parents[joint] for joint in range(1, skeleton.joints)]
    return torch.cat([yaw(-heading)[:, None], bones], 1)[:, before].mT @ bones
