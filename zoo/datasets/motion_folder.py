"""A user's own motions."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import PositiveFloat, PositiveInt

from zoo.core.catalogue import register
from zoo.core.errors import ZooError, listed
from zoo.core.markers import Derived, Fraction
from zoo.core.runtime.progress import note, progress
from zoo.datasets import former
from zoo.datasets.base import EmptySplitError, SplitName
from zoo.datasets.holdout import held_out, side
from zoo.datasets.motion_captions import by_span
from zoo.datasets.motion_keys import original_name, take_key
from zoo.datasets.motion_listing import Listing
from zoo.datasets.motion_sources import Clip, LeftOut, Source
from zoo.datasets.motions import Frames, MotionDataset, Motions, Rate
from zoo.datasets.sources import stamp
from zoo.datasets.time_columns import Span
from zoo.motion.importing import Recording, Up, bvh_beside, check_rate, read_recording, up_axis, with_y_up
from zoo.motion.joint_maps import JointMap
from zoo.motion.resampling import interpolated, resample
from zoo.motion.skeletons import HUMANML3D, SKELETONS, SkeletonName

SLACK_SECONDS = 1.0
"""How far a caption may run past the end of its take."""
TAKES_FOR_UP = 12


def _own_rate(entry: Mapping[str, Any]) -> float:
    """A misspelt skeleton is reported in its own place."""
    return next((each for each in SKELETONS.values() if each.name == entry["skeleton"]), HUMANML3D).fps


@register("dataset", "motion_folder")
class MotionFolder(MotionDataset):
    """BVH files or joint arrays, with or without captions, below a folder or in an archive.

    Captions are the lines of a `.txt` of the same name, beside the motion or in `texts/`, or the rows of a
    `captions.csv` with the columns "file", "start", "end" and "text". Lists such as `train.txt` and `test.txt`, or
    folders of such names, give the splits.

    Args:
        root: The folder, or a tar or zip archive.
        fps: Frames per second of the delivered clips; null takes the skeleton's, 20 or 12.5.
        source_fps: The frame rate of arrays that have no BVH file beside them; null takes the skeleton's.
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
        fps: Annotated[Rate | None, Derived(_own_rate)] = None,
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
        super().__init__(skeleton, fps or SKELETONS[skeleton].fps, min_frames, max_frames, window, whole_every)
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
        return Listing(Path(self.root), self.is_former)

    @cached_property
    def _up(self) -> Up:
        """One axis for the whole folder, since a single take may show someone lying down."""
        if self.up:
            return self.up
        files, motions = list(self._listing.takes.values()), []
        for file in files[:: len(files) // TAKES_FOR_UP + 1]:
            with suppress(ZooError):  # it is reported with the others
                motions.append(self._recording(file).joints)
        if (up := up_axis(motions, SKELETONS[self.skeleton])) != "y":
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
        path = self._listing.takes[name]
        recording = self._recording(path)
        rate = self._rate(path, recording.fps)
        at_rate = interpolated if self.is_former else resample
        joints = at_rate(with_y_up(recording.joints, self._up), rate, self.fps).float()
        seconds = len(joints) / self.fps
        origin = [hashlib.sha256(path.read_bytes()).hexdigest(), self.source_fps, self.joint_map, self.unit, self._up]
        if not self.is_former and (rate > self.fps or self.source_fps not in (None, rate)):
            origin.append(rate)  # only these takes differ from their former reading, so the rest keep their fingerprint
        # A take and its mirror share a key, so that no part of a test clip is trained on.
        original = self._listing.takes.get(original_name(name), path)
        key = take_key((recording if original == path else self._recording(original)).joints)
        for span, captions in (by_span(self._listing.captions[name]) or {Span(): {}}).items():
            if span.start >= seconds or seconds + SLACK_SECONDS < span.end < float("inf"):
                raise ZooError(
                    f'{path} lasts {seconds:.2f} s, but "{next(iter(captions))}" runs from {span.start:g} to '
                    f"{span.end:g}. Give times in seconds, not frames."
                )
            part = joints[span.frames(self.fps)]
            features = self.features(part) if len(part) > 1 else part[:0]
            yield Clip(span.name(name), features, captions, [*origin, span], key)

    def _recording(self, path: Path) -> Recording:
        return read_recording(path, SKELETONS[self.skeleton], self.joint_map, self.unit)

    def _rate(self, path: Path, stated: float | None) -> float:
        if self.is_former and self.source_fps:
            return self.source_fps
        if stated:
            if not self._listing.has_lone_arrays:
                check_rate(path, stated, self.source_fps)
            return stated
        if beside := bvh_beside(path):
            raise ZooError(f"{path} and {beside} have the same name, but not the same frames. Remove or rename one.")
        if not self.source_fps and self.fps != SKELETONS[self.skeleton].fps:
            raise ZooError(f'{path} does not state its frame rate. Set "source_fps" in the data.')
        return self.source_fps or self.fps
