"""The two skeletons of the text-to-motion benchmarks. Y is up; a body that faces +Z has its left at +X."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from torch import Tensor

from zoo.core.errors import ZooError

SkeletonName = Literal["humanml3d", "kit_ml"]
Vector = tuple[int, int, int]

LEFT, RIGHT, UP, DOWN, AHEAD = (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1)


@dataclass(frozen=True)
class Skeleton:
    """A tree of joints, and the conventions of its features.

    Args:
        name: What a spec calls it.
        fps: The frame rate of the published data.
        unit: Metres per unit of length in the features.
        names: The joints. The root comes first, and parents before their children.
        chains: Paths of joints that cover every bone once.
        rest: The direction of the bone that ends at each joint, from which its rotation is measured.
        feet: The joints whose contact with the floor is a feature: two on the left, then two on the right.
        contact: A foot is in contact if its squared step, in feature units and at `fps`, is below this.
    """

    name: SkeletonName
    fps: float
    unit: float
    names: tuple[str, ...]
    chains: tuple[tuple[int, ...], ...]
    rest: tuple[Vector, ...]
    feet: tuple[int, int, int, int]
    contact: float

    @property
    def joints(self) -> int:
        return len(self.names)

    @property
    def parents(self) -> tuple[int, ...]:
        """Each joint's parent; −1 for the root."""
        above = {child: parent for chain in self.chains for parent, child in pairwise(chain)}
        return tuple(above.get(joint, -1) for joint in range(self.joints))

    @property
    def groups(self) -> Mapping[str, slice]:
        """Where each kind of feature lies in a row."""
        bones = self.joints - 1
        sizes = {"root": 4, "positions": 3 * bones, "rotations": 6 * bones, "velocities": 3 * self.joints}
        edges = pairwise(accumulate([0, *sizes.values(), len(self.feet)]))
        return {name: slice(*edge) for name, edge in zip([*sizes, "contacts"], edges, strict=True)}

    @property
    def width(self) -> int:
        """Features per frame."""
        return int(self.groups["contacts"].stop)

    def pair(self, part: str) -> tuple[int, int]:
        """The left and the right joint of a part such as "hip"."""
        return self.names.index(f"left_{part}"), self.names.index(f"right_{part}")

    def leg_length(self, joints: Tensor) -> float:
        """The usual length of thigh and shin together in joints (F, J, 3): the measure of a body's size."""
        legs = joints[:, [self.pair(part) for part in ("hip", "knee", "ankle")]]
        return float(legs.diff(dim=1).norm(dim=-1).sum(1).mean(1).nanmedian())

    def check(self, joints: Tensor) -> None:
        if joints.shape[1:] != (self.joints, 3) or not len(joints):
            wanted = f"(frames, {self.joints}, 3)"
            raise ZooError(f"A motion of the {self.name} skeleton has the shape {wanted}, not {tuple(joints.shape)}.")


def _sides(*parts: str) -> list[str]:
    return [f"{side}_{part}" for part in parts for side in ("left", "right")]


def _limbs(*parts: str) -> list[str]:
    return [f"{side}_{part}" for side in ("right", "left") for part in parts]


HUMANML3D = Skeleton(
    name="humanml3d",
    fps=20.0,
    unit=1.0,
    names=(
        *("pelvis", *_sides("hip"), "spine1", *_sides("knee"), "spine2", *_sides("ankle"), "spine3", *_sides("foot")),
        *("neck", *_sides("collar"), "head", *_sides("shoulder", "elbow", "wrist")),
    ),
    chains=((0, 2, 5, 8, 11), (0, 1, 4, 7, 10), (0, 3, 6, 9, 12, 15), (9, 14, 17, 19, 21), (9, 13, 16, 18, 20)),
    rest=(UP, LEFT, RIGHT, UP, DOWN, DOWN, UP, DOWN, DOWN, UP, AHEAD, AHEAD, UP, LEFT, RIGHT, AHEAD, *[DOWN] * 6),
    feet=(7, 10, 8, 11),
    contact=0.002,
)
KIT_ML = Skeleton(
    name="kit_ml",
    fps=12.5,
    unit=0.001,
    names=(
        *("pelvis", "spine1", "spine2", "neck", "head"),
        *_limbs("shoulder", "elbow", "wrist"),
        *_limbs("hip", "knee", "ankle", "midfoot", "foot"),
    ),
    chains=((0, 11, 12, 13, 14, 15), (0, 16, 17, 18, 19, 20), (0, 1, 2, 3, 4), (3, 5, 6, 7), (3, 8, 9, 10)),
    # As published, the shoulders and hips rest on the side opposite to the one where the data has them.
    rest=(
        *(UP, UP, UP, UP, UP, LEFT, DOWN, DOWN, RIGHT, DOWN, DOWN),
        *(LEFT, DOWN, DOWN, AHEAD, AHEAD, RIGHT, DOWN, DOWN, AHEAD, AHEAD),
    ),
    feet=(19, 20, 14, 15),
    contact=0.05,
)
SKELETONS: dict[SkeletonName, Skeleton] = {skeleton.name: skeleton for skeleton in (HUMANML3D, KIT_ML)}
