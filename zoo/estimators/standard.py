"""The estimators of Deep InfoMax (Hjelm et al., 2019)."""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.estimators.base import Estimator


@register("estimator", "jensen_shannon")
class JensenShannon(Estimator):
    """mean[−softplus(−T(matched))] − mean[softplus(T(mismatched))], their eq. 4.

    It is not in nats: it is −2·ln 2 for a critic that knows nothing, and saturates at 0 for a perfect one.
    """

    def __call__(self, positive: Tensor, negative: Tensor) -> Tensor:
        return -F.softplus(-positive).mean() - F.softplus(negative).mean()


@register("estimator", "info_nce")
class InfoNCE(Estimator):
    """mean[T(matched) − ln mean exp T], over a matched pair and its K mismatched ones: their eq. 5.

    It is a lower bound in nats: 0 for a critic that knows nothing, and it saturates at ln(K + 1).

    Args:
        negatives: K, up to one less than the batch. The critics' work grows with K + 1.
    """

    def __init__(self, *, negatives: PositiveInt = 7) -> None:
        self.most = negatives

    def negatives(self, batch_size: int) -> int:
        return min(self.most, batch_size - 1)

    def __call__(self, positive: Tensor, negative: Tensor) -> Tensor:
        scores = torch.cat([positive[None], negative])
        return scores.log_softmax(0)[0].mean() + math.log(len(scores))
