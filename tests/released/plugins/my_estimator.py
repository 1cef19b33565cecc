"""An estimator of mutual information."""

import math

from torch import Tensor
from zoo.core.catalogue import register
from zoo.estimators.base import Estimator


@register("estimator", "my_estimator")
class MyEstimator(Estimator):
    """mean T(matched) − ln mean exp T(mismatched): the bound of Donsker and Varadhan, in nats."""

    def __call__(self, positive: Tensor, negative: Tensor) -> Tensor:
        return positive.mean() - negative.flatten().logsumexp(0) + math.log(negative.numel())
