"""Conditioners on the class of each example."""

from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from zoo.conditioners.base import Asked, Conditioner
from zoo.core.catalogue import register
from zoo.core.errors import ArgumentError, ZooError, suggest
from zoo.core.markers import Fraction, Mark
from zoo.core.runtime.devices import sent
from zoo.datasets.base import Batch, Split

NO_LABEL = -1


class Classes(Conditioner):
    """What every conditioner on labels does: it keeps the names of the classes, and reads a user's `label`.

    A subclass defines `embed`, of the batch's "label".
    """

    takes = "label"

    def __init__(self, classes: int, dropout: float) -> None:
        self.classes, self.dropout = classes, dropout

    def request(self, asked: Asked, numbers: range) -> Batch:
        names = self.class_names or [str(number) for number in range(self.classes)]
        given = asked.tolist() if isinstance(asked, Tensor | np.ndarray) else asked
        several = given if isinstance(given, list | tuple | range) else [given]
        classes = [class_number(each, names) for each in several]
        if not classes:
            raise ZooError("The list of labels is empty.")
        return {"label": torch.tensor([classes[i % len(classes)] for i in numbers])}

    def stand_in(self, uniform: Tensor) -> Batch:
        count = len(self.class_names) or self.classes
        return {"label": (uniform * count).long().clamp(max=count - 1)}

    def check(self, example: Batch) -> None:
        if "label" not in example:
            raise ArgumentError("classes", "this data has no labels to condition on.")

    def prepare(self, split: Split) -> None:
        if not split.classes:
            raise ArgumentError("classes", "the data has no labels. Put each class's images in a subfolder.")
        if len(split.classes) > self.classes:
            raise ArgumentError(
                "classes", f"the data has {len(split.classes)} classes. Set this to {len(split.classes)}."
            )
        self.class_names = list(split.classes)


class ClassNumbers(Classes):
    """The numbers of the classes as they are, for a network that embeds them itself. The null condition is −1."""

    def embed(self, batch: Batch) -> Tensor:
        return torch.as_tensor(batch["label"])

    def hide(self, condition: Tensor, hidden: Tensor) -> Tensor:
        return condition.masked_fill(hidden, NO_LABEL)


class NamedEmbedding(nn.Embedding):
    """A vector for each class, saved with the names of the classes."""

    names: Sequence[str] = ()

    def get_extra_state(self) -> dict[str, Any]:
        return {"names": list(self.names)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.names = state["names"]


@register("conditioner", "labels", example={"width": 8})
class Labels(Classes):
    """A learned vector for each class of the data.

    Args:
        classes: How many classes there is room for.
        width: The length of a vector.
        dropout: How often training hides the label, which guidance needs.
    """

    def __init__(
        self,
        *,
        classes: PositiveInt = 100,
        width: PositiveInt = 64,
        dropout: Annotated[Fraction, Mark.ADJUSTABLE] = 0.1,
    ) -> None:
        super().__init__(classes, dropout)
        self.width, self.table = width, NamedEmbedding(classes, width)
        self.networks = {"labels": self.table}

    @property
    def class_names(self) -> Sequence[str]:
        return self.table.names

    @class_names.setter
    def class_names(self, names: Sequence[str]) -> None:
        self.table.names = names

    def embed(self, batch: Batch) -> Tensor:
        return torch.as_tensor(self.table(sent(batch["label"], self.table.weight.device)))

    @torch.no_grad()
    def inherit(self, source: Conditioner) -> None:
        """A class that the source knows by name keeps its vector."""
        if isinstance(source, Labels):
            for row, name in enumerate(self.class_names):
                if name in source.class_names:
                    self.table.weight[row] = source.table.weight[source.class_names.index(name)]


def class_number(label: object, names: Sequence[str]) -> int:
    """The place of a class among the names. A number is a class's name if any is called that, or else its place."""
    if label in names:
        return names.index(label)
    if isinstance(label, Integral):
        numerals = {int(name): place for place, name in enumerate(names) if name.isdecimal()}
        if int(label) in numerals:
            return numerals[int(label)]
        if len(numerals) < len(names) and 0 <= int(label) < len(names):
            return int(label)
    raise ZooError(f'This model has no class "{label}". {suggest(label, names)}')
