"""Scores that compare generated images with real ones, through a feature network."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt
from torch import Tensor

from zoo.architectures.features import FeatureNetwork
from zoo.core.catalogue import register
from zoo.core.markers import Default
from zoo.datasets.base import SplitName
from zoo.metrics import statistics
from zoo.metrics.base import Metric, NotMeasurableError, Score, Subject
from zoo.metrics.extraction import PUBLISHED_SAMPLES, ImageFiles, generated_features, real_features
from zoo.systems.images import ImageGenerator

Network = Annotated[FeatureNetwork, Default({"type": "fid_inception"})]
Samples = Annotated[int, Field(ge=2)]

RELIABLE_SAMPLES = 10_000
EXAMPLE = {"network": {"type": "timm_features", "model": "test_resnet.r160_in1k", "size": 32}}


class FeatureMetric(Metric):
    """A score of the features of samples, which are rounded to bytes as if they had been saved.

    Args:
        network: The feature network.
        samples: How many images to generate. As many real ones are used, and all of them from 50,000 on.
        split: The split of the real images.
    """

    applies_to = (ImageGenerator, ImageFiles)

    def __init__(self, *, network: Network, samples: Samples = 50_000, split: SplitName = "train") -> None:
        self.network, self.samples, self.split = network, samples, split

    def fetch(self, subject: Subject) -> None:
        subject.split(self.split)
        self.network.fetch()

    def features(self, subject: Subject, at_least: int) -> tuple[Tensor, Tensor, dict[str, Any]]:
        """The pooled features of the real and of the generated images, and the protocol so far."""
        self.fetch(subject)
        real = real_features(subject, self.network, self.samples, self.split).pooled
        _require(len(real), at_least, "real images")
        fake = generated_features(subject, self.network, self.samples, self.split).pooled
        _require(len(fake), at_least, "samples")
        against = {"real_samples": len(real), "split": self.split, "data": subject.split(self.split).fingerprint[:16]}
        return real, fake, self.protocol(subject, len(fake)) | against

    def protocol(self, subject: Subject, samples: int) -> dict[str, Any]:
        drawn = {"size": subject.system.size, "samples": samples, "seed": subject.seed}
        return {**self.network.protocol, **drawn, **subject.system.protocol()}

    def named(self, published: str, plain: str, samples: int, *, usual_settings: bool = True) -> str:
        """The published name under the published protocol, and otherwise one that shows the network."""
        citable = self.network.standard and samples == PUBLISHED_SAMPLES and usual_settings
        return published if citable else f"{plain}[{self.network.label}]"


@register("metric", "frechet", example=EXAMPLE)
class Frechet(FeatureMetric):
    """The Fréchet distance between Gaussians fitted to the features (Heusel et al., 2017). Lower is better.

    It is called FID with the standard Inception network and 50,000 samples.
    """

    score_names = ("frechet", "FID")

    def __call__(self, subject: Subject) -> list[Score]:
        real, fake, protocol = self.features(subject, at_least=2)
        fewest, width = min(len(real), len(fake)), real.shape[1]
        caveats = _few(fewest, "it is biased upwards")
        if fewest <= width:
            caveats += (f"the covariance of {width:,} features from {fewest:,} images is singular",)
        name = self.named("FID", "frechet", len(fake))
        return [Score(name, statistics.frechet_distance(real, fake), protocol, caveats=caveats)]


@register("metric", "kid", example=EXAMPLE)
class KID(FeatureMetric):
    """The kernel distance of Bińkowski et al. (2018), ± its deviation over subsets. Lower is better.

    It is unbiased at any number of samples, and so may be slightly negative.

    Args:
        subsets: How many random subsets to average over.
        subset_size: The images in each.
    """

    score_names = ("kid", "KID")

    def __init__(
        self,
        *,
        network: Network,
        samples: Samples = 50_000,
        split: SplitName = "train",
        subsets: PositiveInt = 100,
        subset_size: Samples = 1000,
    ) -> None:
        super().__init__(network=network, samples=samples, split=split)
        self.subsets, self.subset_size = subsets, subset_size

    def __call__(self, subject: Subject) -> list[Score]:
        real, fake, protocol = self.features(subject, at_least=4)
        fewest = min(len(real), len(fake))
        size, caveats = min(self.subset_size, fewest // 2), []
        if size < self.subset_size:  # subsets that held nearly every image would show no spread
            caveats.append(f"with only {fewest:,} images, subsets hold {size:,} instead of {self.subset_size:,}")
        value, spread = statistics.kernel_distance(real, fake, self.subsets, size, subject.seed)
        name = self.named("KID", "kid", len(fake), usual_settings=(self.subsets, size) == (100, 1000))
        return [Score(name, value, protocol | {"subsets": self.subsets, "subset_size": size}, spread, tuple(caveats))]


@register("metric", "inception_score", example=EXAMPLE)
class InceptionScore(FeatureMetric):
    """exp(mean KL(p(class | x) ‖ p(class))), ± its deviation over splits (Salimans et al., 2016).

    Higher is better. It looks at no real images.

    Args:
        split: The split that captions come from, for a system that draws from text.
        splits: How many equal parts the samples are scored in.
    """

    score_names = ("inception_score", "Inception Score")

    def __init__(
        self, *, network: Network, samples: Samples = 50_000, split: SplitName = "test", splits: PositiveInt = 10
    ) -> None:
        super().__init__(network=network, samples=samples, split=split)
        self.splits = splits

    def fetch(self, subject: Subject) -> None:
        self.network.fetch()

    def __call__(self, subject: Subject) -> list[Score]:
        self.fetch(subject)
        logits = generated_features(subject, self.network, self.samples, self.split).logits
        if not logits.shape[1]:
            raise NotMeasurableError(f"{self.network.label} has no classifier. Choose a network with one.")
        _require(len(logits), 2 * self.splits, "samples")
        value, spread = statistics.inception_score(logits, self.splits, subject.seed)
        name = self.named("Inception Score", "inception_score", len(logits), usual_settings=self.splits == 10)
        protocol = self.protocol(subject, len(logits)) | {"splits": self.splits}
        return [Score(name, value, protocol, spread, _few(len(logits), "it is biased downwards"))]


@register("metric", "precision_recall", example=EXAMPLE)
class PrecisionRecall(FeatureMetric):
    """The share of samples that lie among real images, and the reverse (Kynkäänniemi et al., 2019).

    Args:
        neighbours: The k whose nearest-neighbour distance gives each image its surroundings.
    """

    score_names = ("precision", "recall")

    def __init__(
        self, *, network: Network, samples: Samples = 10_000, split: SplitName = "train", neighbours: PositiveInt = 3
    ) -> None:
        super().__init__(network=network, samples=samples, split=split)
        self.neighbours = neighbours

    def __call__(self, subject: Subject) -> list[Score]:
        real, fake, protocol = self.features(subject, at_least=self.neighbours + 1)
        protocol["neighbours"] = self.neighbours
        caveats = _few(min(len(real), len(fake)), "the surroundings are wide, which flatters it")
        return [
            Score(f"{name}[{self.network.label}]", statistics.coverage(*pair, self.neighbours), protocol, None, caveats)
            for name, pair in {"precision": (fake, real), "recall": (real, fake)}.items()
        ]


def _require(count: int, at_least: int, what: str) -> None:
    if count < at_least:
        raise NotMeasurableError(f"it needs at least {at_least} {what}, and there are {count}.")


def _few(count: int, effect: str) -> tuple[str, ...]:
    return (f"with only {count:,} images {effect}; compare it at equal counts",) if count < RELIABLE_SAMPLES else ()
