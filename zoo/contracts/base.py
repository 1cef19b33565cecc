"""Contracts, and how one is tried on a component."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any
from unittest import SkipTest, mock

import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from torch import Tensor
from torch.testing import assert_close

from zoo.architectures.pretrained import Pretrained
from zoo.contracts.members import Member
from zoo.core.catalogue import Component
from zoo.core.markers import Interface
from zoo.core.runtime.randomness import seeded
from zoo.core.specs.models import fits

Draw = Callable[[st.SearchStrategy[Any]], Any]
Property = Callable[[Member, Draw], None]

SEEDS = st.integers(0, 2**20)


class ContractError(AssertionError):
    """A component lacks a property that its kind must have."""


@dataclass(frozen=True)
class Contract:
    """A property, with the components that must have it and the number of inputs to try."""

    holds: Property
    kinds: tuple[str, ...]
    base: type | None
    unless: Callable[[Component], bool] | None
    examples: int

    def covers(self, component: Component) -> bool:
        is_subject = component.kind in self.kinds and fits(component, Interface(component.kind, self.base))
        return is_subject and not (self.unless and self.unless(component))


CONTRACTS: list[Contract] = []


def contract(
    *kinds: str, base: type | None = None, unless: Callable[[Component], bool] | None = None, examples: int = 15
) -> Callable[[Property], Property]:
    """Declares a property of every component of some kinds, or only of those that derive from `base`."""

    def declare(holds: Property) -> Property:
        CONTRACTS.append(Contract(holds, kinds, base, unless, examples))
        return holds

    return declare


@dataclass(frozen=True)
class Case:
    """One contract of one component. Calling it raises a `ContractError`, or `SkipTest` with what it lacks."""

    member: Member
    contract: Contract

    def __str__(self) -> str:
        return f"{self.member.component.kind}-{self.member.component.name}-{self.contract.holds.__name__}"

    def __call__(self) -> None:
        @seed(0)
        @settings(
            max_examples=self.contract.examples,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.data())
        def attempt(data: st.DataObject) -> None:
            with seeded("contract"):
                self.contract.holds(self.member, data.draw)

        try:
            with _sandbox(self.member):
                attempt()
        except SkipTest:
            raise
        except Exception as error:
            component = self.member.component
            subject = f'The {component.kind} "{component.name}" breaks the contract {self.contract.holds.__name__}'
            raise ContractError(f"{subject}: {error}") from error


def normal(seed: int, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def require_close(found: Any, expected: Any, claim: str, tolerance: float = 0.0) -> None:
    """Compares tensors, or containers of them. By default they must be equal."""
    assert_close(found, expected, rtol=tolerance, atol=tolerance, msg=lambda details: f"{claim}\n{details}")


def require_images(images: Tensor, shape: tuple[int, ...]) -> None:
    assert images.shape == shape, f"its images have the shape {tuple(images.shape)}, not {shape}."
    assert images.dtype == torch.float32, f"its images are {images.dtype}, not float32."
    assert images.abs().max() <= 1, f"its images run from {images.min():g} to {images.max():g}, beyond [−1, 1]."


@contextmanager
def _sandbox(member: Member) -> Iterator[None]:
    """Keeps the user's cache clean and, unless asked, the network untouched."""
    with ExitStack() as stack:
        fresh = member.component.kind == "dataset"  # other contracts may share what hosts convert their data to
        folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)) if fresh else _scratch().name
        stack.enter_context(mock.patch.dict(os.environ, ZOO_CACHE=folder))
        if not member.download:
            stack.enter_context(mock.patch.object(Pretrained, "fetch", stand_in))
        yield


@cache
def _scratch() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def stand_in(network: Pretrained) -> None:
    """Takes a network's random weights for the pretrained ones."""
    if not list(network.parameters()):
        raise SkipTest(f"{type(network).__name__} has no weights until it downloads them: use check(download=True)")
    if not network.fetched and sum(isinstance(module, Pretrained) for module in network.modules()) > 1:
        network.load_pretrained()  # which only passes the request on to its parts
    network.fetched = True
