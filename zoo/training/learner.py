"""One optimiser step, and the state that steps carry forward."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from zoo.core.runtime.devices import autocast
from zoo.core.runtime.randomness import Draws, seeded
from zoo.core.specs.spec import Train
from zoo.datasets.base import Batch
from zoo.systems.base import System
from zoo.training.gradients import objectives
from zoo.training.replicas import share_buffers

Part = tuple[Batch, Draws]
"""One of the pieces that a step's batch is split into."""


class Average:
    """A copy of a system whose weights and statistics follow it as an exponential moving average."""

    def __init__(self, source: System, decay: float) -> None:
        frozen = {id(module): module for module in source.modules() if getattr(module, "frozen", False)}
        self.system, self.decay = deepcopy(source, dict(frozen)).eval(), decay
        pairs = zip(self.system.parameters(), source.parameters(), strict=True)
        self._parameters = [(mine, theirs) for mine, theirs in pairs if theirs.requires_grad]
        # Looked up at each update, since a module may replace a buffer instead of writing into it.
        self._buffers = [
            (mine, theirs, name)
            for mine, theirs in zip(self.system.modules(), source.modules(), strict=True)
            for name, _ in theirs.named_buffers(recurse=False)
            if mine is not theirs
        ]

    @torch.no_grad()
    def update(self, step: int) -> None:
        # A fixed 0.9999 would keep 82% of the initial weights after 2,000 steps.
        decay = min(self.decay, (1 + step) / (10 + step))
        pairs = [*self._parameters, *((getattr(a, name), getattr(b, name)) for a, b, name in self._buffers)]
        averaged = [pair for pair in pairs if pair[0].is_floating_point()]
        torch._foreach_lerp_([mine for mine, _ in averaged], [theirs for _, theirs in averaged], 1 - decay)
        for mine, theirs in pairs:
            if not mine.is_floating_point():
                mine.copy_(theirs)


class Learner:
    """A system on its device, with its optimisers and its weight average.

    Attributes:
        step: How many steps it has taken.
    """

    def __init__(self, system: System, train: Train, rate: Callable[[int], float] | None = None) -> None:
        self.system, self.train, self.rate, self.step = system.train(), train, rate, 0
        system.precision = train.precision
        self.objectives = objectives(system)
        self.optimizers = {
            name: phase[name](parameters)
            for phase, objective in zip(system.phases, self.objectives, strict=True)
            for name, parameters in objective.networks.items()
        }
        self._rates = {name: [g["lr"] for g in optimizer.param_groups] for name, optimizer in self.optimizers.items()}
        self.average = None if train.ema is None else Average(system, train.ema)
        if train.compile:
            system.compile()

    @property
    def result(self) -> System:
        """The system to preview, score and save."""
        return self.average.system if self.average else self.system

    @property
    def copies(self) -> list[System]:
        """The system, and its average if it has one."""
        return [self.system, self.average.system] if self.average else [self.system]

    @contextmanager
    def recalling(self, weights: Mapping[str, Any]) -> Iterator[None]:
        """Gives `result` earlier weights for a while."""
        current = deepcopy(self.result.state_dict())
        self.result.load_state_dict(weights)
        try:
            yield
        finally:
            self.result.load_state_dict(current)

    def take_step(self, parts: Sequence[Part]) -> dict[str, Tensor]:
        """Steps every phase on one batch. Returns losses and gradient norms, still on the device."""
        self.step += 1
        system, values = self.system, defaultdict(list)
        # Phases share the forward pass of a lone part. Keeping those of several would save no memory.
        shared = system.tensors(system, *parts[0]) if len(parts) == 1 else None
        seed, precision, device = parts[0][1].seed, self.train.precision, system.device
        with autocast("fp32", device):  # a caller's autocast must not reach the losses or the backward pass
            for phase, objective in enumerate(self.objectives):
                for number, (batch, draws) in enumerate(parts, start=1):
                    tensors = shared or system.tensors(system, batch, draws)
                    # Seeded by its rows, a part gets its own dropout, and the same in whichever process.
                    with seeded(seed, "dropout", self.step, phase, draws.rows and draws.rows.start, device=device):
                        found = objective.backward(tensors, precision, 1 / len(parts), average=number == len(parts))
                    for name, value in found.items():
                        values[name].append(value)
                for name, parameters in objective.networks.items():
                    values[f"gradient/{name}"].append(self._update(name, parameters))
            with seeded(seed, "after step", self.step, device=device):
                system.after_step(self.step)
        share_buffers(system)
        if self.average:
            self.average.update(self.step)
        return {name: torch.stack(items).mean() for name, items in values.items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "system": self.system.state_dict(),
            "average": self.average.system.state_dict() if self.average else None,
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.system.load_state_dict(state["system"])
        if self.average:
            self.average.system.load_state_dict(state["average"])
        for name, optimizer in state["optimizers"].items():
            self.optimizers[name].load_state_dict(optimizer)

    def _update(self, name: str, parameters: list[nn.Parameter]) -> Tensor:
        """Steps one network, and returns the norm of its gradient before clipping."""
        norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        if self.train.clip:
            nn.utils.clip_grads_with_norm_(parameters, self.train.clip, norm)
        optimizer = self.optimizers[name]
        for group, rate in zip(optimizer.param_groups, self._rates[name], strict=True):
            group["lr"] = rate * self.rate(self.step) if self.rate else rate
        with autocast(self.train.precision, self.system.device):  # for the matrix products of Muon and its like
            optimizer.step()
        optimizer.zero_grad()
        return norm.to(self.system.device)
