"""A user's own motions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt

from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.reading import read_lines, reading
from zoo.datasets.base import SplitName
from zoo.datasets.motion_captions import by_span, read_captions
from zoo.datasets.motions import Clip, Frames, MotionDataset, Rate, Source
from zoo.datasets.sources import as_folder, list_files, stamp
from zoo.motion.features import to_features
from zoo.motion.skeletons import SKELETONS, SkeletonName


@register("dataset", "motion_folder")
class MotionFolder(MotionDataset):
    """Joint arrays with captions, below a folder or in an archive.

    Args:
        root: The folder, or a tar or zip archive.
    """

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
    ) -> None:
        super().__init__(
            skeleton=skeleton,
            fps=fps,
            min_frames=min_frames,
            max_frames=max_frames,
            window=window,
            whole_every=whole_every,
        )
        self.root = root

    def read(self, split: SplitName) -> Source:
        if self.root is None:
            raise ZooError('the data set needs a "root". Give a folder of motions with --data PATH.')
        files = list_files(as_folder(Path(self.root)))
        listing = next(file for file in files if file.name == f"{split}.txt")

        def clips() -> Iterator[Clip]:
            for name in read_lines(listing):
                with reading(path := listing.parent / "new_joints" / f"{name}.npy"):
                    joints = torch.from_numpy(np.load(path))
                for span, captions in by_span(read_captions(listing.parent / "texts" / f"{name}.txt")).items():
                    features = to_features(joints[span.frames(self.fps)], SKELETONS[self.skeleton])
                    yield Clip(span.name(name), features, captions)

        return Source([split, stamp(files)], clips)
