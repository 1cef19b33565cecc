"""What the families' generators of motions share: sampling, infilling and previews."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.conditioners.base import Conditioner, Label
from zoo.conditioners.guidance import Guidance
from zoo.core.errors import ZooError
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch, Dataset, Split
from zoo.datasets.motions import MotionDataset, Motions
from zoo.losses.base import Term
from zoo.motion.clips import Clips
from zoo.motion.features import to_joints
from zoo.spaces.base import MotionSpace, Space
from zoo.systems.base import Phase
from zoo.systems.family import SamplerLike, Stepwise
from zoo.systems.infilling import Keep, bridged, kept_frames, stitched
from zoo.systems.motions import Motion, MotionSystem, shown


class Given(NamedTuple):
    """A motion to fill in: its joints (frames, J, 3), and which frames to keep."""

    joints: Tensor
    kept: Tensor


class Order(NamedTuple):
    """How one chunk of motions is to be drawn."""

    lengths: Sequence[int]
    numbers: range
    seed: int
    sampler: Any
    guidance: Guidance


class MotionGenerator(Stepwise, MotionSystem):
    """A conditional generator of motions. A subclass defines `draw_chunk`.

    Attributes:
        max_frames: The longest motion that it trains on and makes.
        stride: It can keep frames only in runs of this many.
    """

    usual_metrics: tuple[str, ...] = ("smoothness",)
    usual_count = 4
    stride = 1

    def __init__(
        self, *, space: Space, conditioner: Conditioner, losses: Mapping[str, Term], phases: Sequence[Phase]
    ) -> None:
        assert isinstance(space, MotionSpace)
        super().__init__(space=space, conditioner=conditioner, losses=losses, phases=phases)
        self.skeleton, self.fps, self.max_frames = space.skeleton, space.fps, space.max_frames
        self.usual_frames = nn.Buffer(torch.tensor(space.max_frames))

    def draw_chunk(self, request: Batch | None, order: Order, given: Sequence[Given]) -> list[Tensor]:
        """The features of a few motions, not normalised and at least as long as ordered. `given` may be empty."""
        raise NotImplementedError

    def sample(
        self,
        n: int | None = None,
        *,
        text: Label = None,
        label: Label = None,
        frames: int | Sequence[int] | None = None,
        seed: int = 0,
        first: int = 0,
        sampler: SamplerLike = None,
        guidance: float | None = None,
    ) -> list[Tensor]:
        """Makes motions, as float32 joint positions (frames, J, 3) in metres, at `fps` frames a second.

        Args:
            n: How many, which take the sentences and the lengths in turn. By default, one for each, or 4.
            text: The sentences. Without any, the motions are unconditional.
            label: The classes, for a model that takes those.
            frames: One length or several. By default, the median of the training clips.
            seed: Sample i of a seed has the same noise whatever its sentence, and for any `n`.
            first: The number of the first sample.
            sampler: A sampler or its entry, such as `{"type": "token_ancestral", "steps": 20}`.
            guidance: 1 is plain conditioning. By default, the spec's.
        """
        lengths = np.atleast_1d(int(self.usual_frames) if frames is None else frames).tolist() or [0]
        numbers = self.numbers(n, first, text, lengths if len(lengths) > 1 else None)
        request, lengths = self.request(numbers, label=label, text=text), [lengths[i % len(lengths)] for i in numbers]
        return [to_joints(each, self.skeleton) for each in self.draw(request, lengths, seed, first, sampler, guidance)]

    def infill(
        self,
        motions: Motion | Sequence[Motion],
        keep: Keep,
        *,
        text: Label = None,
        label: Label = None,
        seed: int = 0,
        sampler: SamplerLike = None,
        guidance: float | None = None,
    ) -> list[Tensor]:
        """Keeps some frames of each motion exactly, where they stand, and generates the rest.

        The other arguments are as for `sample`.

        Args:
            motions: Joint positions (frames, J, 3), or several. Frames that are not kept may hold anything, NaN too.
            keep: The frames to keep: slices, ranges or numbers, as in `[range(20), slice(-20, None)]`, or a mask.
            text: Sentences, which the motions take in turn. A lone motion is filled once for each.
        """
        motions = self.accept(motions)
        if len(motions) == 1 and text is not None:
            motions = motions * len(self.numbers(None, 0, text))
        masks = [kept_frames(keep, len(joints), self.stride) for joints in motions]
        given = [Given(bridged(joints, kept), kept) for joints, kept in zip(motions, masks, strict=True)]
        request = self.request(range(len(given)), label=label, text=text)
        made = self.draw(request, [len(joints) for joints in motions], seed, 0, sampler, guidance, given)
        return [
            stitched(to_joints(features, self.skeleton).cpu(), joints, kept).to(self.device)
            for features, (joints, kept) in zip(made, given, strict=True)
        ]

    def draw(
        self,
        request: Batch | None,
        lengths: Sequence[int],
        seed: int,
        first: int = 0,
        sampler: SamplerLike = None,
        guidance: float | None = None,
        given: Sequence[Given] = (),
    ) -> list[Tensor]:
        """The features (frames, W), not normalised, of a motion of each length."""
        for length in lengths:
            if not isinstance(length, Integral) or not 1 <= length <= self.max_frames:
                raise ZooError(f"The model makes motions of 1 to {self.max_frames} frames, not {length!r}.")
        request = request if self.is_conditional else None
        chosen, guide, features = self.chosen_sampler(sampler), self.chosen_guidance(guidance, request), []
        with self.inference():
            for asked, numbers, rows in self.pieces(request, range(first, first + len(lengths))):
                asked = self.completed(asked, torch.special.ndtr(SampleNoise(seed, numbers, ())()))
                features += self.draw_chunk(asked, Order(lengths[rows], numbers, seed, chosen, guide), given[rows])
        return [each[:length] for each, length in zip(features, lengths, strict=True)]

    def check(self, data: Dataset | None) -> None:
        super().check(data)
        if isinstance(data, MotionDataset) and data.max_frames > self.max_frames:
            longest = f"it makes {self.max_frames} frames at most, and the data has clips of up to {data.max_frames}."
            raise ZooError(f'{longest} Write "${{data.max_frames}}" for its max_frames.')

    def prepare(self, split: Split | None) -> None:
        assert isinstance(split, Motions)
        super().prepare(split)
        self.usual_frames.fill_(int(np.median(split.lengths)))

    def preview(self, batch: Batch) -> Mapping[str, Clips]:
        batch = shown(batch)
        joints = [to_joints(each, self.skeleton) for each in self.draw(batch, batch["frames"], seed=0)]
        return {"samples": self.clips(joints, batch["caption"] if self.conditioner.takes == "text" else ())}
