"""What every component of a kind must do, as seeded properties. It needs the extra `contracts`.

In your own tests, once the module that registers the components is imported:

    @pytest.mark.parametrize("case", cases("my_package"), ids=str)
    def test_contracts(case):
        case()
"""

from collections.abc import Mapping
from typing import Any
from unittest import SkipTest

from zoo.contracts import augments, conditions, data, diffusion, functions, hosted, networks  # noqa: F401  # they add their contracts
from zoo.contracts.base import CONTRACTS, Case, ContractError
from zoo.contracts.members import Member, forms_of
from zoo.core.catalogue import KINDS, components
from zoo.core.errors import ZooError, suggest

__all__ = ["Case", "ContractError", "cases", "check"]


def cases(module: str = "zoo") -> list[Case]:
    """A case for each contract of each component that a module or package has registered."""
    members = [
        Member(form)
        for kind in KINDS
        for component in components(kind).values()
        if f"{component.target.__module__}.".startswith(f"{module}.")
        for form in forms_of(component)
    ]
    if not members:
        raise ZooError(f'"{module}" has registered no components. Import it first.')
    return [case for member in members for case in _cases_of(member)]


def check(
    kind: str,
    name: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    host: Mapping[str, Any] | None = None,
    download: bool = False,
) -> None:
    """Raises a `ContractError` if a component breaks a contract, or else `SkipTest` if one could not be tried.

    Args:
        kind: The kind of component.
        name: Its registered name.
        arguments: Changes to its example, such as the "root" of some files for a data set to read.
        host: Overrides for the example of the system that it is tried in.
        download: Fetch pretrained weights. By default random ones stand in.
    """
    if name not in (known := components(kind)):
        raise ZooError(f'There is no {kind} "{name}". {suggest(name, known)}')
    skipped = None
    for case in _cases_of(Member(known[name], arguments or {}, host or {}, download)):
        try:
            case()
        except SkipTest as reason:
            skipped = reason
    if skipped:
        raise skipped


def _cases_of(member: Member) -> list[Case]:
    return [Case(member, contract) for contract in CONTRACTS if contract.covers(member.component)]
