"""Joint positions as BVH."""

import math
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.motion.bvh import AXES, POSITIONS, ROTATIONS, Take, write_take
from zoo.motion.importing import Z_TO_Y
from zoo.motion.joint_maps import JointMap, pick_joints
from zoo.motion.posing import find_turns
from zoo.motion.rigs import Rig, own_rig, read_rig
from zoo.motion.skeletons import Skeleton


def write_bvh(
    path: Path,
    joints: Tensor,
    skeleton: Skeleton,
    fps: float,
    rig: Path | Rig | None = None,
    joint_map: JointMap | None = None,
) -> None:
    """Writes joints (F, J, 3) in metres, one frame of the file for each.

    Args:
        rig: A BVH file whose names, hierarchy, offsets, unit and vertical axis are kept; the motion is scaled to its
            legs. For many motions, give what `read_rig` made of it. None writes the skeleton itself, in metres.
        joint_map: The rig's joints; None takes the map that fits.
    """
    skeleton.check(joints)
    joints = joints.detach().cpu().double()
    if not joints.isfinite().all() or not skeleton.leg_length(joints) > 0:
        raise ZooError(f"{path} cannot be written: the motion has NaN or infinite values, or legs of no length.")
    if not 0 < fps < math.inf:
        raise ZooError(f"A frame rate must be above 0, not {fps:g}.")
    if not isinstance(rig, Rig):
        rig = own_rig(joints, skeleton) if rig is None else read_rig(rig, skeleton, joint_map)
    write_take(_retarget(joints, skeleton, fps, rig), path)


def _retarget(joints: Tensor, skeleton: Skeleton, fps: float, rig: Rig) -> Take:
    positions, rotations = rig.reference.pose()
    rest = pick_joints(positions, rig.places)
    joints = (joints @ Z_TO_Y if rig.up == "z" else joints) * skeleton.leg_length(rest) / skeleton.leg_length(joints)
    # A joint that is the mean of several nodes is played by the first, unless that is a joint in its own right.
    roles = {rig.places[joint][0]: joint for joint in sorted(range(skeleton.joints), key=lambda j: -len(rig.places[j]))}
    nodes = list(rig.reference.nodes)
    own = [roles.get(number) for number in range(len(nodes))]
    rotations = find_turns(nodes, own, rest[0], joints, skeleton, fps) @ rotations
    above = torch.cat([rotations, torch.eye(3).to(joints).expand(len(joints), 1, 3, 3)], 1)  # the root's parent is −1

    values = rig.reference.values.repeat(len(joints), 1)
    for number, (node, columns) in enumerate(zip(rig.reference.nodes, rig.reference.columns, strict=True)):
        if turning := [channel for channel in node.channels if channel in ROTATIONS]:
            local = above[:, node.parent].mT @ rotations[:, number]
            order, angles = _steady_angles(local, "".join(channel[0] for channel in turning))
            values[:, [columns[channel] for channel in turning]] = torch.from_numpy(angles)
            renamed = {channel: f"{axis}rotation" for channel, axis in zip(turning, order, strict=True)}
            nodes[number] = replace(node, channels=tuple(renamed.get(channel, channel) for channel in node.channels))

    take = Take(nodes, values, fps)
    posed, vertical = pick_joints(take.pose()[0], rig.places), AXES.index(rig.up.upper())
    shift = joints[:, 0] - posed[:, 0]
    # The rig's proportions differ, so the feet, and not the pelvis, are brought to the motion's height.
    lowest = (posed + shift[:, None])[..., vertical].amin(1)
    shift[:, vertical] += (joints[..., vertical].amin(1) - lowest).median()
    columns = take.columns[rig.carrier]
    values[:, [columns[channel] for channel in POSITIONS]] += shift @ above[0, nodes[rig.carrier].parent]
    return take


def _steady_angles(rotations: Tensor, usual: str) -> tuple[str, NDArray[np.float64]]:
    """An order of axes, and its angles (F, 3) in degrees.

    Near gimbal lock, angles race however little the joint moves. Only then does another order replace the usual one.
    """

    def fastest(angles: NDArray[np.float64]) -> float:
        return float(np.abs(np.diff(angles, axis=0)).max(initial=0))

    options = {order: _angles(rotations, order) for order in map("".join, permutations(AXES))}
    best = min(options, key=lambda order: fastest(options[order]))
    order = usual if fastest(options[usual]) <= 1.5 * fastest(options[best]) + 2 else best
    return order, options[order]


def _angles(rotations: Tensor, order: str) -> NDArray[np.float64]:
    """Of the equivalent triples of angles, each frame gets the one nearest to the frame before."""
    from scipy.spatial.transform import Rotation

    # At gimbal lock any one answer will do.
    first = Rotation.from_matrix(rotations.numpy()).as_euler(order, degrees=True, suppress_warnings=True)
    second = first * [1, -1, 1] + 180
    staying, crossing = (np.abs((both[1:] - first[:-1] + 180) % 360 - 180).sum(1) for both in (first, second))
    crossed = np.cumsum([False, *(crossing < staying)]) % 2
    angles: NDArray[np.float64] = np.unwrap(np.where(crossed[:, None], second, first), period=360, axis=0)
    return angles
