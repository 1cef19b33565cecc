"""What the families of systems share: a conditioner, and a form that follows from their space."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from zoo.conditioners.base import Conditioner, Label
from zoo.conditioners.guidance import Guidance
from zoo.core.errors import ArgumentError, ZooError, blaming
from zoo.core.runtime.progress import note, progress
from zoo.core.specs.building import create
from zoo.datasets.base import Batch, Dataset, Split
from zoo.losses.base import Term
from zoo.spaces.base import Space
from zoo.systems.base import Phase, System

SamplerLike = Any
"""A sampler, its name, or its entry."""


class Formed(System):
    """A system that is built as the one of its subclasses that `models` its space, and so has that one's abilities.

    Attributes:
        models: The sort of space that a form is for.
        example: A tiny spec of a form that the registered example does not build, for the contracts.
    """

    models: ClassVar[type[Space] | None] = None
    example: ClassVar[Mapping[str, Any]] = {}

    def __new__(cls, **slots: Any) -> Self:
        if cls.models is not None:
            return super().__new__(cls)
        space = cls.space_of(slots)
        forms = [form for form in cls.__subclasses__() if form.models and isinstance(space, form.models)]
        if not forms:
            raise ArgumentError("type", f"this system has no form for a {type(space).__name__}.")
        return super().__new__(forms[0])

    @staticmethod
    def space_of(slots: Mapping[str, Any]) -> Space:
        """The space, among the arguments of its constructor."""
        space: Space = slots["space"]
        return space


class Family(System):
    """A generator with a conditioner, whose networks it holds as its own.

    Args:
        space: Where its samples lie. Its forms take the size or the skeleton from it.
        conditioner: What it is told about each example. Its `networks` must be in the phases.

    Attributes:
        renamed: Where a paper's spec has each slot of the family that it names differently, for messages.
        usual_count: How many samples it draws unless told.
    """

    renamed: Mapping[str, str] = {}
    usual_count = 16

    def __init__(
        self, *, space: Space, conditioner: Conditioner, losses: Mapping[str, Term], phases: Sequence[Phase]
    ) -> None:
        System.__init__(self, losses=losses, phases=phases)
        self.conditioner = conditioner
        self.smallest_batch = max(self.smallest_batch, conditioner.smallest_batch)
        for name, network in conditioner.networks.items():
            self.add_module(name, network)

    @property
    def class_names(self) -> list[str]:
        return list(self.conditioner.class_names)

    @class_names.setter
    def class_names(self, names: list[str]) -> None:
        self.conditioner.class_names = names

    def numbers(self, n: int | None, first: int = 0, *lists: object) -> range:
        """The numbers of n samples. By default there is one for each item of the longest list, such as of sentences."""
        if n is None:
            sizes = [int(np.size(each)) for each in lists if each is not None]  # type: ignore[arg-type]
            n = max(1, *sizes) if sizes else self.usual_count
        if not isinstance(n, Integral) or n < 1:
            advice = "Pass sentences as text=[...]." if isinstance(n, str | list) else "Use at least 1."
            raise ZooError(f"The first argument is a whole number of samples, not {n!r}. {advice}")
        return range(first, first + n)

    def request(self, numbers: range, *, label: Label = None, text: Label = None) -> Batch | None:
        """What a user asks of the samples with these numbers, or None if they leave it open."""
        given = {"label": label, "text": text}
        asked = given.pop(self.conditioner.takes or "", None)
        if unwanted := [name for name, value in given.items() if value is not None]:
            kind = "labels" if unwanted[0] == "label" else "text"
            raise ZooError(f'This model takes no {kind}. Train one with the conditioner "{kind}".')
        return None if asked is None else self.conditioner.request(asked, numbers)

    def completed(self, request: Batch | None, uniform: Tensor) -> Batch | None:
        """A request, or else a stand-in if the model has never learned to draw without one."""
        if request is not None or self.conditioner.dropout or not self.conditioner.takes:
            return request
        if (stand_in := self.conditioner.stand_in(uniform)) is None:
            raise ZooError(f"This model never trained without its condition. Give it some {self.conditioner.takes}.")
        return stand_in

    def embedded(self, request: Batch | None) -> Tensor | None:
        """The condition of a request, on the system's device."""
        return None if request is None or not self.is_conditional else self.conditioner.embed(request).to(self.device)

    @property
    def is_conditional(self) -> bool:
        return bool(self.conditioner.takes or self.conditioner.width)

    @property
    def is_guided(self) -> bool:
        """Whether it guides a request unless told otherwise."""
        return False

    def pieces(self, request: Batch | None, numbers: range) -> Iterator[tuple[Batch | None, range, slice]]:
        """Splits the work on some samples into chunks: the request of each, its numbers, and its rows among all."""
        with progress("samples", len(numbers)) as advance:
            for chunk in self.chunks(len(numbers), numbers.start):
                rows = slice(chunk.start - numbers.start, chunk.stop - numbers.start)
                yield request and {name: values[rows] for name, values in request.items()}, chunk, rows
                advance(len(chunk))

    def check(self, data: Dataset | None) -> None:
        super().check(data)
        if data is not None:
            with self.blaming("conditioner"), torch.device("meta"):
                self.conditioner.check(data.example(1))

    def prepare(self, split: Split | None) -> None:
        assert split is not None
        with self.blaming("conditioner"):
            self.conditioner.prepare(split)

    def attach(self, split: Split | None) -> None:
        assert split is not None
        self.conditioner.attach(split)

    def inherit(self, source: Self) -> None:
        self.conditioner.inherit(source.conditioner)
        for phase in self.phases:
            for name in phase.keys() - self.conditioner.networks.keys():
                self.inherit_network(name, source)

    @contextmanager
    def blaming(self, slot: str) -> Iterator[None]:
        """Passes on the complaints of the part in a slot, under the path that the spec has for it."""
        try:
            with blaming(slot):
                yield
        except ArgumentError as error:
            path = error.argument
            for family_name, own_name in self.renamed.items():
                path = path.replace(family_name, own_name)
            raise ArgumentError(path, error.reason) from error


class Stepwise(Family):
    """A family that samples step by step along a schedule, and can be guided.

    Attributes:
        sampler_type: The interface of its samplers.
        sampler: The one used unless another is asked for.
        guidance: The weight used unless another is asked for.
    """

    sampler_type: ClassVar[type]
    sampler: Any
    schedule: Any
    guidance: float

    @property
    def is_guided(self) -> bool:
        return self.guidance != 1 and bool(self.conditioner.dropout)

    def prepare(self, split: Split | None) -> None:
        super().prepare(split)
        if self.guidance != 1 and not self.is_guided:
            note(f"The guidance of {self.guidance:g} has no effect: it needs a conditioner with a dropout above 0.")

    def chosen_sampler(self, sampler: SamplerLike) -> Any:
        """The sampler that a user names, or else its own. One that does not suit the schedule is refused."""
        if sampler is None:
            return self.sampler
        if not isinstance(sampler, self.sampler_type):
            entry = {"type": sampler} if isinstance(sampler, str) else sampler
            sampler = create("sampler", entry, base=self.sampler_type)
        sampler.times(self.schedule)
        return sampler

    def chosen_guidance(self, weight: float | None, request: Batch | None) -> Guidance:
        """The guidance that a user asks for, or else its own, if there is a condition and a null one to compare."""
        if weight is None:
            return Guidance(self.guidance if request is not None and self.is_guided else 1.0)
        if not math.isfinite(weight):
            raise ZooError(f"Guidance must be a finite number, not {weight}.")
        if weight != 1 and request is None:
            raise ZooError("Guidance pushes towards a label or a sentence. Give one, or leave guidance at 1.")
        if weight != 1 and not self.conditioner.dropout:
            raise ZooError("Guidance needs a model whose condition had a dropout above 0 in training.")
        return Guidance(weight)
