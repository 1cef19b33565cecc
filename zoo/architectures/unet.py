"""The U-Net of DDPM."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from zoo.architectures.base import Denoiser
from zoo.architectures.layers import UpConv
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.markers import Fraction, Mark
from zoo.kernels.standard import Dropout, GroupNorm, attention

Norm = Callable[[int], nn.Module]


@register("architecture", "unet", example={"width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4})
class UNet(Denoiser):
    """The U-Net of Ho et al. (2020), appendix B. The defaults are its CIFAR-10 network.

    Args:
        channels: Channels of the images. In a space with others, it takes those.
        width: Channels at full resolution.
        multipliers: The width of each level, as a multiple of `width`. Each level halves the image.
        blocks: Residual blocks per level on the way down; the way up has one more.
        attention_levels: Levels with self-attention, counting from 0 at full resolution. The paper takes
            the one at 16×16. The middle always has it.
        dropout: Dropout inside each residual block.
        classes: How many class labels there is room for; 0 gives an unconditional network.
        groups: Groups of each group normalisation.
        norm_epsilon: Epsilon of each group normalisation.
        head_width: Channels per attention head; null gives a single head.
        frequency_shift: The k in the time frequencies exp(−i·ln 10000/(width/2 − k)).
        downsample_padding: Pad only the right and bottom ("end"), as TensorFlow does, or "both" sides.
        init: The paper's initialisation, whose output starts at zero, or PyTorch's default, with which
            a narrow network gets going sooner.
    """

    def __init__(
        self,
        *,
        channels: PositiveInt = 3,
        width: Annotated[int, Field(ge=4, multiple_of=2)] = 128,
        multipliers: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 2, 2, 2),
        blocks: PositiveInt = 2,
        attention_levels: tuple[NonNegativeInt, ...] = (1,),
        dropout: Annotated[Fraction, Mark.ADJUSTABLE] = 0.1,
        classes: Annotated[NonNegativeInt, Mark.ADJUSTABLE] = 0,
        groups: PositiveInt = 32,
        norm_epsilon: PositiveFloat = 1e-6,
        head_width: PositiveInt | None = None,
        frequency_shift: Literal[0, 1] = 1,
        downsample_padding: Literal["end", "both"] = "end",
        init: Annotated[Literal["paper", "pytorch"], Mark.ADJUSTABLE] = "paper",
    ) -> None:
        super().__init__()
        widths = [width * multiplier for multiplier in multipliers]
        if width % groups:
            fix = f"Use a multiple of {groups}, or set groups to {math.gcd(width, groups)}."
            raise ArgumentError("width", f"it cannot be split into {groups} groups. {fix}")
        if any(level >= len(widths) for level in attention_levels):
            raise ArgumentError("attention_levels", f"the levels run from 0 to {len(widths) - 1}. Drop the rest.")
        if head_width and any(widths[level] % head_width for level in (*attention_levels, -1)):
            raise ArgumentError("head_width", "it must divide the width of each level with attention.")
        self.channels, self.classes, self.stride, self.init = channels, classes, 2 ** (len(widths) - 1), init

        norm = partial(GroupNorm, groups, eps=norm_epsilon)

        def block(inputs: int, outputs: int, attend: bool) -> Block:
            after = Attention(outputs, head_width or outputs, norm) if attend else nn.Identity()
            return Block(inputs, outputs, 4 * width, dropout, norm, after)

        self.time = TimeEmbedding(width, frequency_shift)
        self.stem = nn.Conv2d(channels, width, 3, padding=1)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        skips = [width]
        for level, outputs in enumerate(widths):
            for _ in range(blocks):
                self.down.append(block(skips[-1], outputs, level in attention_levels))
                skips.append(outputs)
            if level < len(widths) - 1:
                self.down.append(DownConv(outputs, pad_both=downsample_padding == "both"))
                skips.append(outputs)
        current = skips[-1]
        self.middle = nn.ModuleList([block(current, current, True), block(current, current, False)])
        for level, outputs in reversed(list(enumerate(widths))):
            for _ in range(blocks + 1):
                self.up.append(block(current + skips.pop(), outputs, level in attention_levels))
                current = outputs
            if level > 0:
                self.up.append(UpConv(outputs, outputs))
        self.head_norm = norm(current)
        self.head = nn.Conv2d(current, channels, 3, padding=1)
        if init == "paper":
            _initialise_as_published(self)
        # Last, so that the other weights start the same with and without labels. Row 0 is "no label".
        self.label = nn.Embedding(classes + 1, 4 * width) if classes else None
        self.condition: nn.Linear | None = None
        self.to(memory_format=torch.channels_last)

    def serve(self, shape: tuple[int, ...], condition_width: int) -> None:
        width = self.stem.out_channels
        if shape[0] != self.channels:
            self.channels, self.stem = shape[0], nn.Conv2d(shape[0], width, 3, padding=1)
            self.head = nn.Conv2d(self.head.in_channels, shape[0], 3, padding=1)
            if self.init == "paper":
                _initialise_as_published(nn.ModuleDict({"stem": self.stem, "head": self.head}))
            self.to(memory_format=torch.channels_last)
        if condition_width:
            self.classes, self.label = 0, None
            self.condition = nn.Linear(condition_width, 4 * width, bias=False)

    def forward(self, x: Tensor, t: Tensor | int, label: Tensor | None = None) -> Tensor:
        embedding = self.time(torch.as_tensor(t, device=x.device).reshape(-1))  # (N or 1, 4·width)
        if self.label is not None:
            embedding = embedding + (self.label.weight[0] if label is None else self.label(label + 1))
        elif self.condition is not None and label is not None:
            embedding = embedding + self.condition(label)
        embedding = F.silu(embedding)

        h = self.stem(x.contiguous(memory_format=torch.channels_last))
        skips = [h]
        for layer in self.down:
            h = layer(h, embedding) if isinstance(layer, Block) else layer(h)
            skips.append(h)
        for layer in self.middle:
            h = layer(h, embedding)
        for layer in self.up:
            h = layer(torch.cat([h, skips.pop()], 1), embedding) if isinstance(layer, Block) else layer(h)
        prediction: Tensor = self.head(_silu(self.head_norm(h)))
        return prediction.to(x.dtype).contiguous()

    @torch.no_grad()
    def inherit(self, source: Self, *, same_classes: bool) -> None:
        """New classes start by drawing what the source draws without a label."""
        weights = {name: weight for name, weight in source.state_dict().items() if name != "label.weight"}
        rows = torch.zeros_like(self.time.second.weight[:1]) if source.label is None else source.label.weight
        if self.label is None:
            weights["time.second.bias"] = weights["time.second.bias"] + rows[0]
        else:
            weights["label.weight"] = rows[:1].repeat(self.classes + 1, 1)
            if same_classes:
                weights["label.weight"][: len(rows)] = rows[: self.classes + 1]
        self.load_state_dict(self.state_dict() | weights)


class TimeEmbedding(nn.Module):
    """Sines, then cosines, of the step at geometric frequencies, through two linear layers."""

    def __init__(self, width: int, frequency_shift: int) -> None:
        super().__init__()
        self.count, self.frequency_shift = width // 2, frequency_shift
        self.first = nn.Linear(width, 4 * width)
        self.second = nn.Linear(4 * width, 4 * width)

    def forward(self, t: Tensor) -> Tensor:
        index = torch.arange(self.count, dtype=torch.float32, device=t.device)
        angles = t[:, None] * torch.exp(-math.log(10_000) * index / (self.count - self.frequency_shift))
        waves = torch.cat([angles.sin(), angles.cos()], 1).to(self.first.weight.dtype)
        embedding: Tensor = self.second(F.silu(self.first(waves)))
        return embedding


class Block(nn.Module):
    """A residual block shifted by the time embedding, then attention if its level has it."""

    def __init__(
        self, inputs: int, outputs: int, embedding: int, dropout: float, norm: Norm, attention: nn.Module
    ) -> None:
        super().__init__()
        self.norm1 = norm(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.shift = nn.Linear(embedding, outputs)
        self.norm2 = norm(outputs)
        self.dropout = Dropout(dropout)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.attention = attention

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        h = self.conv1(_silu(self.norm1(x))).add_(self.shift(embedding)[:, :, None, None])
        h = self.conv2(self.dropout(_silu(self.norm2(h)))).add_(self.shortcut(x))
        attended: Tensor = self.attention(h)
        return attended


class Attention(nn.Module):
    """Residual self-attention over the positions of a feature map."""

    def __init__(self, width: int, head_width: int, norm: Norm) -> None:
        super().__init__()
        self.head_width = head_width
        self.norm = norm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = (
            self.norm(x).permute(0, 2, 3, 1).flatten(1, 2).contiguous()
        )  # (N, H·W, C), a view when channels are last
        update = self._one_head(tokens) if self.head_width == x.shape[1] else self._heads(tokens)
        return x + update.view(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2)

    def _heads(self, tokens: Tensor) -> Tensor:
        q, k, v = self.qkv(tokens).unflatten(2, (3, -1, self.head_width)).transpose(1, 3).unbind(2)
        return torch.as_tensor(self.out(attention(q, k, v).transpose(1, 2).flatten(2)))

    def _one_head(self, tokens: Tensor) -> Tensor:
        """The key layer folds into the query layer, and the output layer into the value layer.

        The softmax ignores the keys' bias, and passes the values' bias through.
        """
        (to_q, to_k, to_v), (q_bias, _, v_bias) = self.qkv.weight.chunk(3), self.qkv.bias.chunk(3)
        q = F.linear(tokens, to_k.T @ to_q, q_bias @ to_k)
        v = F.linear(tokens, self.out.weight @ to_v, self.out(v_bias))
        return attention(q[:, None], tokens[:, None].to(q.dtype), v[:, None]).squeeze(1)


class DownConv(nn.Conv2d):
    """A stride-2 3×3 convolution."""

    def __init__(self, width: int, *, pad_both: bool) -> None:
        super().__init__(width, width, 3, stride=2, padding=int(pad_both))
        self.pad_both = pad_both

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x if self.pad_both else F.pad(x, (0, 1, 0, 1)))


def _silu(fresh: Tensor) -> Tensor:
    """SiLU of a tensor that nothing else holds, in place unless the backward pass needs it."""
    return F.silu(fresh, inplace=not fresh.requires_grad)


def _initialise_as_published(network: nn.Module) -> None:
    """Xavier-uniform weights and zero biases, with each residual branch and the output starting at zero."""
    # √2 gives the stacked queries, keys and values the spread of three square layers.
    gains = {"conv2": 0, "out": 0, "head": 0, "qkv": math.sqrt(2)}
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight, gains.get(name.rpartition(".")[2], 1))
            nn.init.zeros_(layer.bias)
