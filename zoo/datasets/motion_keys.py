"""Knows a take again in its copies and its mirror image."""

import re

import numpy as np
from torch import Tensor

from zoo.datasets.holdout import content_key

POSES = 8
STEPS = 200
"""Lengths count in this many parts of the body's size, which is far coarser than a file's rounding."""
MIRROR = re.compile(r"(?:^|(?<=/))M(?=\d)|(?i:[ _-]?(?:mirror(?:ed)?|flipped)[ _-]?|[_-]m$)")


def take_key(joints: Tensor) -> int:
    """Of joints (F, J, 3) as recorded. It hashes only distances, which no turn, shift, unit or mirror changes."""
    poses = joints.double().numpy()[np.linspace(0, len(joints) - 1, POSES).astype(int)]
    reach = np.linalg.norm(poses - poses[:, :1], axis=-1).mean(1)
    travel = np.linalg.norm(poses - poses[:1], axis=-1).mean(1)
    with np.errstate(all="ignore"):  # a take with NaN is left out later
        lengths = np.nan_to_num(np.concatenate([reach, travel]) / reach[0] * STEPS).round()
    return content_key(np.append(lengths, len(joints)).astype("<f8").tobytes())


def original_name(take: str) -> str:
    """Makes "M000123" "000123", and "walk_mirror" "walk". Such mirrors are fitted to a skeleton, and so inexact."""
    return MIRROR.sub("", take)
