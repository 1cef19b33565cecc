"""The named tensors of one training step."""

from functools import cached_property
from typing import ClassVar, Generic, TypeVar

from zoo.core.runtime.randomness import Draws
from zoo.core.specs.models import summary
from zoo.datasets.base import Batch

published = cached_property
"""Marks a method as a tensor that losses can ask for. It is computed when first needed, and only once."""

Owner = TypeVar("Owner")


class Tensors(Generic[Owner]):
    """What a system offers its losses for one batch. A subclass adds `@published` methods.

    A tensor that is first needed in a later phase sees the weights that the earlier phases left.

    Attributes:
        logged: Published scalars to log beside the losses.
        renewed: Tensors that each phase computes anew, since they depend on networks that an earlier one steps.
    """

    logged: ClassVar[tuple[str, ...]] = ()
    renewed: ClassVar[tuple[str, ...]] = ()

    def __init__(self, system: Owner, batch: Batch, draws: Draws) -> None:
        self.system, self.batch, self.draws = system, batch, draws

    def renew(self) -> None:
        """Ends a phase that another follows."""
        for name in self.renewed:
            vars(self).pop(name, None)

    @classmethod
    def described(cls) -> dict[str, str]:
        """The published names, each with its docstring's summary."""
        members = {name: member for owner in reversed(cls.__mro__) for name, member in vars(owner).items()}
        return {
            name: summary(member.func)
            for name, member in members.items()
            if isinstance(member, cached_property) and not name.startswith("_")
        }
