"""What a tokeniser offers its losses. Shapes: F frames or patches, W features, S packed tokens, K codes."""

from typing import Any

import torch
from torch import Tensor

from zoo.architectures.quantizer import perplexity, token_counts
from zoo.architectures.sequences import Layout
from zoo.systems.tensors import Tensors, published


class TokenizerTensors(Tensors[Any]):
    logged = ("perplexity",)

    @published
    def features(self) -> Tensor:
        """X, normalised motion features or an image's patches, padded: (N, F, W)."""
        return torch.as_tensor(self.system.normalized(self._read[0]))

    @published
    def decoded_features(self) -> Tensor:
        """X̃, decoded from the codes. Its gradient passes straight through them to the encoder."""
        passed = self.vectors + (self.codes - self.vectors).detach()
        return torch.as_tensor(self.system.from_vectors(passed, self._frames))

    @published
    def frame_weights(self) -> Tensor:
        """Weights of a mean over frames in which each example counts the same, (N, F); 0 on padding."""
        return self._frames.pad(self._frames.weights)

    @published
    def vectors(self) -> Tensor:
        """b̂, the encoder's output, packed: (S, d)."""
        return torch.as_tensor(self.system.codebook.scaled(self.system.to_vectors(self.features, self._frames)))

    @published
    def codes(self) -> Tensor:
        """q, the nearest code to each vector, (S, d)."""
        return torch.as_tensor(self.system.codebook(self._tokens))

    @published
    def token_weights(self) -> Tensor:
        """Weights of a mean over tokens in which each example counts the same, (S,)."""
        return self._layout.weights

    @published
    def codebook(self) -> Tensor:
        """Z, (K, d)."""
        return torch.as_tensor(self.system.codebook.weight)

    @published
    def perplexity(self) -> Tensor:
        """e to the entropy of the batch's tokens: about how many codes it uses."""
        return perplexity(token_counts(self._tokens, len(self.codebook)))

    @published
    def _read(self) -> tuple[Tensor, Layout]:
        data, frames = self.system.read(self.batch)
        return data, frames

    @published
    def _frames(self) -> Layout:
        return self._read[1]

    @published
    def _layout(self) -> Layout:
        return self._frames.grouped(self.system.stride)

    @published
    def _tokens(self) -> Tensor:
        vectors, lengths = self.vectors.detach(), self._layout.valid.sum(1)
        tokens: Tensor = self.system.codebook.nearest(vectors)
        one_of_each_example = lengths.cumsum(0) - lengths + self.draws.integers("candidate", 1 << 30) % lengths
        self.system.recent.append((tokens, vectors[one_of_each_example]))
        return tokens
