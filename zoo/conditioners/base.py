"""The interface of conditioners.

A request is a batch that holds only conditions, such as {"caption": [...]}, so that what a user asks for takes the same
way to the network as what a data set delivers.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from zoo.core.catalogue import register
from zoo.core.markers import interface
from zoo.core.runtime.randomness import Draws
from zoo.datasets.base import Batch, Split

Asked = str | int | Sequence[str | int] | Tensor
"""A class or a sentence, or several, which the samples take in turn."""
Label = Asked | None


@interface("conditioner")
class Conditioner:
    """Turns a batch, or a user's request, into a vector for each example. The null condition is zero.

    Attributes:
        takes: The argument of `sample` that it answers to, if any.
        width: The length of its vectors; 0 if it has none.
        dropout: How often training hides the condition, which guidance needs.
        networks: Its modules by name. The system trains and saves each under that name.
        class_names: The name of each label, if it takes labels.
        smallest_batch: The fewest examples that it can train on.
    """

    takes: Literal["label", "text"] | None = None
    width = 0
    dropout = 0.0
    networks: Mapping[str, nn.Module] = {}
    class_names: Sequence[str] = ()
    smallest_batch = 1

    def embed(self, batch: Batch) -> Tensor:
        """The condition of each example of a batch or a request, (N, width)."""
        raise NotImplementedError

    def sequence(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The same for a network that attends to it: features (N, L, width), and which are not padding (N, L)."""
        vectors = self.embed(batch)[:, None]
        return vectors, vectors.new_ones(vectors.shape[:2], dtype=torch.bool)

    def hidden(self, draws: Draws) -> Tensor:
        """Which examples of a training step get the null condition, (N,)."""
        return draws.uniform(f"{self.takes} dropout") < self.dropout

    def hide(self, condition: Tensor, hidden: Tensor) -> Tensor:
        """What `embed` gave, with the null condition in the hidden rows."""
        return condition.masked_fill(hidden[:, None], 0)

    def request(self, asked: Asked, numbers: range) -> Batch:
        """The request of the samples with these numbers, from a user's `label` or `text`."""
        raise NotImplementedError

    def stand_in(self, uniform: Tensor) -> Batch | None:
        """A request for samples that the user left open, from a number on [0, 1) for each, or else None."""
        return None

    def check(self, example: Batch) -> None:
        """Raises an `ArgumentError` if batches like this one lack what it needs."""

    def prepare(self, split: Split) -> None:
        """Takes what it needs from the training data, before the first step."""

    def attach(self, split: Split) -> None:
        """Readies caches, whenever training starts or resumes."""

    def inherit(self, source: "Conditioner") -> None:
        """Takes over a trained conditioner for fine-tuning, after `prepare`."""
        for name in self.networks.keys() & source.networks.keys():
            self.networks[name].load_state_dict(source.networks[name].state_dict())


@register("conditioner", "none")
class Unconditional(Conditioner):
    """No condition."""
