"""A conditioner. One that learns lists its modules in `networks`, and the system trains and saves them."""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from zoo.conditioners.labels import Classes
from zoo.core.catalogue import register
from zoo.core.markers import Fraction
from zoo.datasets.base import Batch


@register("conditioner", "my_name")
class MyName(Classes):
    """Each class as a one-hot vector.

    Args:
        classes: How many classes there is room for.
        dropout: How often training hides the label, which guidance needs.
    """

    def __init__(self, *, classes: PositiveInt = 10, dropout: Fraction = 0.1) -> None:
        super().__init__(classes, dropout)
        self.width = classes

    def embed(self, batch: Batch) -> Tensor:
        return F.one_hot(batch["label"], self.width).to(torch.float32)
