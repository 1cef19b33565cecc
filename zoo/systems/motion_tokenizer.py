"""The first stage of M2DM: a VQ-VAE that turns motion into tokens. Shapes: F frames, W features, S packed tokens."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from zoo.architectures.motion import Autoencoder
from zoo.architectures.quantizer import Codebook, perplexity, token_counts
from zoo.architectures.sequences import Layout
from zoo.core.catalogue import register
from zoo.core.distributed import gathered, summed
from zoo.core.errors import ArgumentError, ZooError
from zoo.core.markers import Default
from zoo.datasets.base import Batch, Split
from zoo.datasets.motions import Motions, Rate
from zoo.losses.base import Term
from zoo.motion.clips import Clips
from zoo.motion.features import to_joints
from zoo.motion.skeletons import SKELETONS
from zoo.optimizers.base import OptimizerFactory
from zoo.systems.motions import Motion, MotionSystem, in_chunks, shown
from zoo.systems.tensors import Tensors, published


class TokenizerTensors(Tensors["MotionTokenizer"]):
    logged = ("perplexity",)

    @published
    def features(self) -> Tensor:
        """X, the normalised motion features, padded: (N, F, W)."""
        return self.system.normalized(self.batch["features"])

    @published
    def decoded_features(self) -> Tensor:
        """X̃, decoded from the codes. Its gradient passes straight through them to the encoder."""
        return self.system.autoencoder.decode(self.vectors + (self.codes - self.vectors).detach(), self._frames)

    @published
    def joints(self) -> Tensor:
        """The joints that X describes, in metres: (N, F, J, 3)."""
        return to_joints(self.batch["features"], self.system.skeleton)

    @published
    def decoded_joints(self) -> Tensor:
        """The joints that X̃ describes."""
        return self.system.joints_of(self.decoded_features)

    @published
    def frame_weights(self) -> Tensor:
        """Weights of a mean over frames in which each clip counts the same, (N, F); 0 on padding."""
        return self._frames.pad(self._frames.weights)

    @published
    def vectors(self) -> Tensor:
        """b̂, the encoder's output, packed: (S, d)."""
        return self.system.codebook.scaled(self.system.autoencoder.encode(self.features, self._frames))

    @published
    def codes(self) -> Tensor:
        """q, the nearest code to each vector, (S, d)."""
        return torch.as_tensor(self.system.codebook(self._tokens))

    @published
    def token_weights(self) -> Tensor:
        """Weights of a mean over tokens in which each clip counts the same, (S,)."""
        return self._layout.weights

    @published
    def codebook(self) -> Tensor:
        """Z, (K, d)."""
        return self.system.codebook.weight

    @published
    def perplexity(self) -> Tensor:
        """e to the entropy of the batch's tokens: about how many codes it uses."""
        return perplexity(token_counts(self._tokens, len(self.codebook)))

    @published
    def _frames(self) -> Layout:
        return Layout(self.batch["frames"], self.features.device)

    @published
    def _layout(self) -> Layout:
        return self._frames.grouped(self.system.stride)

    @published
    def _tokens(self) -> Tensor:
        vectors, layout = self.vectors.detach(), self._layout
        tokens, lengths = self.system.codebook.nearest(vectors), layout.valid.sum(1)
        one_of_each_clip = lengths.cumsum(0) - lengths + self.draws.integers("candidate", 1 << 30) % lengths
        self.system.recent.append((tokens, vectors[one_of_each_clip]))
        return tokens


DATA = {"type": "gaits", "count": 32}
EXAMPLE: dict[str, Any] = {
    "data": DATA,
    "system": {
        "type": "motion_tokenizer",
        "autoencoder": {"type": "motion_transformer", "width": 8, "layers": 1, "heads": 2},
        "codebook": {"codes": 16, "width": 4, "patience": 1},
        "losses": {"reconstruction": {"type": "feature_mse"}, "codebook": {"type": "codebook_mse"}},
        "optimizer": {"type": "adam"},
    },
    "train": {"steps": 2, "batch_size": 4},
}


@register("system", "motion_tokenizer", example=EXAMPLE)
class MotionTokenizer(MotionSystem):
    """A Transformer VQ-VAE on motion features (Kong et al., 2023, eq. 1–4).

    Args:
        autoencoder: Maps frames to vectors and back.
        codebook: Quantises the vectors.
        optimizer: The autoencoder's optimiser.
        codebook_optimizer: The codebook's; null takes the same settings.
        fps: Frames per second of its motions.
    """

    tensors = TokenizerTensors
    usual_metrics = ("code_usage", "joint_error")

    def __init__(
        self,
        *,
        autoencoder: Autoencoder,
        codebook: Annotated[Codebook, Default({"type": "codebook"})],
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        codebook_optimizer: OptimizerFactory | None = None,
        fps: Annotated[Rate, Default("${data.fps}")],
    ) -> None:
        phases = [{"autoencoder": optimizer, "codebook": codebook_optimizer or optimizer}]
        super().__init__(skeleton=SKELETONS[autoencoder.skeleton], fps=fps, losses=losses, phases=phases)
        if autoencoder.code_dim != codebook.width:
            raise ArgumentError("autoencoder.code_dim", f"the codebook's width is {codebook.width}. Match it.")
        self.autoencoder, self.codebook, self.stride = autoencoder, codebook, autoencoder.stride
        self.mean, self.std = nn.Buffer(torch.zeros(self.skeleton.width)), nn.Buffer(torch.ones(self.skeleton.width))
        self.recent: list[tuple[Tensor, Tensor]] = []  # this step's tokens, and vectors to move dead codes onto

    def tokenize(self, motions: Motion | Sequence[Motion]) -> list[Tensor]:
        """The tokens of each motion (frames, J, 3): one for every `stride` frames, rounding up."""
        features, tokens = [self.features_of(joints) for joints in self.accept(motions)], []
        with self.inference():
            for chunk in in_chunks(len(features)):
                clips = features[chunk.start : chunk.stop]
                frames = Layout([len(clip) for clip in clips], self.device)
                packed = self.encode(pad_sequence(clips, batch_first=True).to(self.device), frames)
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
                features += frames.split(self.denormalized(frames.pack(self.decode(torch.cat(group).long(), frames))))
        return features

    def encode(self, features: Tensor, frames: Layout) -> Tensor:
        """Packed tokens, from padded features that are not normalised."""
        return self.codebook.nearest(self.autoencoder.encode(self.normalized(features), frames))

    def decode(self, tokens: Tensor, frames: Layout) -> Tensor:
        """Padded, normalised features, from packed tokens."""
        return self.autoencoder.decode(self.codebook(tokens), frames)

    def normalized(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std

    def denormalized(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.mean, features, self.std)

    def joints_of(self, normalized: Tensor) -> Tensor:
        return to_joints(self.denormalized(normalized), self.skeleton)

    def prepare(self, split: Split | None) -> None:
        assert isinstance(split, Motions)
        for buffer, value in zip((self.mean, self.std), split.statistics(), strict=True):
            buffer.copy_(value)

    def inherit(self, source: Self) -> None:
        super().inherit(source)
        self.mean.copy_(source.mean)
        self.std.copy_(source.std)

    def after_step(self, step: int) -> None:
        tokens, candidates = (torch.cat(each) for each in zip(*self.recent, strict=True))
        self.recent.clear()
        self.codebook.reset_dead(summed(token_counts(tokens, self.codebook.codes)), gathered(candidates))

    def preview(self, batch: Batch) -> Mapping[str, Clips]:
        batch = shown(batch)
        frames = Layout(batch["frames"], self.device)
        with self.inference():
            decoded = self.joints_of(self.decode(self.encode(batch["features"], frames), frames))
        sides = [frames.split(frames.pack(each)) for each in (to_joints(batch["features"], self.skeleton), decoded)]
        pairs = [joints for pair in zip(*sides, strict=True) for joints in pair]
        return {"reconstructions": self.clips(pairs, ["real", "reconstructed"] * len(frames))}
