"""A 22-joint body that steps along a path with its feet planted, and swings or waves its arms."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.motion.rotations import turned
from zoo.motion.skeletons import HUMANML3D

# Metres. Offsets are from the pelvis, for the left side.
TORSO = {"spine1": 0.12, "spine2": 0.26, "spine3": 0.32, "neck": 0.53, "head": 0.65}
COLLAR, SHOULDER, HIP = (0.07, 0.44), (0.18, 0.43), (0.07, -0.09)
LEG_BONE, ARM_BONE = 0.40, 0.26
ANKLE_HEIGHT, FOOT_LENGTH = 0.05, 0.13


@dataclass(frozen=True)
class Style:
    """How the body moves, in metres, seconds and radians.

    Args:
        velocity: Of the path, to the left and ahead.
        spin: How fast the body turns to the left.
        cadence: Cycles per second. In a cycle each foot steps once, or the hand waves once.
        phase: Where in its cycle the motion starts, from 0 to 1.
        stance: The fraction of a cycle that a foot spends on the floor.
        lift: How high a foot rises.
        together: Whether the feet move as one, in jumps.
        bounce: How far the pelvis rises above its mean while a foot is at its highest.
        width: From the path to each foot.
        lean: How far the torso tips forward.
        swing: How far the arms swing.
        elbow: How far the elbows bend.
        waving: The side whose hand waves: 1 for the left, −1 for the right, 0 for neither.
    """

    velocity: tuple[float, float] = (0.0, 0.0)
    spin: float = 0.0
    cadence: float = 1.0
    phase: float = 0.0
    stance: float = 0.6
    lift: float = 0.0
    together: bool = False
    bounce: float = 0.0
    width: float = 0.1
    lean: float = 0.0
    swing: float = 0.0
    elbow: float = 0.2
    waving: int = 0


def perform(style: Style, frames: int, fps: float) -> Tensor:
    """The joints (frames, 22, 3)."""
    time = torch.arange(frames, dtype=torch.float64) / fps
    heading = style.spin * time
    sides = {"left": 1, "right": -1}
    cycles = {side: style.cadence * time + style.phase + (side < 0 and not style.together) / 2 for side in (1, -1)}
    # 1 while that side's foot is at its highest, −1 in the middle of its stance.
    rising = {side: -torch.cos(2 * math.pi * (cycle - style.stance / 2)) for side, cycle in cycles.items()}
    feet = {side: _foot(style, time, cycle, side) for side, cycle in cycles.items()}

    pelvis = _path(style, time)
    if style.together:  # a jumper advances mostly in flight
        pelvis = (2 * pelvis + feet[1][0] + feet[-1][0]) / 4
    pelvis[:, 1] = style.bounce * (rising[1] if style.together else 2 * rising[1] ** 2 - 1)
    hips = {side: turned(time.new_tensor([side * HIP[0], HIP[1], 0]), heading) for side in (1, -1)}
    pelvis[:, 1] += min(_headroom(pelvis + hips[side] - feet[side][0]) for side in (1, -1))

    def on_torso(x: float, y: float) -> Tensor:
        return pelvis + turned(time.new_tensor([x, y * math.cos(style.lean), y * math.sin(style.lean)]), heading)

    joints = {"pelvis": pelvis} | {name: on_torso(0, height) for name, height in TORSO.items()}
    for name, side in sides.items():
        hip, (ankle, foot_heading) = pelvis + hips[side], feet[side]
        shoulder = on_torso(side * SHOULDER[0], SHOULDER[1])
        upper_arm, forearm = (turned(bone, heading) for bone in _arm(style, time, cycles[side], side))
        limbs = {
            "hip": hip,
            "knee": _knee(hip, ankle, foot_heading),
            "ankle": ankle,
            "foot": ankle + turned(time.new_tensor([0, -ANKLE_HEIGHT, FOOT_LENGTH]), foot_heading),
            "collar": on_torso(side * COLLAR[0], COLLAR[1]),
            "shoulder": shoulder,
            "elbow": shoulder + upper_arm,
            "wrist": shoulder + upper_arm + forearm,
        }
        joints |= {f"{name}_{part}": position for part, position in limbs.items()}
    return torch.stack([joints[name] for name in HUMANML3D.names], 1).float()


def _path(style: Style, time: Tensor) -> Tensor:
    return time[:, None] * time.new_tensor([style.velocity[0], 0, style.velocity[1]])


def _ease(progress: Tensor) -> Tensor:
    return (1 - torch.cos(math.pi * progress.clamp(0, 1))) / 2


def _foot(style: Style, time: Tensor, cycle: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """The ankle, and the way the foot points. It rests where the body will be in the middle of its stance."""
    swung = _ease((cycle % 1 - style.stance) / (1 - style.stance))
    moment = time + (style.stance / 2 - cycle % 1 + swung) / style.cadence
    heading = style.spin * moment
    ankle = _path(style, moment) + turned(time.new_tensor([side * style.width, ANKLE_HEIGHT, 0]), heading)
    ankle[:, 1] += style.lift * 4 * swung * (1 - swung)
    return ankle, heading


def _headroom(leg: Tensor) -> float:
    """How far a hip can be raised before its leg (frames, 3) is nearly straight in some frame."""
    return float((((1.98 * LEG_BONE) ** 2 - leg[:, 0] ** 2 - leg[:, 2] ** 2).sqrt() - leg[:, 1]).min())


def _knee(hip: Tensor, ankle: Tensor, heading: Tensor) -> Tensor:
    half = (ankle - hip) / 2
    ahead = F.normalize(torch.linalg.cross(half, turned(hip.new_tensor([1, 0, 0]), heading)))
    return hip + half + ahead * (LEG_BONE**2 - half.square().sum(1, keepdim=True)).sqrt()


def _arm(style: Style, time: Tensor, cycle: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """The upper arm and the forearm, seen from the body's heading."""

    def bone(forwards: Tensor, outwards: Tensor) -> Tensor:
        down = outwards.cos()
        return ARM_BONE * torch.stack([side * outwards.sin(), -down * forwards.cos(), down * forwards.sin()], 1)

    forwards = -style.swing * torch.cos(2 * math.pi * (cycle + style.together / 4))
    raised = _ease(time / 0.6 + style.phase) * (side == style.waving)
    wave = 2.9 + 0.45 * torch.sin(2 * math.pi * cycle)
    return bone(forwards, 0.12 + 1.5 * raised), bone(forwards + style.elbow * (1 - raised), 0.08 + wave * raised)
