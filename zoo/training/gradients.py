"""From a system's named tensors to the gradients of one phase."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from zoo.core.distributed import processes
from zoo.core.errors import ZooError
from zoo.core.runtime.devices import autocast
from zoo.systems.base import System
from zoo.systems.tensors import Tensors
from zoo.training.replicas import Replicated

Route = tuple[tuple[str, str | None], ...]
"""The values, by term and side, that one backward pass starts from."""


def trained_parameters(system: System) -> dict[str, list[nn.Parameter]]:
    """The parameters of each network that some loss trains. A loss's own go with the first that it trains."""
    owned: dict[str, list[nn.Parameter]] = {}
    unclaimed = dict(system.terms)
    for network in (network for phase in system.phases for network in phase):
        if terms := _training(system, network):
            modules = [
                system.get_submodule(network),
                *(unclaimed.pop(name) for name in terms if name in unclaimed),
            ]
            owned[network] = [p for module in modules for p in module.parameters() if p.requires_grad]
    return owned


class Objective:
    """The loss terms of one phase, routed to the networks that each updates.

    Networks that the same terms train share a backward pass. Every gradient of the phase is taken at the same
    weights, and reaches only its own network.
    """

    def __init__(self, system: System, networks: Iterable[str], *, last: bool) -> None:
        parameters = trained_parameters(system)
        networks = list(networks)
        self.system, self.last = system, last
        self.networks = {name: parameters[name] for name in networks if parameters.get(name)}
        self.terms = {name: term for name, term in system.terms.items() if any(map(term.trains, networks))}
        self._replicated: dict[Route, Replicated] = {}

    def backward(
        self, tensors: Tensors[Any], precision: str, share: float = 1.0, *, average: bool = False
    ) -> dict[str, Tensor]:
        """Adds `share` of the gradients to the networks, and returns the values to log.

        With `average`, this is the step's last part, and the gradients become their mean over all processes.
        """
        logged = tensors.logged if self.last else ()
        needed = [name for term in self.terms.values() for name in term.needs]
        with autocast(precision, self.system.device):
            inputs = {name: getattr(tensors, name) for name in (*needed, *logged)}
        values = {(name, side): value for name, term in self.terms.items() for side, value in term(inputs).items()}
        for name, side in values:
            if side is not None and not any(side in phase for phase in self.system.phases):
                raise ZooError(f'The loss "{name}" has a value for "{side}", which this system does not train.')

        routes: dict[Route, list[nn.Parameter]] = {}
        for network, parameters in self.networks.items():
            keys = [(name, side) for name in _training(self.system, network) for side in (None, network)]
            if route := tuple(key for key in keys if key in values):
                routes.setdefault(route, []).extend(parameters)
        for number, (route, parameters) in enumerate(routes.items(), start=1):
            total = torch.stack([share * self.terms[key[0]].weight * values[key] for key in route]).sum()
            if not total.requires_grad:
                raise ZooError(f'The loss "{route[0][0]}" depends on no network, so it trains nothing.')
            if processes() > 1 and not total.is_meta:
                if route not in self._replicated:
                    self._replicated[route] = Replicated(parameters)
                total = self._replicated[route](total, average=average)
            total.backward(inputs=parameters, retain_graph=not self.last or number < len(routes))
        scalars = {".".join(filter(None, key)): value for key, value in values.items()}
        return {name: value.detach().float() for name, value in (scalars | {n: inputs[n] for n in logged}).items()}


def objectives(system: System) -> list[Objective]:
    """One for each phase, in order."""
    return [Objective(system, phase, last=i == len(system.phases)) for i, phase in enumerate(system.phases, 1)]


def _training(system: System, network: str) -> tuple[str, ...]:
    return tuple(name for name, term in system.terms.items() if term.weight and term.trains(network))
