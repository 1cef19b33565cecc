"""A Gaussian denoiser of motions. Shapes: S packed frames, W features."""

from typing import Annotated

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.architectures.base import FrameDenoiser
from zoo.architectures.sequences import Layout
from zoo.architectures.transformer import Transformer, sinusoids
from zoo.core.catalogue import register
from zoo.core.markers import Fraction, Mark


@register("architecture", "frame_transformer", example={"width": 8, "layers": 1, "heads": 2})
class FrameTransformer(FrameDenoiser):
    """MDM's network (Tevet et al., 2023): a Transformer encoder with a token for each frame.

    The time and the condition are added to every frame, where the paper gives them a token of their own.

    Args:
        width: The width of the Transformer.
        layers: Its blocks.
        heads: Attention heads.
        dropout: On the output of each branch.
    """

    def __init__(
        self,
        *,
        width: PositiveInt = 512,
        layers: PositiveInt = 8,
        heads: PositiveInt = 4,
        dropout: Annotated[Fraction, Mark.ADJUSTABLE] = 0.0,
    ) -> None:
        super().__init__()
        self.width, self.transformer = width, Transformer(width, layers, heads, dropout=dropout)
        self.time = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))

    def serve(self, shape: tuple[int, ...], condition_width: int) -> None:
        self.read, self.write = nn.Linear(shape[0], self.width), nn.Linear(self.width, shape[0])
        if condition_width:
            self.condition = nn.Linear(condition_width, self.width, bias=False)

    def forward(self, x: Tensor, t: Tensor, condition: Tensor | None, layout: Layout) -> Tensor:
        shift = self.time(sinusoids(t, self.width).to(x.dtype))  # (N, width)
        if condition is not None:
            shift = shift + self.condition(condition)
        h = sinusoids(layout.position, self.width) + self.read(x) + shift.index_select(0, layout.owner)
        return torch.as_tensor(self.write(self.transformer(h, layout)))
