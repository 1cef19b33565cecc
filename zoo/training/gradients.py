"""From a system's named tensors to the gradients of one phase."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from zoo.core.distributed import processes
from zoo.core.errors import ArgumentError, ZooError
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

    Args:
        system: Whose terms they are.
        networks: Those of the phase.
        idle: The terms whose gradient has not yet been seen to reach a network. All phases share the one set,
            and the last refuses any that is left after the first pass.
        last: Whether the phase ends the step.
    """

    def __init__(self, system: System, networks: Iterable[str], idle: set[str], *, last: bool) -> None:
        parameters = trained_parameters(system)
        networks = list(networks)
        self.system, self.idle, self.last = system, idle, last
        self.networks = {name: parameters[name] for name in networks if parameters.get(name)}
        self.terms = {name: term for name, term in system.terms.items() if any(map(term.trains, networks))}
        self.logged_sides = {None, *networks}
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
        if self.idle:
            self._check_reach(values)

        routes: dict[Route, list[nn.Parameter]] = {}
        for network, parameters in self.networks.items():
            sides = dict.fromkeys([None, network, self.system.sides.get(network, network)])
            keys = [(name, side) for name in _training(self.system, network) for side in sides]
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
        if not self.last:
            tensors.renew()
        scalars = {".".join(filter(None, key)): value for key, value in values.items() if key[1] in self.logged_sides}
        return {name: value.detach().float() for name, value in (scalars | {n: inputs[n] for n in logged}).items()}

    def _check_reach(self, values: dict[tuple[str, str | None], Tensor]) -> None:
        """Beside other terms, one that trains nothing would pass for one that makes no difference."""
        for (name, side), value in values.items():
            networks = [each for each in self.networks if self.terms[name].trains(each) and side in (None, each)]
            weights = (p for network in networks for p in self.system.get_submodule(network).parameters())
            if name in self.idle and _reaches(value, weights):
                self.idle.remove(name)
        if self.last and self.idle:
            name = min(self.idle)
            networks = [each for phase in self.system.phases for each in phase if self.system.terms[name].trains(each)]
            cause = f"its gradient reaches none of the networks that it updates ({', '.join(networks)})"
            advice = 'Look for a detach() or a constant in it, correct its "updates", or only log it, with weight 0.'
            raise ArgumentError(f"losses.{name}", f"{cause}, so it would train nothing. {advice}")


def objectives(system: System) -> list[Objective]:
    """One for each phase, in order."""
    idle = {name for name, term in system.terms.items() if term.weight}
    return [Objective(system, phase, idle, last=i == len(system.phases)) for i, phase in enumerate(system.phases, 1)]


def _reaches(value: Tensor, weights: Iterable[nn.Parameter]) -> bool:
    """Whether the graph leads from a value to any of the weights. Nothing is computed."""
    wanted = {get_gradient_edge(weight).node for weight in weights if weight.requires_grad}
    waiting, seen = [get_gradient_edge(value).node] if value.requires_grad else [], set()
    while waiting:
        if (node := waiting.pop()) in wanted:
            return True
        if node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions if earlier is not None]
    return False


def _training(system: System, network: str) -> tuple[str, ...]:
    return tuple(name for name, term in system.terms.items() if term.weight and term.trains(network))
