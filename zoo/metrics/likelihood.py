"""The variational bound of a diffusion model on the negative log-likelihood."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError
from zoo.core.runtime.progress import progress
from zoo.core.runtime.randomness import SampleNoise, derive_seed
from zoo.datasets.base import SplitName, chosen_rows
from zoo.metrics.base import Metric, Score, Subject, mean_score
from zoo.schedules.base import GaussianSchedule, Variance
from zoo.spaces.standard import Pixels
from zoo.systems.diffusion import ImageDiffusion

GOLDEN = (math.sqrt(5) - 1) / 2


@register("metric", "bits_per_dim", example={"samples": 4, "terms": 2})
class BitsPerDim(Metric):
    """The bound of Ho et al. (2020), eq. 5 and 13, in bits per dimension, ± its standard error.

    It sums the prior's KL, a KL for each step t ≥ 2, and a discretised Gaussian decoder at t = 1. To save
    time, the steps t ≥ 2 are split into bands, and each image stands in one random step for each band. That
    estimate is unbiased, and with `terms` at T or more it is the full sum. The error treats the images' steps as
    independent, which overstates it. Labels are not given to the model.

    Args:
        samples: How many images to score, at most.
        terms: Calls of the network for each image, the decoder's included.
        split: The split that the images come from.
        variance: The variance of the model's reverse steps.
        clip: Clip the estimate of x_0 to [−1, 1].
    """

    applies_to = (ImageDiffusion,)
    score_names = ("bits_per_dim",)

    def __init__(
        self,
        *,
        samples: Annotated[int, Field(ge=2)] = 1000,
        terms: Annotated[int, Field(ge=2)] = 8,
        split: SplitName = "test",
        variance: Variance = "large",
        clip: bool = True,
    ) -> None:
        self.samples, self.terms, self.split, self.variance, self.clip = samples, terms, split, variance, clip

    def check(self, system: object) -> None:
        super().check(system)
        if isinstance(system, ImageDiffusion) and not isinstance(system.space, Pixels):
            raise ArgumentError("type", "it bounds the likelihood of pixels, and this system models another space.")

    def fetch(self, subject: Subject) -> None:
        subject.split(self.split)

    def __call__(self, subject: Subject) -> list[Score]:
        system, split = subject.system, subject.split(self.split)
        rows, bounds = chosen_rows(len(split), self.samples), []
        with progress("bits/dim", len(rows)) as advance:
            for chunk in system.chunks(len(rows)):
                images = split.batch(rows[chunk.start : chunk.stop])["image"]
                bounds.append(self.per_image(system, images, seed=subject.seed, first=chunk.start))
                advance(len(chunk))
        drawn = {"samples": len(rows), "seed": subject.seed, "precision": "fp32", "data": split.fingerprint[:16]}
        return [mean_score("bits_per_dim", torch.cat(bounds), vars(self) | drawn)]

    def per_image(self, system: ImageDiffusion, images: Tensor, *, seed: int = 0, first: int = 0) -> Tensor:
        """The bound (N,) for images (N, C, H, W) whose values are bytes mapped to [−1, 1]."""
        schedule, x0 = system.schedule, system.accept(images)
        noise = SampleNoise(seed, range(first, first + len(x0)), x0.shape[1:], x0.device)
        clean = x0.cpu().double()
        nats = _prior(schedule, clean)
        for steps, chances in _bands(schedule.steps, self.terms):
            # From a random start, golden-ratio strides spread the images evenly over the band.
            start = np.random.default_rng(derive_seed(seed, "band", steps[0])).random()
            quantiles = (start + GOLDEN * np.arange(first, first + len(x0))) % 1
            picks = np.searchsorted(chances.cumsum()[:-1], quantiles)
            t = torch.from_numpy(steps[picks])
            on_device = t.to(x0.device)
            xt = schedule.diffuse(x0, on_device, noise())
            with system.inference(), torch.autocast(x0.device.type, enabled=False):
                estimate = system.converted(system.predict(xt, on_device), "x0", xt, on_device)
            estimate = (estimate.clamp(-1, 1) if self.clip else estimate).cpu().double()
            if steps[0] == 1:
                nats += _decoder(schedule, clean, estimate)
            else:
                nats += _step_kl(schedule, clean, estimate, t, self.variance) / torch.from_numpy(chances[picks])
        return nats / math.log(2)


def _bands(total: int, terms: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Splits 1 … T into bands, with the chance of each step within its band. The first holds t = 1 alone.

    The KL of step t falls roughly as 1/t, so the bands are even in ln t, and the chances follow 1/t.
    """
    edges = np.arange(2, total + 2) if terms >= total else np.geomspace(2, total + 1, terms).round().astype(int)
    bands = np.split(np.arange(1, total + 1), np.unique(edges)[:-1] - 1)
    return [(steps, (1 / steps) / (1 / steps).sum()) for steps in bands]


def _prior(schedule: GaussianSchedule, x0: Tensor) -> Tensor:
    """KL(q(x_T | x_0) ‖ the prior) per dimension."""
    scale = schedule.prior(x0.new_ones(()), schedule.steps)
    signal, noise = schedule.signal[-1] / scale, schedule.noise[-1] / scale
    return (signal**2 * x0.square().flatten(1).mean(1) + noise**2 - 1) / 2 - noise.log()


def _step_kl(schedule: GaussianSchedule, x0: Tensor, estimate: Tensor, t: Tensor, variance: Variance) -> Tensor:
    """KL(q(x_{t−1} | x_t, x_0) ‖ p(x_{t−1} | x_t)) per dimension."""
    posterior = schedule.posterior(t, t - 1)
    model: Tensor = getattr(posterior, variance)
    ratio = posterior.small / model
    gap = posterior.clean**2 * (x0 - estimate).square().flatten(1).mean(1)
    return (ratio - 1 - ratio.log() + gap / model) / 2


def _decoder(schedule: GaussianSchedule, x0: Tensor, estimate: Tensor) -> Tensor:
    """−ln p(x_0 | x_1) per dimension, over bins of half-width 1/255 that are open-ended at ±1.

    The posterior's variance is zero at t = 1 so, as in the authors' code, that of t = 2 stands in, and no
    bin's probability counts as less than 1e-12.
    """
    sigma = schedule.posterior(2, 1).small.sqrt()
    upper = torch.where(x0 > 0.999, 1, torch.special.ndtr((x0 - estimate + 1 / 255) / sigma))
    lower = torch.where(x0 < -0.999, 0, torch.special.ndtr((x0 - estimate - 1 / 255) / sigma))
    return -(upper - lower).clamp(min=1e-12).log().flatten(1).mean(1)
