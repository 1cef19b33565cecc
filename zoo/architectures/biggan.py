"""The generator of BigGAN-deep (Brock et al., 2019), for inference and for gradients to its input.

It is never trained here, so spectral norms are folded into the weights when they load, and the last
convolution keeps only the 3 channels, of 128, that the published model uses.
"""

from itertools import pairwise
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from zoo.architectures.biggan_checkpoint import read_checkpoint
from zoo.architectures.layers import UpConv
from zoo.architectures.pretrained import Pretrained
from zoo.core.catalogue import register
from zoo.core.errors import ZooError
from zoo.core.markers import Source, interface

MULTIPLIERS = {128: (16, 16, 8, 4, 2, 1), 256: (16, 16, 8, 8, 4, 2, 1), 512: (16, 16, 8, 8, 4, 2, 1, 1)}
ATTENTION_POSITION = 8
STATISTICS = 51
EPSILON = 1e-4


@interface("architecture")
class ClassGenerator(Pretrained):
    """Maps latents (N, latent_dim), class numbers (N,) and a truncation to images (N, 3, size, size)."""

    latent_dim: int
    classes: int
    size: int


@register("architecture", "biggan_deep", example={"width": 4, "latent_dim": 4, "classes": 3})
class BigGANDeep(ClassGenerator):
    """BigGAN-deep, loaded strictly from the layout of pytorch-pretrained-biggan.

    Args:
        size: The side of the images.
        weights: A folder or "hf:owner/name" with pytorch_model.bin and config.json.
        width: Channels of the last feature map.
        latent_dim: The length of z, and of the class embedding.
        classes: How many classes there are.
    """

    def __init__(
        self,
        *,
        size: Literal[128, 256, 512] = 128,
        weights: Source | None = None,
        width: Annotated[int, Field(ge=4, multiple_of=4)] = 128,
        latent_dim: PositiveInt = 128,
        classes: PositiveInt = 1000,
    ) -> None:
        super().__init__()
        self.size, self.weights, self.width, self.latent_dim, self.classes = size, weights, width, latent_dim, classes
        self.plan = [row for a, b in pairwise(MULTIPLIERS[size]) for row in ([False, a, a], [True, a, b])]
        self.embeddings = nn.Linear(classes, latent_dim, bias=False)
        self.gen_z = nn.Linear(2 * latent_dim, 16 * 16 * width)
        self.layers = nn.ModuleList(Block(width * a, width * b, 2 * latent_dim, bool(up)) for up, a, b in self.plan)
        self.layers.insert(ATTENTION_POSITION, Attention(width * self.plan[ATTENTION_POSITION][1]))
        self.bn = Norm(width, condition=None)
        self.conv_to_rgb = nn.Conv2d(width, 3, 3, padding=1)
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    def load_pretrained(self) -> None:
        if self.weights is None:
            raise ZooError('biggan_deep has no "weights". Give a folder with pytorch_model.bin and config.json.')
        config = {
            "output_dim": self.size,
            "z_dim": self.latent_dim,
            "class_embed_dim": self.latent_dim,
            "channel_width": self.width,
            "num_classes": self.classes,
            "layers": self.plan,
            "attention_layer_position": ATTENTION_POSITION,
            "eps": EPSILON,
            "n_stats": STATISTICS,
        }
        shapes = {name: value.shape for name, value in self.state_dict().items() if isinstance(value, Tensor)}
        self.load_state_dict(read_checkpoint(self.weights, config, shapes) | {"_extra_state": {"fetched": True}})

    def forward(self, z: Tensor, label: Tensor, truncation: float) -> Tensor:
        self.fetch()
        condition = torch.cat([z, F.embedding(label, self.embeddings.weight.T)], 1)
        h = self.gen_z(condition).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        for layer in self.layers:
            h = layer(h, condition, truncation) if isinstance(layer, Block) else layer(h)
        return torch.tanh(self.conv_to_rgb(self.bn(h, condition, truncation)).to(z.dtype))


class Norm(nn.Module):
    """Normalisation by stored statistics, a gain and an offset, and ReLU, in two passes over the map."""

    running_means: Tensor
    running_vars: Tensor

    def __init__(self, width: int, condition: int | None) -> None:
        super().__init__()
        self.conditional = condition is not None
        self.register_buffer("running_means", torch.zeros(STATISTICS, width))
        self.register_buffer("running_vars", torch.ones(STATISTICS, width))
        if condition is None:
            self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        else:
            self.scale, self.offset = (nn.Linear(condition, width, bias=False) for _ in range(2))

    def statistics(self, truncation: float) -> tuple[Tensor, Tensor]:
        """Row k belongs to truncation k/50. The published code interpolates between rows backwards."""
        position = truncation * (STATISTICS - 1)
        row = min(int(position), STATISTICS - 2)
        means, variances = self.running_means, self.running_vars
        return means[row].lerp(means[row + 1], position - row), variances[row].lerp(variances[row + 1], position - row)

    def forward(self, h: Tensor, condition: Tensor, truncation: float) -> Tensor:
        mean, variance = self.statistics(truncation)
        gain, offset = (
            (1 + self.scale(condition), self.offset(condition)) if self.conditional else (self.weight, self.bias)
        )
        gain = gain * torch.rsqrt(variance + EPSILON)
        offset = offset - mean * gain
        return torch.addcmul(offset.to(h.dtype)[..., None, None], h, gain.to(h.dtype)[..., None, None]).relu_()


class Block(nn.Module):
    """A bottleneck of four convolutions. Its shortcut keeps the first channels, and doubles if it does."""

    def __init__(self, inputs: int, outputs: int, condition: int, up: bool) -> None:
        super().__init__()
        inner, self.up = inputs // 4, up
        self.bn_0, self.bn_1, self.bn_2, self.bn_3 = (Norm(each, condition) for each in (inputs, inner, inner, inner))
        self.conv_0 = nn.Conv2d(inputs, inner, 1)
        self.conv_1 = UpConv(inner, inner) if up else nn.Conv2d(inner, inner, 3, padding=1)
        self.conv_2 = nn.Conv2d(inner, inner, 3, padding=1)
        self.conv_3 = nn.Conv2d(inner, outputs, 1)

    def forward(self, x: Tensor, condition: Tensor, truncation: float) -> Tensor:
        h = x
        for k in range(4):
            h = self.get_submodule(f"conv_{k}")(self.get_submodule(f"bn_{k}")(h, condition, truncation))
        if not self.up:
            return h.add_(x)
        # Cut with the channels last, or the gradient comes back in the other layout and slows all before it.
        shortcut = x.permute(0, 2, 3, 1)[..., : h.shape[1]].contiguous().permute(0, 3, 1, 2)
        return h.add_(F.interpolate(shortcut, scale_factor=2.0))


class Attention(nn.Module):
    """Self-attention with unscaled logits, whose keys and values are max-pooled 2×2."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv2d(width, width // k, 1, bias=False) for k in (8, 8, 2))
        self.o_conv = nn.Conv2d(width // 2, width, 1, bias=False)
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        maps = (self.theta(x), F.max_pool2d(self.phi(x), 2), F.max_pool2d(self.g(x), 2))
        q, k, v = (each.permute(0, 2, 3, 1).flatten(1, 2) for each in maps)  # (N, positions, channels)
        mixed = ((q @ k.mT).softmax(-1) @ v).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)
        return torch.addcmul(x, self.o_conv(mixed), self.gamma.to(x.dtype))
