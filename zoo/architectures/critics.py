"""Critics that score whether a feature map h came from a vector y, after Deep InfoMax (Hjelm et al., 2019).

The paper that adds them to StackGAN gives their layers but not their sizes, so the sizes are ours.
"""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.core.catalogue import register
from zoo.core.markers import interface


@interface("architecture")
class CriticFactory:
    """Makes a critic, once the shapes of its inputs are known.

    The critic maps h (N, channels, side, side), y (N, length) and K to scores (K + 1, N, positions). Row k
    pairs each h with the y that is k places further along the batch, so row 0 holds the matched pairs.
    """

    def __call__(self, channels: int, side: int, length: int) -> nn.Module:
        raise NotImplementedError


@register("architecture", "global_critic")
class GlobalCritic(CriticFactory):
    """One score for a pair: stride-2 convolutions on h, flattened, joined with y, and three linear layers.

    Args:
        convolutions: The width of each 4×4 stride-2 convolution.
        width: The width of the hidden linear layers.
    """

    def __init__(self, *, convolutions: tuple[PositiveInt, ...] = (64, 32, 32), width: PositiveInt = 512) -> None:
        self.convolutions, self.width = convolutions, width

    def __call__(self, channels: int, side: int, length: int) -> nn.Module:
        widths = (channels, *self.convolutions)
        if not (remaining := side >> len(self.convolutions)):
            raise ValueError(f"the global critic has too many convolutions for a map of side {side}. Drop some.")
        layers = [layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.ReLU(inplace=True))]
        summary = nn.Sequential(*layers, nn.Flatten(), nn.Unflatten(1, (1, -1)))
        return PairScorer(summary.to(memory_format=torch.channels_last), widths[-1] * remaining**2, length, self.width)


@register("architecture", "local_critic")
class LocalCritic(CriticFactory):
    """A score for each position of h: three 1×1 convolutions on its features joined with y.

    Args:
        width: The width of the hidden layers.
        positions: Score only this many positions, drawn anew at each step, which keeps the estimate unbiased.
    """

    def __init__(self, *, width: PositiveInt = 512, positions: PositiveInt | None = None) -> None:
        self.width, self.positions = width, positions

    def __call__(self, channels: int, side: int, length: int) -> nn.Module:
        return PairScorer(Positions(self.positions), channels, length, self.width)


class Positions(nn.Module):
    """A feature map as (N, positions, channels): all of them or, in training, a random choice."""

    def __init__(self, count: int | None) -> None:
        super().__init__()
        self.count = count

    def forward(self, h: Tensor) -> Tensor:
        features = h.permute(0, 2, 3, 1).flatten(1, 2)
        if self.count is None or not self.training:
            return features
        return features.index_select(1, torch.randperm(features.shape[1], device=h.device)[: self.count])


class PairScorer(nn.Module):
    """Three linear layers on [features, y].

    The first is split into a part for each, so y is never tiled and each part serves all the pairings.
    """

    def __init__(self, features: nn.Module, inputs: int, length: int, width: int) -> None:
        super().__init__()
        self.features, self.first = features, nn.Linear(inputs + length, width)
        self.rest = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, 1))

    def forward(self, h: Tensor, y: Tensor, negatives: int) -> Tensor:
        features = self.features(h)  # (N, positions, inputs)
        for_features, for_y = self.first.weight.split([features.shape[2], y.shape[1]], 1)
        from_features, from_y = features @ for_features.T, nn.functional.linear(y, for_y, self.first.bias)
        # Rotated, not shuffled: a shuffle would pair one sample in each batch with itself.
        hidden = ((from_features + from_y.roll(-k, 0)[:, None]).relu_() for k in range(negatives + 1))
        scores = torch.stack([self.rest(each.flatten(0, 1)) for each in hidden])
        return scores.view(negatives + 1, *features.shape[:2]).to(y.dtype)
