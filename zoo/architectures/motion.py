"""The Transformers of M2DM's tokeniser, and its agent. Shapes: F frames, W features, S packed tokens."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.quantizer import CodeAutoencoder
from zoo.architectures.sequences import Layout
from zoo.architectures.transformer import Transformer
from zoo.core.catalogue import register
from zoo.core.markers import Default, interface
from zoo.motion.skeletons import SKELETONS, SkeletonName

SMALL = {"code_dim": 4, "width": 8, "layers": 1, "heads": 2}
PERIODS = 8


class Autoencoder(CodeAutoencoder):
    """Maps motion features to one vector for every `stride` frames, and back.

    Attributes:
        skeleton: Whose features it reads.
    """

    skeleton: SkeletonName

    def encode(self, features: Tensor, frames: Layout) -> Tensor:
        """From padded features (N, F, W) to vectors (S, code_dim), packed as `frames.grouped(stride)`."""
        raise NotImplementedError

    def decode(self, codes: Tensor, frames: Layout) -> Tensor:
        """From such vectors to padded features. The padding may hold anything finite."""
        raise NotImplementedError


@register("architecture", "motion_transformer", example=SMALL | {"skeleton": "humanml3d"})
class MotionTransformer(Autoencoder):
    """A Transformer on each side of the codebook.

    A token reads and writes twice its own span of frames, and neighbours' outputs fade into each other, since
    spans that only abut leave a jerk at every boundary.

    Args:
        skeleton: Whose features it reads.
        code_dim: The length of a code.
        stride: Frames to a token.
        width: The width of the Transformers.
        layers: Blocks of the encoder.
        decoder_layers: Blocks of the decoder; null takes as many.
        heads: Attention heads.
        reach: How many tokens to either side attention sees; null for all.
    """

    def __init__(
        self,
        *,
        skeleton: Annotated[SkeletonName, Default("${data.skeleton}")],
        code_dim: Annotated[PositiveInt, Default("${system.codebook.width}")],
        stride: PositiveInt = 4,
        width: PositiveInt = 512,
        layers: PositiveInt = 4,
        decoder_layers: PositiveInt | None = None,
        heads: PositiveInt = 8,
        reach: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.skeleton, self.code_dim, self.stride = skeleton, code_dim, stride
        span = 2 * stride * SKELETONS[skeleton].width
        self.read, self.squeeze = nn.Linear(span, width), nn.Linear(width, code_dim)
        self.encoder = Transformer(width, layers, heads, reach=reach)
        self.expand, self.write = nn.Linear(code_dim, width), nn.Linear(width, span)
        self.decoder = Transformer(width, decoder_layers or layers, heads, reach=reach)

    def encode(self, features: Tensor, frames: Layout) -> Tensor:
        tokens, stride = frames.grouped(self.stride), self.stride
        last = frames.valid.sum(1)[tokens.owner, None] - 1
        span = stride * tokens.position[:, None] + torch.arange(2 * stride, device=features.device) - stride // 2
        rows = tokens.owner[:, None] * features.shape[1] + span.clamp(min=0).minimum(last)
        h = self.read(features.flatten(0, 1).index_select(0, rows.flatten()).view(len(rows), -1))
        return torch.as_tensor(self.squeeze(self.encoder(h.to(features.dtype), tokens)))

    def decode(self, codes: Tensor, frames: Layout) -> Tensor:
        tokens, stride = frames.grouped(self.stride), self.stride
        h = self.decoder(self.expand(codes * self.code_dim**0.5).to(codes.dtype), tokens)
        early, late = tokens.pad(self.write(h)).unflatten(2, (2, stride, -1)).unbind(2)  # (N, L, stride, W) each
        rising = (torch.pi / 2 * (torch.arange(stride, device=codes.device) + 0.5) / stride).sin().square()
        # The first and last half span have no neighbour to fade into.
        own, before = (F.pad(tokens.valid, side)[:, :, None] for side in ((0, 1), (1, 0)))
        share = torch.where(own & before, rising, own.to(rising.dtype))[..., None].to(codes.dtype)
        late, early = F.pad(late, (0, 0, 0, 0, 1, 0)), F.pad(early, (0, 0, 0, 0, 0, 1))
        faded = late.to(codes.dtype).lerp(early.to(codes.dtype), share)
        return faded.flatten(1, 2)[:, stride // 2 :][:, : frames.longest]


@interface("architecture")
class Ranker(nn.Module):
    """Maps packed codes (S, code_dim) and their layout to a logit for each, (S,)."""

    code_dim: int


@register("architecture", "token_ranker", example=SMALL)
class TokenRanker(Ranker):
    """A small Transformer that sees each code, and its position as waves with periods of 2, 3, 4, … tokens.

    Whole periods let it space its choices, and carry that over from short windows to long clips.

    Args:
        code_dim: The length of a code.
        width: The width of the Transformer.
        layers: Its blocks.
        heads: Attention heads.
    """

    def __init__(
        self,
        *,
        code_dim: Annotated[PositiveInt, Default("${stages.tokenizer.system.codebook.width}")],
        width: PositiveInt = 64,
        layers: PositiveInt = 2,
        heads: PositiveInt = 2,
    ) -> None:
        super().__init__()
        self.code_dim = code_dim
        self.transformer = Transformer(width, layers, heads)
        self.read, self.logit = nn.Linear(code_dim + 2 * PERIODS, width), nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.logit.weight)  # it starts by choosing at random

    def forward(self, codes: Tensor, layout: Layout) -> Tensor:
        phase = 2 * torch.pi * layout.position[:, None] / torch.arange(2, 2 + PERIODS, device=codes.device)
        h = self.read(torch.cat([codes * self.code_dim**0.5, phase.sin(), phase.cos()], 1)).to(codes.dtype)
        return torch.as_tensor(self.logit(self.transformer(h, layout))[:, 0]).to(codes.dtype)
