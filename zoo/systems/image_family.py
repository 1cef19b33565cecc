"""What the families' generators of images share: requests, and the samples that are scored and previewed."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from zoo.conditioners.base import Conditioner, Label
from zoo.datasets.base import Batch, Split
from zoo.losses.base import Term
from zoo.spaces.base import ImageSpace, Space
from zoo.systems.base import Phase
from zoo.systems.family import Family
from zoo.systems.images import ImageGenerator, LatentGenerator


class ImageFamily(Family, ImageGenerator):
    """A system that makes images under a conditioner.

    A subclass defines `draw`.
    """

    def __init__(
        self, *, space: Space, conditioner: Conditioner, losses: Mapping[str, Term], phases: Sequence[Phase]
    ) -> None:
        assert isinstance(space, ImageSpace)
        super().__init__(space=space, conditioner=conditioner, losses=losses, phases=phases)
        self.size, self.channels, self.needs_conditions = space.size, space.channels, conditioner.takes == "text"

    def draw(self, request: Batch | None, numbers: range, seed: int) -> Tensor:
        """The samples of a seed with these numbers, for a request that has a row for each."""
        raise NotImplementedError

    def sample(
        self, n: int | None = None, *, seed: int = 0, first: int = 0, label: Label = None, text: Label = None
    ) -> Tensor:
        """Draws images.

        Args:
            n: How many. By default, one for each sentence, or 16.
            seed: Sample i of a seed has the same noise whatever it is asked to show, and for any `n`.
            first: The number of the first sample.
            label: A class by name or number, or several, which the samples take in turn.
            text: A sentence, or several, likewise.
        """
        numbers = self.numbers(n, first, text)
        return self.draw(self.request(numbers, label=label, text=text), numbers, seed)

    def sample_for(self, split: Split | None, numbers: range, seed: int) -> Tensor:
        if split and self.needs_conditions:
            return self.draw(split.texts(np.array(numbers)), numbers, seed)
        # Guidance acts only on a request, so a guided model of classes draws each in turn.
        label = self.class_names if self.is_guided and self.class_names else None
        return self.draw(self.request(numbers, label=label), numbers, seed)

    def draw_twice(self, request: Batch, numbers: range, seed: int) -> tuple[Tensor, Tensor]:
        """Two sets of samples for one request, which differ in their noise alone."""
        both, count = range(2 * numbers.start, 2 * numbers.stop), len(numbers)
        return self.draw(request, both[:count], seed), self.draw(request, both[count:], seed)

    def shown_request(self, batch: Batch, numbers: range) -> Batch | None:
        """What a preview asks for: each class in turn, or else the conditions of the examples that it is given."""
        if self.conditioner.takes == "label":
            return self.request(numbers, label=self.class_names or None)
        return {name: values[: len(numbers)] for name, values in batch.items()} if self.is_conditional else None

    def preview(self, batch: Batch) -> Mapping[str, Tensor]:
        return {"samples": self.draw(self.shown_request(batch, range(16)), range(16), 0)}


class LatentFamily(ImageFamily, LatentGenerator):
    """One whose images are a differentiable function of a latent, and of the conditioner's vector."""

    def condition(self, z: Tensor, label: Label = None, first: int = 0) -> Tensor | None:
        asked = {"text": label} if self.conditioner.takes == "text" else {"label": label}
        request = self.completed(self.request(range(first, first + len(z)), **asked), self.digits(z))
        if request is None:
            return None
        with self.inference():
            return self.embedded(request)
