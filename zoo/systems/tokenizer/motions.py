"""The tokeniser of motions. Shapes: F frames, W features, J joints."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.architectures.motion import Autoencoder
from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.runtime.devices import sent
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import Batch, Split
from zoo.datasets.motions import Motions
from zoo.motion.clips import Clips
from zoo.motion.features import to_joints
from zoo.spaces.base import MotionSpace
from zoo.systems.motions import Motion, MotionSystem, in_chunks, shown
from zoo.systems.tensors import published
from zoo.systems.tokenizer.family import Tokenizer
from zoo.systems.tokenizer.tensors import TokenizerTensors


class ClipTensors(TokenizerTensors):
    @published
    def joints(self) -> Tensor:
        """The joints that X describes, in metres: (N, F, J, 3)."""
        return to_joints(self.batch["features"], self.system.skeleton)

    @published
    def decoded_joints(self) -> Tensor:
        """The joints that X̃ describes."""
        return torch.as_tensor(self.system.joints_of(self.decoded_features))


class ClipTokenizer(Tokenizer, MotionSystem):
    """A tokeniser of motions.

    Attributes:
        heeds_rate: Whether its features are adjusted to a rate other than the skeleton's. In version 0.1 none were.
    """

    models = MotionSpace
    tensors = ClipTensors
    usual_metrics = ("code_usage", "joint_error")
    space: MotionSpace
    autoencoder: Autoencoder

    def take_form(self) -> None:
        if not isinstance(self.autoencoder, Autoencoder):
            raise ArgumentError("autoencoder.type", "this network reads images, and the space holds motions.")
        self.skeleton, self.fps, self.stride = self.space.skeleton, self.space.fps, self.autoencoder.stride
        if self.autoencoder.skeleton != self.skeleton.name:
            raise ArgumentError("autoencoder.skeleton", f"the space has {self.skeleton.name}. Match it.")
        self.heeds_rate = self.fps != self.skeleton.fps
        self.register_state_dict_post_hook(_store_rate)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_recall_rate)  # type: ignore[no-untyped-call]

    @property
    def feature_fps(self) -> float | None:
        return self.fps if self.heeds_rate else None

    def tokenize(self, motions: Motion | Sequence[Motion]) -> list[Tensor]:
        """The tokens of each motion (frames, J, 3): one for every `stride` frames, rounding up."""
        features, tokens = [self.features_of(joints) for joints in self.accept(motions)], []
        with self.inference():
            for chunk in in_chunks(len(features)):
                clips = features[chunk.start : chunk.stop]
                frames = Layout([len(clip) for clip in clips], self.device)
                packed = self.to_tokens(pad_sequence(clips, batch_first=True).to(self.device), frames)
                tokens += frames.grouped(self.stride).split(packed)
        return tokens

    def detokenize(self, tokens: Tensor | Sequence[Tensor]) -> list[Tensor]:
        """The motion (frames, J, 3) of each token sequence. It starts over the origin, facing +Z."""
        lone = isinstance(tokens, Tensor) and tokens.ndim == 1
        sequences = [torch.as_tensor(each, device=self.device) for each in ([tokens] if lone else tokens)]
        for each in sequences:
            valid = each.ndim == 1 and len(each) and not each.is_floating_point()
            if not (valid and each.min() >= 0 and each.max() < self.codebook.codes):
                raise ZooError(f"Expected sequences of whole numbers from 0 to {self.codebook.codes - 1}.")
        return [to_joints(features, self.skeleton) for features in self.decode_all(sequences)]

    def decode_all(self, sequences: Sequence[Tensor]) -> list[Tensor]:
        """The features of each token sequence, not normalised."""
        features = []
        with self.inference():
            for chunk in in_chunks(len(sequences)):
                group = list(sequences[chunk.start : chunk.stop])
                frames = Layout([self.stride * len(each) for each in group], self.device)
                decoded = self.from_tokens(torch.cat(group).long(), frames)
                features += frames.split(self.space.decode(frames.pack(decoded)))
        return features

    def joints_of(self, normalized: Tensor) -> Tensor:
        return to_joints(self.space.decode(normalized), self.skeleton)

    def read(self, batch: Batch) -> tuple[Tensor, Layout]:
        device = self.device
        return batch["features"].to(device), Layout(batch["frames"], device)

    def read_varied(self, batch: Batch, draws: Draws) -> tuple[Tensor, Layout]:
        """Whole tokens, which start on any frame of the first."""
        features, stride = batch["features"], self.stride
        lengths = [min(frames, max((frames + 1) // stride - 1, 1) * stride) for frames in batch["frames"]]
        frames = Layout(lengths, features.device)
        spare = torch.tensor(batch["frames"], device="cpu") - torch.tensor(lengths, device="cpu")
        start = draws.integers("start", 1 << 30) % (sent(spare, features.device) + 1)
        rows = frames.owner * features.shape[1] + start[frames.owner] + frames.position
        return frames.pad(features.flatten(0, 1).index_select(0, rows)), frames

    def normalized(self, data: Tensor) -> Tensor:
        return self.space.encode(data)

    def to_vectors(self, features: Tensor, frames: Layout) -> Tensor:
        return self.autoencoder.encode(features, frames)

    def from_vectors(self, vectors: Tensor, frames: Layout) -> Tensor:
        return self.autoencoder.decode(vectors, frames)

    def most_tokens(self, max_frames: int | None) -> int:
        return -(-(max_frames or self.space.max_frames) // self.stride)

    def distances(self, count: int) -> Tensor:
        places = torch.arange(count, device=self.device)
        return (places[:, None] - places).abs()

    def check_features(self, split: Split) -> None:
        assert isinstance(split, Motions)
        if split.dataset.feature_fps and not self.heeds_rate:
            reason = f"its tokeniser learned the foot contacts that version 0.1 gave at {self.fps:g} frames per second."
            raise ArgumentError("type", f"{reason} Train the tokeniser again, perhaps from the old one with --init.")

    def prepare(self, split: Split | None) -> None:
        assert isinstance(split, Motions)
        super().prepare(split)
        self.heeds_rate = split.dataset.feature_fps is not None

    def preview(self, batch: Batch) -> Mapping[str, Clips]:
        features, frames = self.read(shown(batch))
        with self.inference():
            decoded = self.joints_of(self.from_tokens(self.to_tokens(features, frames), frames))
        sides = [frames.split(frames.pack(each)) for each in (to_joints(features, self.skeleton), decoded)]
        pairs = [joints for pair in zip(*sides, strict=True) for joints in pair]
        return {"reconstructions": self.clips(pairs, ["real", "reconstructed"] * len(frames))}


def _store_rate(tokenizer: ClipTokenizer, state: dict[str, Any], prefix: str, _: object) -> None:
    if tokenizer.heeds_rate:
        state[f"{prefix}feature_fps"] = torch.tensor(tokenizer.fps)


def _recall_rate(tokenizer: ClipTokenizer, state: dict[str, Any], prefix: str, *_: object) -> None:
    tokenizer.heeds_rate = state.pop(f"{prefix}feature_fps", None) is not None
