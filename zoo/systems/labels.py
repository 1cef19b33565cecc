"""Class labels as users give them."""

from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor

from zoo.core.errors import ZooError, suggest

Label = str | int | Sequence[str | int] | Tensor | None
"""A class by name or number, or several, which the samples take in turn."""


def class_numbers(label: Label, names: Sequence[str], n: int, first: int = 0) -> Tensor:
    """The class of each of the samples `first` to `first + n − 1`."""

    def number(item: str | int) -> int:
        if item in names:
            return names.index(str(item))
        if isinstance(item, Integral) and 0 <= int(item) < len(names):
            return int(item)
        raise ZooError(f'This model has no class "{item}". {suggest(item, names)}')

    given = label.tolist() if label is not None and hasattr(label, "tolist") else label
    numbers = [number(item) for item in ([given] if isinstance(given, str | int) else given or [])]
    if not numbers:
        raise ZooError("The list of labels is empty.")
    return torch.tensor([numbers[i % len(numbers)] for i in range(first, first + n)])
