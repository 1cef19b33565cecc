"""Denoisers of token sequences. Shapes: S packed tokens, K codes, M words."""

import math
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.sequences import Layout
from zoo.architectures.transformer import Memory, Transformer, sinusoids
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Default, Fraction, Mark, interface


@interface("architecture")
class TokenDenoiser(nn.Module):
    """Predicts clean tokens from corrupted ones, the step and a condition: a sentence's words, or one vector.

    Attributes:
        codes: K. State K is the mask.
        text_dim: The width of a word's feature.
    """

    codes: int
    text_dim: int

    def serve(self, grid: tuple[int, ...], condition_width: int) -> None:
        """Fits itself to the rows and columns of an image's tokens, if any, and to a conditioner's vectors.

        A system calls it once, as it is built. What cannot be served raises an `ArgumentError`.
        """
        if condition_width not in (0, self.text_dim):
            raise ArgumentError("text_dim", f"the condition has a width of {condition_width}. Match it.")

    def adopt(self, codebook: Tensor) -> None:
        """May start from the tokeniser's codes (K, d), before the first step."""

    def read(self, words: Tensor, valid: Tensor) -> Any:
        """All that it needs of word features (N, M, width). With no valid word, it is the null condition."""
        raise NotImplementedError

    def forward(self, x: Tensor, layout: Layout, t: Tensor, text: Any) -> Tensor:
        """Logits (S, K) of x_0, from packed x_t (S,), t = 1 … T (N,) and the result of `read`."""
        raise NotImplementedError


@register(
    "architecture", "token_transformer", example={"codes": 16, "text_dim": 8, "width": 8, "layers": 1, "heads": 2}
)
class TokenTransformer(TokenDenoiser):
    """VQ-Diffusion's denoiser (Gu et al., 2022): self-attention, cross-attention to the words, and an MLP.

    Positions are sinusoids and rotations instead of a learned table, so it takes any length. An image's tokens,
    whose number is fixed, get a table too.

    Args:
        codes: K.
        text_dim: The width at which it reads words; null takes `width`. A condition of another width is projected.
        width: The width of the Transformer.
        layers: Its blocks.
        heads: Attention heads.
        dropout: On the output of each branch.
    """

    def __init__(
        self,
        *,
        codes: Annotated[PositiveInt, Default("${stages.tokenizer.system.codebook.codes}")],
        text_dim: Annotated[PositiveInt | None, Default("${system.text_encoder.width}")],
        width: PositiveInt = 512,
        layers: PositiveInt = 8,
        heads: PositiveInt = 8,
        dropout: Annotated[Fraction, Mark.ADJUSTABLE] = 0.0,
    ) -> None:
        super().__init__()
        self.codes, self.text_dim, self.width = codes, text_dim or width, width
        self.transformer = Transformer(width, layers, heads, dropout=dropout, memory_dim=self.text_dim)
        self.embedding, self.logits = nn.Embedding(codes + 1, width), nn.Linear(width, codes)
        # Small, and scaled up in use, so that it learns as fast as the rest.
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.time = nn.Sequential(nn.Linear(width, width), nn.SiLU())
        self.no_text = nn.Parameter(torch.randn(self.text_dim))
        self.projection: nn.Module = nn.Identity()
        self.places: nn.Parameter | None = None

    def serve(self, grid: tuple[int, ...], condition_width: int) -> None:
        if condition_width not in (0, self.text_dim):
            self.projection = nn.Linear(condition_width, self.text_dim, bias=False)
        if grid:
            self.places = nn.Parameter(torch.randn(math.prod(grid), self.width) / self.width**0.5)

    @torch.no_grad()
    def adopt(self, codebook: Tensor) -> None:
        """Starts similar codes with similar weights, so that what it learns of one carries over."""
        unit = F.normalize(codebook - codebook.mean(0), dim=1)
        for weight in (self.embedding.weight[:-1], self.logits.weight):
            weight.copy_(unit @ weight[torch.arange(unit.shape[1]) % self.codes])  # random rows, as a projection

    def read(self, words: Tensor, valid: Tensor) -> Memory:
        words = torch.cat([self.no_text.expand(len(words), 1, -1), self.projection(words)], 1)
        return self.transformer.remember(F.layer_norm(words, words.shape[2:]), F.pad(valid, (1, 0), value=True))

    def forward(self, x: Tensor, layout: Layout, t: Tensor, text: Memory) -> Tensor:
        h = self.embedding(x)
        if self.places is not None:
            h = h + F.embedding(layout.position, self.places)
        h = h * self.width**0.5 + sinusoids(layout.position, self.width)
        time = self.time(sinusoids(t, self.width).to(h.dtype))
        return torch.as_tensor(self.logits(self.transformer(h, layout, time, text)))
