"""A VQ-VAE in any space. Shapes: F frames, W features, S packed tokens, d the length of a code.

Every example is a sequence of frames, with a token for every `stride` of them. The frames of an image are its patches.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

import numpy as np
import torch
from torch import Tensor

from zoo.architectures.quantizer import CodeAutoencoder, Codebook, token_counts
from zoo.architectures.sequences import Layout
from zoo.core.catalogue import register
from zoo.core.distributed import gathered, summed
from zoo.core.errors import ArgumentError, blaming
from zoo.core.markers import Default
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import Batch, Split
from zoo.losses.base import Term
from zoo.optimizers.base import OptimizerFactory
from zoo.spaces.base import Space
from zoo.spaces.tokenizer import TokenizerVectors
from zoo.systems.base import System
from zoo.systems.family import Formed
from zoo.systems.tokenizer.tensors import TokenizerTensors

EXAMPLE: dict[str, Any] = {
    "data": {"type": "shapes", "size": 8, "count": 64},
    "system": {
        "type": "tokenizer",
        "autoencoder": {"type": "patch_autoencoder", "stride": 4, "width": 8, "decoder_layers": 1},
        "codebook": {"codes": 16, "width": 4, "patience": 1},
        "losses": {"reconstruction": {"type": "feature_mse"}, "codebook": {"type": "codebook_mse"}},
        "optimizer": {"type": "adam"},
    },
    "train": {"steps": 2, "batch_size": 4},
}


@register("system", "tokenizer", example=EXAMPLE)
class Tokenizer(Formed):
    """A VQ-VAE (van den Oord et al., 2017) that turns images or motions into tokens.

    Args:
        space: What it reads and writes.
        autoencoder: Maps that to vectors and back.
        codebook: Quantises the vectors.
        optimizer: The autoencoder's optimiser.
        codebook_optimizer: The codebook's; null takes the same settings.

    Attributes:
        stride: Frames to a token.
        grid: The rows and columns of an image's tokens. It is empty for motions, which have any length.
    """

    tensors = TokenizerTensors
    usual_metrics: tuple[str, ...] = ("code_usage",)
    stride = 1
    grid: tuple[int, ...] = ()

    def __init__(
        self,
        *,
        space: Annotated[Space, Default({"type": "pixels"})],
        autoencoder: CodeAutoencoder,
        codebook: Annotated[Codebook, Default({"type": "codebook"})],
        losses: dict[str, Term],
        optimizer: OptimizerFactory,
        codebook_optimizer: OptimizerFactory | None = None,
    ) -> None:
        if isinstance(space, TokenizerVectors):
            raise ArgumentError("space.type", 'that space is for a "diffusion" over a tokeniser. Use "pixels" here.')
        phase = {"autoencoder": optimizer, "codebook": codebook_optimizer or optimizer}
        System.__init__(self, losses=losses, phases=[phase])
        if autoencoder.code_dim != codebook.width:
            raise ArgumentError("autoencoder.code_dim", f"the codebook's width is {codebook.width}. Match it.")
        self.autoencoder, self.codebook, self.space = autoencoder, codebook, space
        self.recent: list[tuple[Tensor, Tensor]] = []  # this step's tokens, and vectors to move dead codes onto
        self.take_form()

    def take_form(self) -> None:
        """Fits the system to its space, or raises an `ArgumentError` if the autoencoder does not suit that."""
        raise NotImplementedError

    def read(self, batch: Batch) -> tuple[Tensor, Layout]:
        """The images or padded motion features of a batch, on the system's device, and the layout of their frames."""
        raise NotImplementedError

    def read_varied(self, batch: Batch, draws: Draws) -> tuple[Tensor, Layout]:
        """The same for a system that trains on the tokens, so that an example may have several spellings."""
        return self.read(batch)

    def normalized(self, data: Tensor) -> Tensor:
        """Padded frames (N, F, W) in its space, of what `read` gives."""
        raise NotImplementedError

    def to_vectors(self, features: Tensor, frames: Layout) -> Tensor:
        """The encoder: from those to packed vectors (S, d)."""
        raise NotImplementedError

    def from_vectors(self, vectors: Tensor, frames: Layout) -> Tensor:
        """The decoder: the way back."""
        raise NotImplementedError

    def most_tokens(self, max_frames: int | None) -> int:
        """How many tokens an example can have. Motions have `max_frames` at most, or else as many as its space."""
        raise NotImplementedError

    def distances(self, count: int) -> Tensor:
        """How many steps apart any two of an example's first tokens are, (count, count)."""
        raise NotImplementedError

    def check_features(self, split: Split) -> None:
        """Raises an `ArgumentError` if a split's features mean something else than those that it was trained on."""

    def to_tokens(self, data: Tensor, frames: Layout) -> Tensor:
        """Packed tokens, of what `read` gives."""
        return self.codebook.nearest(self.to_vectors(self.normalized(data), frames))

    def from_tokens(self, tokens: Tensor, frames: Layout) -> Tensor:
        """Padded frames in its space, from packed tokens."""
        return self.from_vectors(self.codebook(tokens), frames)

    def tokenized(self, split: Split, rows: Sequence[int] | np.ndarray) -> Iterator[tuple[Tensor, Layout, Tensor]]:
        """Examples of a split as they are, a few at a time: what `read` gives, and the packed tokens."""
        for chunk in self.chunks(len(rows)):
            data, frames = self.read(split.batch(np.asarray(rows[chunk.start : chunk.stop])))
            yield data, frames, self.to_tokens(data, frames)

    def prepare(self, split: Split | None) -> None:
        assert split is not None
        with blaming("space"):
            self.space.prepare(split)

    def inherit(self, source: Self) -> None:
        super().inherit(source)
        self.space.load_state_dict(source.space.state_dict())

    def after_step(self, step: int) -> None:
        tokens, candidates = (torch.cat(each) for each in zip(*self.recent, strict=True))
        self.recent.clear()
        self.codebook.reset_dead(summed(token_counts(tokens, self.codebook.codes)), gathered(candidates))
