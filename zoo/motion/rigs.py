"""Rigs to write a motion onto: a user's BVH file, or one made to the motion's own measure."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.motion.bvh import END, POSITIONS, ROTATIONS, Node, Take, read_take
from zoo.motion.features import across
from zoo.motion.importing import Up, up_axis
from zoo.motion.joint_maps import JointMap, find_joints, pick_joints
from zoo.motion.rotations import rotated
from zoo.motion.skeletons import AHEAD, DOWN, LEFT, RIGHT, UP, Skeleton

END_LENGTH = 0.08


@dataclass(frozen=True)
class Rig:
    """A hierarchy, ready to be posed.

    Args:
        reference: One frame of it in a human pose.
        places: The nodes whose mean each of the skeleton's joints is.
        carrier: The node whose position channels move the body.
        up: Its vertical axis.
    """

    reference: Take
    places: list[list[int]]
    carrier: int = 0
    up: Up = "y"


def read_rig(path: Path, skeleton: Skeleton, joint_map: JointMap | None = None) -> Rig:
    """The rig of a BVH file. It is quick, so call it to check the file before generating anything."""
    take = read_take(path)
    try:
        places = find_joints([node.name for node in take.nodes], skeleton, joint_map)
        carrier = _carrier(take, places, skeleton)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from error
    reference = take.at_rest()
    # Some rigs lay every bone along one axis, and only their frames make a body of them.
    if len(take.values) and not _is_standing(pick_joints(reference.pose()[0], places)[0], skeleton):
        reference = replace(take, values=take.values[:1])
    positions, rotations = reference.pose()
    if not (positions.sum() + rotations.sum()).isfinite() or not skeleton.leg_length(pick_joints(positions, places)):
        raise ZooError(f"{path}: its pose has NaN or infinite values, or legs of no length.")
    sample = replace(take, values=take.values[:: len(take.values) // 50 + 1]) if len(take.values) else reference
    return Rig(reference, places, carrier, up_axis([pick_joints(sample.pose()[0], places)], skeleton))


def own_rig(joints: Tensor, skeleton: Skeleton) -> Rig:
    """The skeleton in a T-pose, in metres, with the usual bone lengths of joints (F, J, 3)."""
    parents, places = skeleton.parents, {}
    nodes: list[Node] = []
    children = [[child for child, parent in enumerate(parents) if parent == joint] for joint in range(len(parents))]

    def offset(joint: int) -> Tensor:
        siblings = children[parents[joint]]
        bones = joints[:, siblings] - joints[:, parents[joint], None]
        if len(siblings) == 1:
            return joints.new_tensor(_direction(skeleton.names[joint])) * float(bones.norm(dim=-1).median())
        # Where the tree forks, the bones keep their angles to each other.
        sides = [skeleton.names[sibling].split("_")[0] for sibling in siblings]
        left = F.normalize(bones[:, sides.index("left")] - bones[:, sides.index("right")])
        middle = bones[:, next(k for k, side in enumerate(sides) if side not in ("left", "right"))]
        ahead = F.normalize(torch.linalg.cross(left, middle))
        axes = torch.stack([left, torch.linalg.cross(ahead, left), ahead], 1)
        return rotated(axes, bones[:, siblings.index(joint)]).median(0).values

    def add(joint: int, parent: int) -> None:
        name, places[joint] = skeleton.names[joint], len(nodes)
        if parent < 0:
            nodes.append(Node(name, parent, (0, 0, 0), (*POSITIONS, "Yrotation", "Xrotation", "Zrotation")))
        else:
            nodes.append(Node(name, parent, tuple(offset(joint).tolist()), ("Zrotation", "Xrotation", "Yrotation")))
        for child in children[joint]:
            add(child, places[joint])
        if not children[joint]:
            nodes.append(Node(name + END, places[joint], tuple(END_LENGTH * x for x in _direction(name)), is_end=True))

    add(0, -1)
    values = joints.new_zeros(1, sum(len(node.channels) for node in nodes))
    return Rig(Take(nodes, values, skeleton.fps), [[places[joint]] for joint in range(skeleton.joints)])


def _direction(name: str) -> tuple[int, int, int]:
    """Of the bone that ends at a joint, in a T-pose."""
    side, _, part = name.partition("_")
    if part in ("shoulder", "elbow", "wrist"):
        return LEFT if side == "left" else RIGHT
    return {"knee": DOWN, "ankle": DOWN, "midfoot": AHEAD, "foot": AHEAD}.get(part, UP)


def _carrier(take: Take, places: list[list[int]], skeleton: Skeleton) -> int:
    for node in take.nodes:
        if node.channels and not set(ROTATIONS) <= set(node.channels):
            raise ZooError(f'"{node.name}" cannot be posed, since it lacks some of the three rotation channels.')
    if len(places[0]) > 1:
        raise ZooError(f"the {skeleton.names[0]} must be one joint.")
    number = places[0][0]
    while number >= 0 and not set(POSITIONS) <= set(take.nodes[number].channels):
        number = take.nodes[number].parent
    if number < 0:
        raise ZooError("the body cannot travel, since neither its pelvis nor its root has position channels.")
    return number


def _is_standing(pose: Tensor, skeleton: Skeleton) -> bool:
    def agree(one: Tensor, other: Tensor) -> bool:
        return bool((F.cosine_similarity(one, other, dim=-1) > 0.7).all())

    torso, hips = pose[skeleton.names.index("neck")] - pose[0], across(pose, skeleton, "hip")
    legs = pose[list(skeleton.pair("hip"))] - pose[list(skeleton.pair("ankle"))]
    return agree(legs, torso) and agree(hips, across(pose, skeleton, "shoulder"))
