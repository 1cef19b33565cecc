"""The tokeniser of images. Shapes: h and w the sides of the grid of tokens."""

import math
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.architectures.image_autoencoder import ImageAutoencoder
from zoo.architectures.sequences import Layout
from zoo.core.errors import ArgumentError, ZooError
from zoo.datasets.base import Batch
from zoo.spaces.base import ImageSpace
from zoo.systems.image_system import ImageSystem
from zoo.systems.inputs import ImagesLike
from zoo.systems.tokenizer.family import Tokenizer

PREVIEW_IMAGES = 8


class ImageTokenizer(Tokenizer, ImageSystem):
    """A tokeniser of images."""

    models = ImageSpace
    usual_metrics = ("code_usage", "reconstruction")
    space: ImageSpace
    autoencoder: ImageAutoencoder

    def take_form(self) -> None:
        if not isinstance(self.autoencoder, ImageAutoencoder):
            raise ArgumentError("autoencoder.type", "this network reads motions, and the space holds images.")
        channels, _, side = self.space.shape
        if side % self.autoencoder.stride:
            raise ArgumentError("autoencoder.stride", f"patches must tile the side of {side}. Use a divisor of that.")
        self.size, self.channels = self.space.size, self.space.channels
        self.grid = (side // self.autoencoder.stride,) * 2
        self.autoencoder.serve(channels)

    def tokenize(self, images: ImagesLike) -> Tensor:
        """The tokens (N, h, w) of one image or a batch."""
        return self.grids_of(self.accept(images))

    def detokenize(self, tokens: Tensor) -> Tensor:
        """The images of tokens (h, w) or (N, h, w), in [−1, 1]."""
        tokens, codes = torch.as_tensor(tokens, device=self.device), self.codebook.codes
        valid = tokens.shape[-2:] == self.grid and tokens.numel() and not tokens.is_floating_point()
        if not (valid and tokens.min() >= 0 and tokens.max() < codes):
            raise ZooError(f"Expected grids {self.grid} of whole numbers from 0 to {codes - 1}.")
        return self.in_chunks(self._drawn, tokens.reshape(-1, *self.grid).long())

    def reconstruct(self, images: ImagesLike) -> Tensor:
        """What is left of images once they have been tokens."""
        return self.detokenize(self.tokenize(images))

    def grids_of(self, images: Tensor) -> Tensor:
        """As `tokenize`, of a batch that needs no checking."""
        tokens = self.in_chunks(lambda chunk: self.to_tokens(chunk, self.patches(len(chunk))), images)
        return tokens.view(-1, *self.grid)

    def patches(self, count: int) -> Layout:
        """The layout of that many images."""
        return Layout([math.prod(self.grid)] * count, self.device)

    def read(self, batch: Batch) -> tuple[Tensor, Layout]:
        return batch["image"].to(self.device), self.patches(len(batch["image"]))

    def normalized(self, data: Tensor) -> Tensor:
        return self._cut(self.space.encode(data))

    def to_vectors(self, features: Tensor, frames: Layout) -> Tensor:
        x = F.pixel_shuffle(features.mT.unflatten(2, self.grid), self.autoencoder.stride)
        return self.autoencoder.encode(x).permute(0, 2, 3, 1).flatten(0, 2)

    def from_vectors(self, vectors: Tensor, frames: Layout) -> Tensor:
        codes = vectors.unflatten(0, (len(frames), *self.grid)).permute(0, 3, 1, 2)
        return self._cut(self.autoencoder.decode(codes)).to(vectors.dtype)

    def most_tokens(self, max_frames: int | None) -> int:
        if max_frames is not None:
            raise ArgumentError("max_frames", "the tokeniser reads images, which have no frames. Set it to null.")
        return math.prod(self.grid)

    def distances(self, count: int) -> Tensor:
        places = torch.arange(count, device=self.device)
        rows, columns = places // self.grid[1], places % self.grid[1]
        return (rows[:, None] - rows).abs() + (columns[:, None] - columns).abs()

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        real = batch["image"][:PREVIEW_IMAGES]
        return {"reconstructions": torch.stack([real, self.detokenize(self.grids_of(real))], 1).flatten(0, 1)}

    def _cut(self, x: Tensor) -> Tensor:
        return F.pixel_unshuffle(x, self.autoencoder.stride).flatten(2).mT

    def _drawn(self, tokens: Tensor) -> Tensor:
        x = self.autoencoder.decode(self.codebook(tokens).permute(0, 3, 1, 2))
        return self.space.decode(x.float()).float().clamp(-1, 1)
