"""A dry run of one training step on the meta device: no data, no weights and no real memory."""

from contextlib import nullcontext
from dataclasses import dataclass, field

import torch
from torch.utils.flop_counter import FlopCounterMode

from zoo.core.errors import ArgumentError, SpecError
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.building import build_parts
from zoo.core.specs.resolving import Resolved
from zoo.training.gradients import objectives

META = torch.device("meta")


@dataclass(frozen=True)
class Cost:
    """What a spec takes.

    Args:
        parameters: Of the whole system, frozen parts included.
        networks: The parameters of each of its parts.
        flops: Of the convolutions, matrix products and attention in one training step, forward and backward.
            A multiplication and an addition count as two.
        stages: The same for each stage.
        logged: The names of the losses, gradient norms and other values that a step logs.
    """

    parameters: int
    networks: dict[str, int]
    flops: int
    stages: dict[str, "Cost"] = field(default_factory=dict)
    logged: tuple[str, ...] = ()


class _NoModules(nullcontext[None]):
    """Counts FLOPs in total only. The hooks that count them by module fail on a gradient penalty."""

    parents = frozenset({"Global"})

    def __exit__(self, *_: object) -> None:
        pass


def flop_counter() -> FlopCounterMode:
    counter = FlopCounterMode(display=False)
    counter.mod_tracker = _NoModules()  # type: ignore[assignment]
    return counter


def dry_run(resolved: Resolved) -> Cost:
    """Runs the networks and losses of a spec, and of its stages, once."""
    spec, size = resolved.spec, resolved.spec.train.batch_size
    with META:
        parts = build_parts(resolved)
        batch = parts.data.example(size) if parts.data else {}
    system = parts.system
    trains = not spec.weights and (batch or not system.needs_data)
    if trains and system.phases and not system.terms:
        raise SpecError([resolved.problem(("system", "losses"), "nothing would be trained. Add a loss.")])
    tensors = system.tensors(system, batch, Draws(spec.seed, 1, size, device=META))
    logged: list[str] = []
    try:
        with flop_counter() as counter:
            for objective in objectives(system) if trains else []:
                logged += [*objective.backward(tensors, "fp32"), *(f"gradient/{name}" for name in objective.networks)]
    except ArgumentError as error:
        raise SpecError([resolved.problem(("system", *error.argument.split(".")), error.reason)]) from error
    except (RuntimeError, ValueError) as error:
        raise SpecError([resolved.problem(("system",), f"a training step fails: {error}")]) from error
    sizes = {name: sum(p.numel() for p in child.parameters()) for name, child in system.named_children()}
    return Cost(
        parameters=sum(p.numel() for p in system.parameters()),
        networks={name: count for name, count in sizes.items() if count},
        flops=counter.get_total_flops(),
        stages={name: dry_run(resolved.stage(name)) for name in spec.stages},
        logged=tuple(logged),
    )
