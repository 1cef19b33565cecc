"""Which joints of a BVH file are those of a skeleton."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor

from zoo.core.errors import ZooError, suggest
from zoo.motion.skeletons import Skeleton

JointMap = Literal["cmu", "mixamo"] | dict[str, str | list[str]]
"""A ready map, or for some or all of a skeleton's joints the name in the file; several names stand for their mean."""

_LIMBS = {
    "hip": ["UpLeg"],
    "knee": ["Leg"],
    "ankle": ["Foot"],
    "midfoot": ["Foot", "ToeBase"],
    "foot": ["ToeBase"],
    "collar": ["Shoulder"],
    "shoulder": ["Arm"],
    "elbow": ["ForeArm"],
    "wrist": ["Hand"],
}


def _both_sides(parts: Mapping[str, list[str]]) -> dict[str, list[str]]:
    sides = ("Left", "Right")
    return {f"{side.lower()}_{part}": [side + name for name in parts[part]] for side in sides for part in parts}


_SHARED = {"pelvis": ["Hips"], "spine1": ["Spine"], "head": ["Head"], **_both_sides(_LIMBS)}
READY = {
    "mixamo": _SHARED | {"spine2": ["Spine1"], "spine3": ["Spine2"], "neck": ["Neck"]},
    # In these files Neck and both Shoulder joints lie on Spine1.
    "cmu": _SHARED
    | {"spine2": ["Spine", "Spine1"], "spine3": ["Spine1"], "neck": ["Neck1"]}
    | _both_sides({"collar": ["Shoulder", "Arm"]}),
}


def find_joints(names: Sequence[str], skeleton: Skeleton, joint_map: JointMap | None = None) -> list[list[int]]:
    """For each of the skeleton's joints, the places in `names` whose mean it is.

    What `joint_map` leaves open comes from the first map that fits: the skeleton's own names, then the ready ones.
    """
    if isinstance(joint_map, str) and joint_map not in READY:
        raise ZooError(f'there is no joint map "{joint_map}". {suggest(joint_map, READY)}')
    own = {joint: [joint] for joint in skeleton.names}
    candidates = [READY[joint_map]] if isinstance(joint_map, str) else [own, *READY.values()]
    given = joint_map if isinstance(joint_map, dict) else {}
    if joint := min(given.keys() - own.keys(), default=None):
        raise ZooError(f'the joint map has "{joint}", which the skeleton lacks. {suggest(joint, skeleton.names)}')
    stated = {joint: [value] if isinstance(value, str) else value for joint, value in given.items()}
    places = {_plain(name): place for place, name in reversed(list(enumerate(names)))}

    def missing(candidate: Mapping[str, list[str]]) -> list[str]:
        return [joint for joint in own if not candidate[joint] or {*map(_plain, candidate[joint])} - places.keys()]

    best = min((candidate | stated for candidate in candidates), key=lambda candidate: len(missing(candidate)))
    if lacking := missing(best):
        raise ZooError(
            f'no joint is known to be the {", ".join(lacking)}. Say which in "joint_map", as in '
            f'{{"{lacking[0]}": "NAME"}}. The file has: {", ".join(names[:80])}{", …" if len(names) > 80 else ""}'
        )
    return [[places[_plain(name)] for name in best[joint]] for joint in skeleton.names]


def pick_joints(positions: Tensor, places: Sequence[Sequence[int]]) -> Tensor:
    """A skeleton's joints (F, J, 3) from the positions (F, nodes, 3) of a file's."""
    return torch.stack([positions[:, list(several)].mean(1) for several in places], 1)


def _plain(name: str) -> str:
    """Without case, and without a prefix such as "mixamorig:" or "Character1:"."""
    return re.sub(r"^(.*:|mixamorig\d*_?)", "", name.lower())
