"""A metric."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from zoo.core.catalogue import register
from zoo.metrics.base import Metric, Score, Subject, mean_score
from zoo.systems.images import ImageGenerator


@register("metric", "my_metric", example={"samples": 4})
class MyMetric(Metric):
    """The contrast of samples: the deviation of each one's pixels, ± the standard error of its mean.

    Args:
        samples: How many images to generate.
    """

    applies_to = (ImageGenerator,)

    def __init__(self, *, samples: PositiveInt = 256) -> None:
        self.samples = samples

    def __call__(self, subject: Subject) -> list[Score]:
        system = subject.system
        chunks = (system.sample(len(c), seed=subject.seed, first=c.start) for c in system.chunks(self.samples))
        values = torch.cat([self.measure(images) for images in chunks])
        protocol = {"samples": self.samples, "seed": subject.seed, **system.protocol()}
        return [mean_score("my_metric", values, protocol)]

    @staticmethod
    def measure(images: Tensor) -> Tensor:
        return images.flatten(1).std(1, correction=0)
