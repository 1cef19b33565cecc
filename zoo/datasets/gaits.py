"""Procedural walks, runs, turns, jumps and waves, whose factors can be measured again from the joints."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import derive_seed
from zoo.datasets.base import SplitName
from zoo.datasets.motion_sources import Clip, Source
from zoo.datasets.motions import Frames, MotionDataset, Rate
from zoo.motion.features import across, facing
from zoo.motion.puppet import Style, perform
from zoo.motion.rotations import turned, wrapped
from zoo.motion.skeletons import HUMANML3D

WAYS = {"forward": (0, 1), "backward": (0, -1), "left": (1, 0), "right": (-1, 0)}
PACES = {
    "walk": {"forward": 0.85, "backward": 0.7, "left": 0.35, "right": 0.35},
    "run": {"forward": 2.6, "backward": 2.3},
    "turn": {"left": 1.1, "right": 1.1},
    "jump": {"forward": 0.55, "backward": 0.45, "left": 0.45, "right": 0.45},
    "wave": {"left": 1.4, "right": 1.4},
}
"""Each action's directions, with the pace between slow and quick: metres, radians or waves per second."""
SPEEDS = {"slowly": 1 / 1.3, "quickly": 1.3}
STYLES = {
    "walk": Style(cadence=0.9, stance=0.6, lift=0.08, bounce=0.012, lean=0.04, swing=0.3, elbow=0.3),
    "run": Style(cadence=1.4, stance=0.33, lift=0.25, bounce=-0.03, lean=0.15, swing=0.6, elbow=1.5),
    "turn": Style(cadence=0.9, stance=0.6, lift=0.06, swing=0.08, width=0.12),
    "jump": Style(cadence=0.9, stance=0.55, lift=0.25, together=True, bounce=0.2, lean=0.15, swing=0.6, elbow=0.6),
    "wave": Style(width=0.12),
}


class Gait(NamedTuple):
    """What a caption asks for. `measure` gives "none" for what it cannot see.

    Args:
        action: A key of `PACES`.
        direction: One of that action's directions; for a wave, the hand.
        speed: A key of `SPEEDS`.
    """

    action: str
    direction: str
    speed: str


def describe(gait: Gait) -> list[str]:
    """Captions such as "a person walks forward slowly"."""
    sideways = "the {} hand" if gait.action == "wave" else "to the {}"
    doing = f"{gait.action}s {sideways.format(gait.direction) if WAYS[gait.direction][0] else gait.direction}"
    return [f"a person {doing} {gait.speed}", f"someone {gait.speed} {doing}"]


GAITS = tuple(Gait(action, way, speed) for action, ways in PACES.items() for way in ways for speed in SPEEDS)
CAPTIONS = {caption: gait for gait in GAITS for caption in describe(gait)}
"""The true factors of every caption."""


@register("dataset", "gaits", example={"count": 28})
class Gaits(MotionDataset):
    """Captioned motions of a 22-joint body, computed on demand: no files and no download.

    Args:
        max_frames: The longest clip. The shortest has half as many frames.
        count: Training clips, which take the 28 gaits in turn. The test split has a fifth as many.
        seed: Seeds the lengths and the manner of each clip.
    """

    def __init__(
        self,
        *,
        skeleton: Literal["humanml3d"] = "humanml3d",
        fps: Rate = 20.0,
        max_frames: Frames = 80,
        window: Frames | None = None,
        whole_every: PositiveInt | None = None,
        count: PositiveInt = 1120,
        seed: NonNegativeInt = 0,
    ) -> None:
        super().__init__(skeleton, fps, max_frames // 2, max_frames, window, whole_every)
        self.count, self.seed = count, seed

    def joints(self, split: SplitName, index: int) -> Tensor:
        """The joints of a clip, whose gait is `GAITS[index % len(GAITS)]`."""
        random = np.random.default_rng(derive_seed(self.seed, "gaits", split, index))
        frames = int(random.integers(self.min_frames, self.max_frames + 1))
        return perform(_style(GAITS[index % len(GAITS)], random), frames + 1, self.fps)

    def read(self, split: SplitName) -> Source:
        count = self.count if split == "train" else math.ceil(self.count / 5)

        def clips() -> Iterator[Clip]:
            with progress("making gaits", count) as advance:
                for index in range(count):
                    captions = dict.fromkeys(describe(GAITS[index % len(GAITS)]), ())
                    features = self.features(self.joints(split, index))
                    yield Clip(str(index), features, captions, [self.seed, split, index])
                    advance()

        # One clip of each gait stands for the code that makes them.
        digest = hashlib.sha256(torch.cat([self.joints(split, index) for index in range(len(GAITS))]).numpy().data)
        return Source([count, digest.hexdigest(), list(CAPTIONS)], clips)


def measure(joints: Tensor, fps: float = 20.0) -> Gait:
    """Reads the gait from joints (frames, 22, 3) of two seconds or more, such as a model's sample."""
    joints = F.avg_pool1d(joints.detach().float().cpu().flatten(1).T, 3, 1).T.unflatten(1, (-1, 3))  # calms jitter
    heading = facing(joints, HUMANML3D)
    local = turned(joints - joints[:, :1], -heading[:, None])
    left, _, ahead = (turned(joints[:, 0].diff(dim=0), -heading[1:]).mean(0) * fps).tolist()
    way, travel = max(WAYS, key=lambda name: WAYS[name][0] * left + WAYS[name][1] * ahead), math.hypot(left, ahead)
    spin = float(wrapped(heading.diff()).mean()) * fps
    hands = local[:, HUMANML3D.pair("wrist")] - local[:, HUMANML3D.pair("shoulder")]
    raised, hand = (hands[..., 1] > 0).float().mean(0).max(0)
    sway = hands[hands[:, hand, 1] > 0, hand, 0]
    lower_ankle = joints[:, HUMANML3D.pair("ankle"), 1].amin(1)
    stepping = across(local, HUMANML3D, "ankle").std(0).norm() > 0.025

    if raised > 0.5 and sway.std() > 0.03:
        action, way, pace = "wave", ("left", "right")[hand], _frequency(sway) * fps
    elif joints[:, 0, 1].std() > 0.07 and lower_ankle.std() > 0.04:
        action, pace = "jump", travel
    elif stepping and abs(spin) > max(0.4, travel):
        action, way, pace = "turn", "left" if spin > 0 else "right", abs(spin)
    elif stepping and travel > 0.12:
        action, pace = "run" if travel > 1.4 else "walk", travel
    else:
        return Gait("none", "none", "none")
    if way not in PACES[action]:
        return Gait(action, way, "none")
    return Gait(action, way if pace > 0.12 else "none", "quickly" if pace > PACES[action][way] else "slowly")


def _frequency(values: Tensor, resolution: int = 1024) -> float:
    """The strongest, in cycles per frame."""
    return int(torch.fft.rfft(values - values.mean(), resolution).abs().argmax()) / resolution


def _style(gait: Gait, random: np.random.Generator) -> Style:
    def about(value: float, spread: float = 0.2) -> float:
        return value * random.uniform(1 - spread, 1 + spread)

    style, speed, (left, ahead) = STYLES[gait.action], SPEEDS[gait.speed], WAYS[gait.direction]
    pace = about(PACES[gait.action][gait.direction] * speed, 0.07)
    style = replace(
        style,
        cadence=about(style.cadence * speed**0.5, 0.05),
        phase=random.random(),
        lift=about(style.lift),
        width=about(style.width),
        lean=about(style.lean) * ahead + random.uniform(0, 0.05),
        swing=about(style.swing * speed),
        elbow=about(style.elbow),
    )
    if gait.action == "wave":
        return replace(style, waving=left, cadence=pace)
    if gait.action == "turn":
        return replace(style, spin=left * pace)
    if left and not style.together:  # the feet stay apart, so that they never cross
        style = replace(style, width=0.06 + pace / style.cadence / 4, swing=style.swing / 3)
    return replace(style, velocity=(left * pace, ahead * pace))
