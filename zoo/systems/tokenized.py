"""What the systems that train on a frozen tokeniser's tokens share."""

from typing import Self, TypeVar

from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError
from zoo.core.runtime.hashing import state_fingerprint
from zoo.datasets.base import Dataset, Split
from zoo.datasets.motions import MotionDataset
from zoo.systems.base import System
from zoo.systems.tensors import Tensors, published
from zoo.systems.tokenizer import ClipTokenizer, Tokenizer


class Tokenized(System):
    """A system with the stage "tokenizer".

    Attributes:
        max_tokens: The most that an example has.
        max_frames: The longest motion, if its examples are motions.
    """

    def hold(self, tokenizer: Tokenizer, max_frames: int | None) -> None:
        """Takes its stage, as it is built."""
        self.tokenizer, self.max_tokens = tokenizer, tokenizer.most_tokens(max_frames)
        if isinstance(tokenizer, ClipTokenizer):
            self.max_frames = max_frames or tokenizer.space.max_frames

    def check(self, data: Dataset | None) -> None:
        self.tokenizer.check(data)
        if isinstance(data, MotionDataset) and data.max_frames > self.max_frames:
            advice = 'Write "${data.max_frames}".'
            raise ArgumentError("max_frames", f"the data has clips of up to {data.max_frames}. {advice}")
        super().check(data)

    def prepare(self, split: Split | None) -> None:
        assert split is not None
        self.tokenizer.check_features(split)
        super().prepare(split)

    def shares_tokens(self, other: "Tokenized") -> bool:
        return state_fingerprint(self.tokenizer) == state_fingerprint(other.tokenizer)

    def inherit(self, source: Self) -> None:
        if not self.shares_tokens(source):
            advice = "Give the checkpoint itself as stages.tokenizer, to keep its tokeniser."
            raise ArgumentError("type", f"the checkpoint's tokens mean something else. {advice}")
        super().inherit(source)


Owner = TypeVar("Owner", bound=Tokenized)


class TokenTensors(Tensors[Owner]):
    @published
    def tokens(self) -> Tensor:
        """The clean tokens, packed end to end: (S,)."""
        return self.system.tokenizer.to_tokens(*self._read)

    @published
    def _read(self) -> tuple[Tensor, Layout]:
        return self.system.tokenizer.read_varied(self.batch, self.draws)

    @published
    def _layout(self) -> Layout:
        return self._read[1].grouped(self.system.tokenizer.stride)

    def _uniform(self, name: str, *shape: int) -> Tensor:
        """Numbers for each token, (S, *shape), which do not depend on the batch's other examples."""
        return self._layout.pack(self.draws.uniform(name, self.system.max_tokens, *shape))
