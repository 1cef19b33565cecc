"""The generator and the encoder of O-GAN (Su, 2019), in the style of DCGAN."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Annotated, Literal, TypeVar

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm as spectrally_normalised

from zoo.architectures.adversarial import Encoder, Generator, joined
from zoo.core.catalogue import register
from zoo.core.markers import Default, Probability
from zoo.kernels.strided import DoublingConv, HalvingConv

Size = Annotated[Literal[16, 32, 64, 128, 256], Default("${data.size}")]
Channels = Annotated[PositiveInt, Default("${data.channels}")]
LatentDim = Annotated[int, Field(ge=3)]
Kernel = Literal[4, 5]
Layer = TypeVar("Layer", bound=nn.Linear | nn.Conv2d | nn.ConvTranspose2d)

EXAMPLE = {"size": 16, "channels": 3, "latent_dim": 8, "width": 4}
LATENT_DIM = 128
NORM_EPSILON = 1e-3


@register("architecture", "dcgan_generator", example=EXAMPLE)
class DCGANGenerator(Generator):
    """A linear layer to 4×4, then stride-2 transposed convolutions that halve the width.

    Self-modulation (Chen et al., 2019) gives each normalisation as BN(h)·(1 + γ(z)) + β(z). A condition is
    joined to z.

    Args:
        size: The side of the images.
        channels: Channels of the images.
        latent_dim: The length of z.
        width: Channels of the largest feature map. The paper's 64 gives 8·size at 4×4.
        kernel: The side of the kernels: 5 in the paper's first version, 4 in its later one.
        normalization: Self-modulated batch normalisation, or the plain sort.
        momentum: The weight of each batch in the running statistics.
    """

    def __init__(
        self,
        *,
        size: Size,
        channels: Channels,
        latent_dim: LatentDim = LATENT_DIM,
        width: PositiveInt = 64,
        kernel: Kernel = 4,
        normalization: Literal["self_modulated", "batch"] = "self_modulated",
        momentum: Probability = 0.01,
    ) -> None:
        super().__init__()
        self.size, self.channels, self.latent_dim = size, channels, latent_dim
        self.widths, self.kernel = _widths(size, width)[::-1], kernel
        self.modulated, self.momentum = normalization == "self_modulated", momentum
        self._build(latent_dim)

    def serve(self, condition_width: int) -> None:
        if condition_width:
            self._build(self.latent_dim + condition_width)

    def _build(self, length: int) -> None:
        self.project = _initialised(nn.Linear(length, 16 * self.widths[0]))
        self.convs = nn.ModuleList(
            _initialised(DoublingConv(inputs, outputs, self.kernel))
            for inputs, outputs in pairwise([*self.widths, self.channels])
        )
        self.norms = nn.ModuleList(
            SelfModulatedNorm(each, length, self.momentum)
            if self.modulated
            else PlainNorm(each, NORM_EPSILON, self.momentum)
            for each in self.widths
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, z: Tensor, condition: Tensor | None = None) -> Tensor:
        z = joined(z, condition)
        h = self.project(z).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        for norm, conv in zip(self.norms, self.convs, strict=True):
            h = conv(norm(h, z).relu_())
        return torch.tanh(h.to(z.dtype))


@register("architecture", "dcgan_encoder", example=EXAMPLE)
class DCGANEncoder(Encoder):
    """Stride-2 convolutions that double the width down to 4×4, then a linear layer with no activation.

    Args:
        size: The side of the images.
        channels: Channels of the images.
        latent_dim: The length of the code; null takes that of the generator's latents.
        width: Channels of the first feature map.
        kernel: The side of the kernels.
        normalization: After each convolution but the first. A gradient penalty needs "layer" or "none",
            since batch statistics tie the samples' gradients together.
        momentum: The weight of each batch in the running statistics.
        spectral_norm: Divide each weight by its largest singular value (Miyato et al., 2018).
    """

    def __init__(
        self,
        *,
        size: Size,
        channels: Channels,
        latent_dim: Annotated[LatentDim | None, Default("${system.generator.latent_dim}")] = None,
        width: PositiveInt = 64,
        kernel: Kernel = 4,
        normalization: Literal["batch", "layer", "none"] = "batch",
        momentum: Probability = 0.01,
        spectral_norm: bool = False,
    ) -> None:
        super().__init__()
        self.size, self.channels, self.latent_dim = size, channels, latent_dim or LATENT_DIM
        self.follows_generator, self.spectral_norm = latent_dim is None, spectral_norm
        widths = _widths(size, width)
        norms: dict[str, Callable[[int], nn.Module]] = {
            "batch": partial(nn.BatchNorm2d, eps=NORM_EPSILON, momentum=momentum),
            "layer": partial(nn.GroupNorm, 1, eps=NORM_EPSILON),
            "none": nn.Identity,
        }
        self.convs = nn.ModuleList(
            _initialised(HalvingConv(inputs, outputs, kernel)) for inputs, outputs in pairwise([channels, *widths])
        )
        self.norms = nn.ModuleList([nn.Identity(), *map(norms[normalization], widths[1:])])
        self.project = _initialised(nn.Linear(16 * widths[-1], self.latent_dim))
        self.to(memory_format=torch.channels_last)
        for layer in [*self.convs, self.project] if spectral_norm else []:
            spectrally_normalised(layer)

    def serve(self, latent_dim: int) -> None:
        if self.follows_generator:
            self.latent_dim, self.project = latent_dim, _initialised(nn.Linear(self.hidden_dim, latent_dim))
            if self.spectral_norm:
                spectrally_normalised(self.project)

    @property
    def hidden_dim(self) -> int:
        return self.project.in_features

    def forward(self, images: Tensor) -> Tensor:
        return self.with_hidden(images)[0]

    def with_hidden(self, images: Tensor) -> tuple[Tensor, Tensor]:
        h = images.contiguous(memory_format=torch.channels_last)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            h = F.leaky_relu_(norm(conv(h)), 0.2)
        hidden = h.permute(0, 2, 3, 1).flatten(1)
        return self.project(hidden).to(images.dtype), hidden


class PlainNorm(nn.BatchNorm2d):
    """Batch normalisation that takes z and ignores it."""

    def forward(self, h: Tensor, z: Tensor | None = None) -> Tensor:
        return super().forward(h)


class SelfModulatedNorm(nn.Module):
    """BN(h)·(1 + γ(z)) + β(z), where γ and β are separate two-layer networks."""

    def __init__(self, width: int, latent_dim: int, momentum: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(width, NORM_EPSILON, momentum, affine=False)
        self.gamma, self.beta = (
            nn.Sequential(_xavier(latent_dim, latent_dim), nn.ReLU(), _xavier(latent_dim, width)) for _ in range(2)
        )

    def forward(self, h: Tensor, z: Tensor) -> Tensor:
        modulated: Tensor = self.norm(h) * (1 + self.gamma(z))[:, :, None, None]
        return modulated.add_(self.beta(z)[:, :, None, None])


def _widths(size: int, width: int) -> list[int]:
    """From the map of half the image's side to the 4×4 one."""
    return [width << level for level in range(size.bit_length() - 3)]


def _initialised(layer: Layer) -> Layer:
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


def _xavier(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
