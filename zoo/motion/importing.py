"""A user's motion files as joints: in metres, with Y up, at the wanted rate."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.runtime.progress import note
from zoo.core.runtime.reading import reading
from zoo.motion.bvh import read_take
from zoo.motion.features import to_joints
from zoo.motion.joint_maps import JointMap, find_joints, pick_joints
from zoo.motion.resampling import resample
from zoo.motion.skeletons import SKELETONS, Skeleton

Up = Literal["y", "z"]

SUFFIXES = (".bvh", ".npy")
Z_TO_Y = torch.tensor([[1, 0, 0], [0, 0, 1], [0, -1, 0]]).double()
LEG = 0.82
"""An adult's thigh and shin, in metres."""
METRIC_UNITS = (1.0, 0.01, 0.001)
BVH_UNITS = (*METRIC_UNITS, 0.0254, 0.0254 / 0.45)
"""The last two are the inch and CMU's unit."""
RATE_TOLERANCE = 0.02
"""Files round their frame time, as in 0.033 for 30 frames per second."""


class Recording(NamedTuple):
    """Joints (F, J, 3) in metres, along a file's own axes, and any frame rate that it or the BVH beside it states."""

    joints: Tensor
    fps: float | None


def read_motion(
    path: Path,
    skeleton: Skeleton,
    fps: float,
    *,
    source_fps: float | None = None,
    joint_map: JointMap | None = None,
    unit: float | None = None,
    up: Up | None = None,
) -> Tensor:
    """The float32 joints (F, J, 3) of a .npy or .bvh file, at `fps`.

    Args:
        source_fps: The rate of an array that has no BVH file of the same motion beside it; None takes `fps`.
        joint_map: For BVH; None takes the map that fits.
        unit: Metres per unit of the file; None judges by the length of the legs.
        up: The file's vertical axis; None judges by the way the body stands.
    """
    joints, stated_fps = read_recording(path, skeleton, joint_map, unit)
    check_rate(path, stated_fps, source_fps)
    if up is None:
        up = up_axis([joints], skeleton)
        if up != "y":
            note(f"The body in {path} stands along Z, so that is taken to be up.")
    return resample(with_y_up(joints, up), stated_fps or source_fps or fps, fps).float()


def with_y_up(joints: Tensor, up: Up) -> Tensor:
    return joints @ Z_TO_Y.T if up == "z" else joints


def check_rate(path: Path, stated_fps: float | None, source_fps: float | None) -> None:
    """Refuses a `source_fps` that can only be meant to overrule a file."""
    if stated_fps and source_fps and not math.isclose(stated_fps, source_fps, rel_tol=RATE_TOLERANCE):
        raise ZooError(
            f"{path} has {stated_fps:g} frames per second, and source_fps is only for arrays that have no rate. Leave "
            f'it out, or if the BVH file is wrong, correct its line to "Frame Time: {1 / source_fps:.7f}".'
        )


def bvh_beside(array: Path) -> Path | None:
    """The BVH file of an array's name, as `zoo sample` writes them."""
    return next(filter(Path.is_file, map(array.with_suffix, (".bvh", ".BVH"))), None)


def read_recording(path: Path, skeleton: Skeleton, joint_map: JointMap | None, unit: float | None) -> Recording:
    if path.suffix.lower() not in SUFFIXES:
        raise ZooError(f"{path} is not a motion. Give a .bvh file, or a .npy array of joints.")
    return _bvh(path, skeleton, joint_map, unit) if path.suffix.lower() == ".bvh" else _array(path, skeleton, unit)


def read_array(path: Path) -> Tensor:
    """The numbers of a .npy file, in float64."""
    with reading(path), path.open("rb") as file:
        if file.read(6) != np.lib.format.MAGIC_PREFIX:
            raise ValueError("it is not a NumPy array")
        array = np.load(path, mmap_mode="r")  # mapping checks the stated shape against the file, and refuses pickles
    if array.dtype.kind not in "fiu":
        raise ZooError(f"{path} holds {array.dtype} values, not numbers.")
    return torch.from_numpy(np.array(array, dtype=np.float64, order="C"))


def wrong_shape(path: Path, array: Tensor, skeleton: Skeleton, wanted: str) -> ZooError:
    fitting = [name for name, other in SKELETONS.items() if array.shape[1:] in [(other.joints, 3), (other.width,)]]
    hint = "".join(f" It would fit {name}." for name in fitting if name != skeleton.name)
    return ZooError(f"{path} has the shape {tuple(array.shape)}, but {skeleton.name} needs {wanted}.{hint}")


def up_axis(motions: Iterable[Tensor], skeleton: Skeleton) -> Up:
    """Z if the torsos mostly point along it, and otherwise Y."""
    neck = skeleton.names.index("neck")
    torsos = [F.normalize(joints[:, neck] - joints[:, 0]).nan_to_num().mean(0) for joints in motions]
    return "z" if torsos and torch.stack(torsos).mean(0)[2] > 0.7 else "y"


def _array(path: Path, skeleton: Skeleton, unit: float | None) -> Recording:
    array = read_array(path)
    if array.shape[1:] not in [(skeleton.joints, 3), (skeleton.joints * 3,), (skeleton.width,)] or not len(array):
        wanted = f"joints (frames, {skeleton.joints}, 3) or features (frames, {skeleton.width})"
        raise wrong_shape(path, array, skeleton, wanted)
    if array.shape[1] == skeleton.width:
        return Recording(to_joints(array, skeleton), _rate_beside(path, len(array)))
    joints = array.view(len(array), -1, 3)
    leg = skeleton.leg_length(joints)
    unit = unit or next((unit for unit in METRIC_UNITS if math.isnan(leg) or 0.4 < leg * unit < 1.3), None)
    if unit is None:
        raise ZooError(
            f"{path} has legs {leg:.3g} long, which is no person's in metres, centimetres or millimetres. "
            'Check the order of its joints, or set "unit" to the metres in one unit.'
        )
    return Recording(joints * unit, _rate_beside(path, len(array)))


def _rate_beside(array: Path, frames: int) -> float | None:
    """One with another number of frames says nothing, since the array may have been made from it at any rate."""
    take = read_take(beside) if (beside := bvh_beside(array)) else None
    return take.fps if take and abs(len(take.values) - frames) <= 1 else None


def _bvh(path: Path, skeleton: Skeleton, joint_map: JointMap | None, unit: float | None) -> Recording:
    take = read_take(path)
    try:
        places = find_joints([node.name for node in take.nodes], skeleton, joint_map)
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from error
    joints = pick_joints(take.pose()[0], places)
    if not len(joints) or not (leg := skeleton.leg_length(joints)) > 0:
        raise ZooError(f"{path} has no frames, or its legs have no length.")
    # Some converters put a T-pose, and perhaps an empty frame, before the motion, which then starts with a leap.
    steps = joints[:12].diff(dim=0).norm(dim=-1).amax(1)
    leaps = (steps[:3] > (4 * steps.median()).clamp(min=0.25 * leg)).nonzero()
    joints = joints[int(leaps.max()) + 1 if len(leaps) else 0 :]
    unit = unit or next((unit for unit in BVH_UNITS if 0.7 < leg * unit / LEG < 1.4), LEG / leg)
    return Recording(joints * unit, take.fps)
