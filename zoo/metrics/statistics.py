"""Statistics of feature sets (N, width), on torchmetrics where it has them.

The features are whole already, so torchmetrics must not gather them over processes.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from zoo.core.runtime.randomness import seeded

ROWS = 2048


class _Given(nn.Identity):
    """Stands in for torchmetrics' network, which would resize and round the images in its own way."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.num_features = width


def frechet_distance(real: Tensor, fake: Tensor) -> float:
    """‖μ_1 − μ_2‖² + tr(Σ_1 + Σ_2 − 2·(Σ_1·Σ_2)^½), from Heusel et al. (2017), eq. 6."""
    from torchmetrics.image.fid import FrechetInceptionDistance

    return max(
        float(_compared(FrechetInceptionDistance(_Given(real.shape[1]), sync_on_compute=False), real, fake)), 0.0
    )


def kernel_distance(real: Tensor, fake: Tensor, subsets: int, subset_size: int, seed: int) -> tuple[float, float]:
    """The mean and deviation, over subsets, of the unbiased MMD² under the kernel (x·y/width + 1)³."""
    from torchmetrics.image.kid import KernelInceptionDistance

    with _repeatable(seed):
        mean, spread = _compared(
            KernelInceptionDistance(_Given(real.shape[1]), subsets, subset_size, sync_on_compute=False), real, fake
        )
    return float(mean), float(spread)


def inception_score(logits: Tensor, splits: int, seed: int) -> tuple[float, float]:
    """The mean and deviation, over equal splits, of exp(mean KL(p(class | x) ‖ p(class)))."""
    from torchmetrics.image.inception import InceptionScore

    with _repeatable(seed):
        metric = InceptionScore(_Given(logits.shape[1]), splits, sync_on_compute=False)
        metric.update(logits[: len(logits) - len(logits) % splits].double())  # or its last split is a stub
        mean, spread = metric.compute()
    # torchmetrics gives the sample deviation; the published code gives the population one.
    return float(mean), float(spread) * ((splits - 1) / splits) ** 0.5 if splits > 1 else 0.0


def coverage(points: Tensor, support: Tensor, neighbours: int) -> float:
    """The share of `points` within some support point's distance to its k-th nearest neighbour."""
    support, points = support.double(), points.double()
    radii = torch.cat([torch.cdist(rows, support).kthvalue(neighbours + 1).values for rows in support.split(ROWS)])
    inside = torch.cat([(torch.cdist(rows, support) <= radii).any(1) for rows in points.split(ROWS)])
    return float(inside.double().mean())


def _compared(metric: Any, real: Tensor, fake: Tensor) -> Any:
    for features, is_real in ((real, True), (fake, False)):
        for rows in features.split(ROWS):
            metric.update(rows.double(), real=is_real)
    return metric.compute()


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """torchmetrics shuffles with the global generator, and warns that it keeps the features."""
    with seeded(seed, "subsets"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*will save all extracted features")
        warnings.filterwarnings("ignore", ".*degrees of freedom")  # the spread of a single split
        yield
