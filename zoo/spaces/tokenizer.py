"""The vectors of a tokeniser of images, before they are quantised."""

import torch
from torch import Tensor, nn

from zoo.architectures.image_autoencoder import ImageAutoencoder
from zoo.architectures.quantizer import Codebook
from zoo.core.catalogue import register
from zoo.datasets.base import Split, chosen_rows
from zoo.spaces.base import ImageSpace

MEASURED_IMAGES = 256
LEAST_DEVIATION = 1e-6


@register("space", "tokenizer_vectors")
class TokenizerVectors(ImageSpace):
    """The continuous vectors of the stage "tokenizer", standardised by channel over 256 training images.

    As in the VQ models of Rombach et al. (2022), decoding first takes the nearest codes. Gradients pass through that.
    """

    def serve(self, inner: ImageSpace, autoencoder: ImageAutoencoder, codebook: Codebook) -> None:
        """Takes the parts of the stage. The system holds and saves them, so here they are no modules of its own."""
        self._parts = inner, autoencoder, codebook
        side = inner.shape[-1] // autoencoder.stride
        self.size, self.channels, self.shape = inner.size, inner.channels, (codebook.width, side, side)
        self.mean, self.std = nn.Buffer(torch.zeros(codebook.width)), nn.Buffer(torch.ones(codebook.width))

    @torch.no_grad()
    def prepare(self, split: Split) -> None:
        images = split.batch(chosen_rows(len(split), MEASURED_IMAGES))["image"]
        vectors = torch.cat([self._vectors(some.to(self.mean.device)) for some in images.split(16)])
        std, mean = torch.std_mean(vectors, (0, 1, 2), correction=0)
        self.mean.copy_(mean)
        self.std.copy_(std.clamp(min=LEAST_DEVIATION))

    def encode(self, data: Tensor) -> Tensor:
        return ((self._vectors(data) - self.mean) / self.std).movedim(3, 1)

    def decode(self, x: Tensor) -> Tensor:
        inner, autoencoder, codebook = self._parts
        vectors = torch.addcmul(self.mean, x.movedim(1, 3), self.std)
        codes = codebook(codebook.nearest(vectors.flatten(0, 2))).view(vectors.shape)
        return inner.decode(autoencoder.decode((vectors + (codes - vectors).detach()).movedim(3, 1)).to(x.dtype))

    def _vectors(self, images: Tensor) -> Tensor:
        """(N, h, w, d)."""
        inner, autoencoder, codebook = self._parts
        return codebook.scaled(autoencoder.encode(inner.encode(images)).movedim(1, 3))
