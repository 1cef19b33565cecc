"""HumanML3D and KIT-ML, in the layout that Guo et al. (CVPR 2022) published for both."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError, listed
from zoo.core.runtime.progress import note, progress
from zoo.core.runtime.reading import read_lines
from zoo.datasets.base import SplitName
from zoo.datasets.motion_captions import by_span, read_captions
from zoo.datasets.motion_sources import Clip, LeftOut, Source
from zoo.datasets.motions import Frames, MotionDataset, Rate
from zoo.datasets.sources import as_folder, stamp
from zoo.motion.importing import read_array, wrong_shape
from zoo.motion.skeletons import SKELETONS, SkeletonName

FEATURES = "new_joint_vecs"
LONGEST = 199
HOW_TO_GET = "It is not downloaded for you: get it as github.com/EricGuo5513/HumanML3D describes."


class _Published(MotionDataset):
    """Reads the features, texts and lists of one of the two benchmarks."""

    def __init__(
        self,
        root: Path | None,
        skeleton: SkeletonName,
        fps: float,
        min_frames: int,
        max_frames: int,
        window: int | None,
        whole_every: int | None,
    ) -> None:
        if fps != SKELETONS[skeleton].fps:
            raise ArgumentError("fps", f"this data set has {SKELETONS[skeleton].fps:g} frames per second.")
        super().__init__(skeleton, fps, min_frames, max_frames, window, whole_every)
        self.root = root

    def read(self, split: SplitName) -> Source:
        folder = self._folder()
        names = list(dict.fromkeys(read_lines(folder / f"{split}.txt")))
        pairs = {name: (folder / FEATURES / f"{name}.npy", folder / "texts" / f"{name}.txt") for name in names}
        present = {name: pair for name, pair in pairs.items() if all(file.is_file() for file in pair)}

        def clips() -> Iterator[Clip | LeftOut]:
            with progress("reading motions", len(names)) as advance:
                for name in names:
                    yield from self._clips(name, *present[name]) if name in present else [LeftOut(name, "missing")]
                    advance()

        return Source([names, stamp([file for pair in present.values() for file in pair])], clips)

    def _folder(self) -> Path:
        if self.root is None:
            raise ZooError(f'the data set needs a "root". Give its folder with --data PATH. {HOW_TO_GET}')
        top = as_folder(Path(self.root))
        found = [path for depth in range(3) for path in top.glob("[!_.]*/" * depth + FEATURES)]
        if len(found) > 1:
            raise ZooError(f"{self.root} holds several data sets. Give one:{listed([path.parent for path in found])}")
        if not found:
            advice = f"For motions of your own, use --data motion_folder:{self.root}."
            raise ZooError(f"{self.root} has no {FEATURES}/ folder, as {self.skeleton} has. {advice}")
        return found[0].parent

    def _clips(self, name: str, array: Path, text: Path) -> Iterator[Clip | LeftOut]:
        features, skeleton = read_array(array).float(), SKELETONS[self.skeleton]
        if features.shape[1:] != (skeleton.width,):
            raise wrong_shape(array, features, skeleton, f"features (frames, {skeleton.width})")
        try:
            spans = by_span(read_captions(text))
        except ZooError as error:  # the published loader skips such clips too, but in silence
            note(str(error))
            spans = {}
        if not self.min_frames <= len(features) <= LONGEST:
            yield LeftOut(name, f"outside {self.min_frames} to {LONGEST} frames")
        elif not spans:
            yield LeftOut(name, "without a caption")
        else:
            yield from (Clip(span.name(name), features[span.frames(self.fps)], spans[span]) for span in spans)


@register("dataset", "humanml3d")
class HumanML3D(_Published):
    """14,616 motions and their mirror images, with 44,970 captions. Clips of 40 to 199 frames are used.

    Args:
        root: The folder that holds `new_joint_vecs/`, `texts/` and the lists, or an archive of it.
    """

    def __init__(
        self,
        *,
        root: Path | None = None,
        skeleton: Literal["humanml3d"] = "humanml3d",
        fps: Rate = 20.0,
        max_frames: Frames = 196,
        window: Frames | None = None,
        whole_every: PositiveInt | None = None,
    ) -> None:
        super().__init__(root, skeleton, fps, 40, max_frames, window, whole_every)


@register("dataset", "kit_ml")
class KitML(_Published):
    """3,911 motions with 6,278 captions, as prepared for HumanML3D. Clips of 24 to 199 frames are used.

    Args:
        root: The folder that holds `new_joint_vecs/`, `texts/` and the lists, or an archive of it.
    """

    def __init__(
        self,
        *,
        root: Path | None = None,
        skeleton: Literal["kit_ml"] = "kit_ml",
        fps: Rate = 12.5,
        max_frames: Frames = 196,
        window: Frames | None = None,
        whole_every: PositiveInt | None = None,
    ) -> None:
        super().__init__(root, skeleton, fps, 24, max_frames, window, whole_every)
