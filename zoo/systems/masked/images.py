"""Diffusion on the tokens of images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.conditioners.base import Label
from zoo.core.runtime.randomness import SampleNoise
from zoo.datasets.base import Batch
from zoo.spaces.base import ImageSpace
from zoo.systems.family import SamplerLike
from zoo.systems.image_family import ImageFamily
from zoo.systems.inputs import ImagesLike, as_mask
from zoo.systems.masked.family import Masked
from zoo.systems.tokenizer import ImageTokenizer


class MaskedImages(Masked, ImageFamily):
    models = ImageSpace
    tokenizer: ImageTokenizer

    def sample(
        self,
        n: int | None = None,
        *,
        seed: int = 0,
        first: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        text: Label = None,
        guidance: float | None = None,
    ) -> Tensor:
        """Draws images. The other arguments are as for any `ImageFamily`.

        Args:
            sampler: A sampler or its entry, such as `{"type": "token_ancestral", "steps": 8}`.
            guidance: 1 is plain conditioning. By default, the spec's.
        """
        numbers = self.numbers(n, first, text)
        return self.draw(self.request(numbers, label=label, text=text), numbers, seed, sampler, guidance)

    def inpaint(
        self,
        images: ImagesLike,
        mask: Tensor,
        *,
        seed: int = 0,
        sampler: SamplerLike = None,
        label: Label = None,
        text: Label = None,
        guidance: float | None = None,
    ) -> Tensor:
        """Draws part of each image anew, and keeps the rest exactly. The other arguments are as for `sample`.

        The tokens of the patches that are kept whole guide the model. It never reads the pixels that it replaces.

        Args:
            images: One image, or a batch.
            mask: True where it may draw: (H, W) for all the images, or (N, H, W) or (N, 1, H, W).
        """
        images = self.accept(images)
        mask, numbers = as_mask(mask, images), range(len(images))
        kept = images.masked_fill(mask, 0)
        mean = kept.sum((2, 3), keepdim=True) / (~mask).sum((2, 3), keepdim=True).clamp(min=1)
        touched = F.adaptive_max_pool2d(mask.float(), self.tokenizer.grid)[:, 0].bool()
        known = self.tokenizer.grids_of(torch.where(mask, mean, images)).masked_fill(touched, -1)
        drawn = self.draw(self.request(numbers, label=label, text=text), numbers, seed, sampler, guidance, known)
        return torch.where(mask, drawn, images)

    def tokenize(self, images: ImagesLike) -> Tensor:
        """The tokens (N, h, w) of one image or a batch."""
        return self.tokenizer.tokenize(images)

    def detokenize(self, tokens: Tensor) -> Tensor:
        """The images of such tokens."""
        return self.tokenizer.detokenize(tokens)

    def draw(
        self,
        request: Batch | None,
        numbers: range,
        seed: int,
        sampler: SamplerLike = None,
        guidance: float | None = None,
        known: Tensor | None = None,
    ) -> Tensor:
        """Tokens of `known` (N, h, w) are kept, unless they are negative."""
        chosen, guide, tokens = self.chosen_sampler(sampler), self.chosen_guidance(guidance, request), []
        with self.inference():
            for asked, chunk, rows in self.pieces(request, numbers):
                layout = self.tokenizer.patches(len(chunk))
                asked = self.completed(asked, torch.special.ndtr(SampleNoise(seed, chunk, ())()))
                kept = None if known is None else known[rows].flatten()
                tokens.append(self.walk(chosen, self.predictor(asked, layout, guide), layout, seed, chunk, kept))
        return self.detokenize(torch.cat(tokens).view(-1, *self.tokenizer.grid))
