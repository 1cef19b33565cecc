"""A user's own motions."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from zoo.core.catalogue import register
from zoo.core.errors import ZooError, listed
from zoo.core.markers import Fraction
from zoo.core.runtime.progress import note, progress
from zoo.datasets import former
from zoo.datasets.base import EmptySplitError, SplitName
from zoo.datasets.holdout import held_out, side
from zoo.datasets.motion_captions import by_span
from zoo.datasets.motion_keys import original_name, take_key
from zoo.datasets.motion_listing import Listing
from zoo.datasets.motions import Clip, Frames, LeftOut, MotionDataset, Motions, Rate, Source
from zoo.datasets.sources import stamp
from zoo.motion.features import to_features
from zoo.motion.importing import Up, read_motion, read_recording, up_axis
from zoo.motion.joint_maps import JointMap
from zoo.motion.skeletons import SKELETONS, SkeletonName

SLACK_SECONDS = 1.0
"""How far a caption may run past the end of its take."""
TAKES_FOR_UP = 12


@register("dataset", "motion_folder")
class MotionFolder(MotionDataset):
    """BVH files or joint arrays with captions, below a folder or in an archive.

    Captions are the lines of a `.txt` of the same name, beside the motion or in `texts/`, or the rows of a
    `captions.csv` with the columns "file", "start", "end" and "text". Lists such as `train.txt` and `test.txt`, or
    folders of such names, give the splits.

    Args:
        root: The folder, or a tar or zip archive.
        source_fps: The frame rate of the files; null takes a BVH file's own, and the skeleton's for arrays.
        joint_map: For BVH: "cmu", "mixamo", or the file's name for some or all joints; null takes the map that fits.
        unit: Metres per unit of length in the files; null judges by the length of the legs.
        up: The vertical axis of the files; null judges by the way the bodies stand.
        holdout: The fraction of takes kept out of training as the test split, if the folder has none of its own.
    """

    test_is_fixed = False

    def __init__(
        self,
        *,
        root: Path | None = None,
        skeleton: SkeletonName = "humanml3d",
        fps: Rate = 20.0,
        min_frames: Frames = 16,
        max_frames: Frames = 196,
        window: Frames | None = None,
        whole_every: PositiveInt | None = None,
        source_fps: Rate | None = None,
        joint_map: JointMap | None = None,
        unit: PositiveFloat | None = None,
        up: Up | None = None,
        holdout: Fraction = 0.1,
    ) -> None:
        super().__init__(skeleton, fps, min_frames, max_frames, window, whole_every)
        self.root, self.holdout = root, holdout
        self.source_fps, self.joint_map, self.unit, self.up = source_fps, joint_map, unit, up

    def read(self, split: SplitName) -> Source:
        train, test = self._division
        return self._source(test if split == "test" and test else train)

    def whole(self, name: SplitName) -> Motions:
        _, test = self._division
        return self.split(name) if test else self._undivided

    def _open_split(self, name: SplitName) -> Motions:
        train, test = self._division
        if test:
            return self.open(self.read(name), name)
        if self.is_former:
            held = former.held_by_name([take for take in train if take in self._listing.captions], self.holdout)
            if name == "test" and not held:
                raise EmptySplitError("the data has no test split, and the run held no takes out.")
            return self.open(self._source([take for take in train if (take in held) == (name == "test")]), name)
        clips = self._undivided
        is_held = held_out(clips.keys, self.holdout)
        return clips if name == "train" and not is_held.any() else side(clips, is_held, name)

    @cached_property
    def _undivided(self) -> Motions:
        return self.open(self.read("train"), "train")

    @property
    def _division(self) -> tuple[list[str], list[str]]:
        return self._listing.former_division if self.is_former else self._listing.division

    @cached_property
    def _listing(self) -> Listing:
        if self.root is None:
            raise ZooError('the data set needs a "root". Give a folder of motions with --data PATH.')
        return Listing(Path(self.root))

    @cached_property
    def _up(self) -> Up:
        """One axis for the whole folder, since a single take may show someone lying down."""
        if self.up:
            return self.up
        files, skeleton, motions = list(self._listing.takes.values()), SKELETONS[self.skeleton], []
        for file in files[:: len(files) // TAKES_FOR_UP + 1]:
            with suppress(ZooError):  # it is reported with the others
                motions.append(read_recording(file, skeleton, self.joint_map, self.unit).joints)
        if (up := up_axis(motions, skeleton)) != "y":
            note(f'The bodies in {self.root} stand along Z, so that is taken to be up. If it is not, set "up".')
        return up

    def _source(self, takes: Sequence[str]) -> Source:
        def clips() -> Iterator[Clip | LeftOut]:
            captions, errors = self._listing.captions, []
            with progress("reading motions", len(takes)) as advance:
                for name in takes:
                    try:
                        yield from self._clips(name) if name in captions else [LeftOut(name, "without a caption")]
                    except ZooError as error:
                        errors.append(error)
                    advance()
            if errors:
                raise ZooError(f"{len(errors)} of the motions cannot be used:{listed(errors, 5)}")

        settings = [self.source_fps, self.joint_map, self.unit, self.up]
        return Source([takes, stamp(self._listing.files), settings], clips)

    def _clips(self, name: str) -> Iterator[Clip | LeftOut]:
        path, skeleton = self._listing.takes[name], SKELETONS[self.skeleton]
        if path.suffix.lower() == ".npy" and not self.source_fps and self.fps != skeleton.fps:
            raise ZooError(f'{path} does not state its frame rate. Set "source_fps" in the data.')
        joints = read_motion(
            path, skeleton, self.fps, source_fps=self.source_fps, joint_map=self.joint_map, unit=self.unit, up=self._up
        )
        seconds = len(joints) / self.fps
        origin = [hashlib.sha256(path.read_bytes()).hexdigest(), self.source_fps, self.joint_map, self.unit, self._up]
        key = self._key(name)
        for span, captions in by_span(self._listing.captions[name]).items():
            if span.start >= seconds or seconds + SLACK_SECONDS < span.end < float("inf"):
                raise ZooError(
                    f'{path} lasts {seconds:.2f} s, but "{next(iter(captions))}" runs from {span.start:g} to '
                    f"{span.end:g}. Give times in seconds, not frames."
                )
            part = joints[span.frames(self.fps)]
            features = to_features(part, skeleton) if len(part) > 1 else part[:0]
            yield Clip(span.name(name), features, captions, [*origin, span], key)

    def _key(self, name: str) -> int:
        """The same for every clip of a take and of its mirror, so that no part of a test clip is trained on."""
        takes = self._listing.takes
        path = takes.get(original_name(name), takes[name])
        return take_key(read_recording(path, SKELETONS[self.skeleton], self.joint_map, self.unit).joints)
