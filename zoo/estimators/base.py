"""The interface of estimators."""

from torch import Tensor

from zoo.core.markers import interface


@interface("estimator")
class Estimator:
    """Turns a critic's scores into a quantity that rises with the mutual information."""

    def negatives(self, batch_size: int) -> int:
        """How many mismatched pairs it wants for each matched one: from 1 to batch_size − 1."""
        return 1

    def __call__(self, positive: Tensor, negative: Tensor) -> Tensor:
        """A scalar, from the scores of matched pairs (N, positions) and mismatched ones (K, N, positions)."""
        raise NotImplementedError
