"""What the systems that train on a frozen tokeniser's tokens share."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeVar

import torch
from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError
from zoo.core.runtime.devices import sent
from zoo.core.runtime.hashing import state_fingerprint
from zoo.datasets.base import Dataset
from zoo.datasets.motions import MotionDataset
from zoo.losses.base import Term
from zoo.systems.base import Phase
from zoo.systems.motion_tokenizer import MotionTokenizer
from zoo.systems.motions import MotionSystem
from zoo.systems.tensors import Tensors, published


class Tokenized(MotionSystem):
    """A system with the stage "tokenizer"."""

    def __init__(
        self, tokenizer: MotionTokenizer, max_frames: int, losses: Mapping[str, Term], phases: Sequence[Phase]
    ) -> None:
        super().__init__(skeleton=tokenizer.skeleton, fps=tokenizer.fps, losses=losses, phases=phases)
        self.tokenizer, self.max_frames, self.max_tokens = tokenizer, max_frames, -(-max_frames // tokenizer.stride)

    def check(self, data: Dataset | None) -> None:
        super().check(data)
        if isinstance(data, MotionDataset) and data.max_frames > self.max_frames:
            raise ArgumentError(
                "max_frames", f'the data has clips of up to {data.max_frames}. Write "${{data.max_frames}}".'
            )

    def shares_tokens(self, other: "Tokenized") -> bool:
        return state_fingerprint(self.tokenizer) == state_fingerprint(other.tokenizer)

    def inherit(self, source: Self) -> None:
        if not self.shares_tokens(source):
            advice = "Give the checkpoint itself as stages.tokenizer, to keep its tokeniser."
            raise ArgumentError("type", f"the checkpoint's tokens mean other motions. {advice}")
        super().inherit(source)


Owner = TypeVar("Owner", bound=Tokenized)


class TokenTensors(Tensors[Owner]):
    @published
    def tokens(self) -> Tensor:
        """The clean tokens, packed end to end: (S,)."""
        return self.system.tokenizer.encode(self._features, self._frames)

    @published
    def _frames(self) -> Layout:
        stride = self.system.tokenizer.stride
        # Whole tokens, with room to start on any frame of the first, so that a clip has several spellings.
        lengths = [min(frames, max((frames + 1) // stride - 1, 1) * stride) for frames in self.batch["frames"]]
        return Layout(lengths, self.batch["features"].device)

    @published
    def _layout(self) -> Layout:
        return self._frames.grouped(self.system.tokenizer.stride)

    @published
    def _features(self) -> Tensor:
        features, frames = self.batch["features"], self._frames
        spare = torch.tensor(self.batch["frames"], device="cpu") - torch.tensor(frames.lengths, device="cpu")
        start = self.draws.integers("start", 1 << 30) % (sent(spare, features.device) + 1)
        rows = frames.owner * features.shape[1] + start[frames.owner] + frames.position
        return frames.pad(features.flatten(0, 1).index_select(0, rows))

    def _uniform(self, name: str, *shape: int) -> Tensor:
        """Numbers for each token, (S, *shape), which do not depend on the batch's other clips."""
        return self._layout.pack(self.draws.uniform(name, self.system.max_tokens, *shape))
