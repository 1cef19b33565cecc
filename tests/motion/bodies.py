"""Motions and BVH files for tests, and a reader of BVH that shares nothing with ours."""

import bvhio
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from zoo.motion.puppet import Style, perform
from zoo.motion.skeletons import HUMANML3D


def walk(frames=40, fps=20, speed=0.8, spin=0.0):
    return perform(Style(velocity=(0, speed), spin=spin, lift=0.08, lean=0.05, swing=0.3, elbow=0.5), frames, fps)


def as_kit(joints):
    """The 21 joints of KIT-ML, with its middle of the foot halfway along the foot."""
    points = torch.cat([joints, (joints[:, [8, 7]] + joints[:, [11, 10]]) / 2], 1)
    return points[:, [0, 3, 6, 12, 15, 17, 19, 21, 16, 18, 20, 2, 5, 8, 22, 11, 1, 4, 7, 23, 10]]


def bones(joints, skeleton=HUMANML3D):
    return joints[:, 1:] - joints[:, skeleton.parents[1:]]


def _limbs(side, x):
    arm = (f"{side}Hand", (26 * x, 0, 0), [(f"{side}HandIndex1", (9 * x, 0, 2), [])])
    arm = (f"{side}Arm", (12 * x, 0, 0), [(f"{side}ForeArm", (27 * x, 0, 0), [arm])])
    leg = (f"{side}Leg", (0, -42, 0), [(f"{side}Foot", (0, -41, 0), [(f"{side}ToeBase", (0, -8, 12), [])])])
    return (f"{side}Shoulder", (6 * x, 10, 0), [arm]), (f"{side}UpLeg", (9 * x, -6, 0), [leg])


_ARMS, _LEGS = zip(_limbs("Left", 1), _limbs("Right", -1), strict=True)
_CHEST = ("Spine2", (0, 13, 0), [("Neck", (0, 16, 0), [("Head", (0, 10, 2), [])]), *_ARMS])
MIXAMO = ("Hips", (0, 97, 0), [("Spine", (0, 10, 0), [("Spine1", (0, 12, 0), [_CHEST])]), *_LEGS])


def mixamo(order="ZXY", scale=1.0, fps=30, frames=31, positions="root", prefix="mixamorig:", z_up=False, laid=False):
    """The text of a BVH file with Mixamo's names. Whatever the arguments, it holds the same motion.

    Args:
        scale: Units per centimetre.
        positions: "root"; "all" for position channels on every joint; "added" for those as changes from the offsets.
        laid: Lay every bone along X, as some rigs do, so that the offsets alone describe no body.
    """
    time, random = np.arange(frames)[:, None] / fps, np.random.default_rng(0)
    axes = Rotation.from_euler("x", 90 * z_up, degrees=True)
    lines, columns = ["HIERARCHY"], []

    def add(node, parent_basis, root=False):
        name, offset, children = node
        local = axes * Rotation.from_rotvec(0.3 * np.sin(2 * time + random.uniform(0, 6, 3))) * axes.inv()
        basis = Rotation.align_vectors([children[0][1]], [[1, 0, 0]])[0] if laid and children else Rotation.identity()
        offset = parent_basis.inv().apply(axes.apply(offset)) * scale
        moves = root or positions != "root"
        channels = [f"{axis}position" for axis in "XYZ" if moves] + [f"{axis}rotation" for axis in order]
        lines.extend([f"{'ROOT' if root else 'JOINT'} {prefix}{name}", "{", "OFFSET {} {} {}".format(*offset)])
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        if moves:
            columns.append(offset * (positions != "added") + root * time * axes.apply([20, 0, 80]) * scale)
        columns.append((parent_basis.inv() * local * basis).as_euler(order, degrees=True))
        for child in children:
            add(child, basis)
        lines.extend(["}"] if children else ["End Site", "{", f"OFFSET 0 {5 * scale} 0", "}", "}"])

    add(MIXAMO, Rotation.identity(), root=True)
    rows = [" ".join(f"{value:.6f}" for value in row) for row in np.hstack(columns)]
    return "\n".join([*lines, "MOTION", f"Frames: {frames}", f"Frame Time: {1 / fps:.6f}", *rows, ""])


def read_independently(path):
    """Each joint's positions (frames, 3) by name, according to bvhio."""
    root = bvhio.readAsHierarchy(str(path))
    frames = []
    for frame in range(bvhio.readAsBvh(str(path), loadKeyFrames=False).FrameCount):
        root.loadPose(frame)
        frames.append({joint.Name: tuple(joint.PositionWorld) for joint, _, _ in root.layout()})
    return {name: torch.tensor([frame[name] for frame in frames]) for name in frames[0]}
