"""What training asks of the machines that it is started on. It is checked before the first stage begins."""

import torch
from torch import Tensor, nn

from zoo.core.distributed import gathered_objects, processes
from zoo.core.errors import Problem, SpecError, ZooError
from zoo.core.runtime.memory import bytes_of, gigabytes, memory_of, weight_bytes
from zoo.optimizers.base import OptimizerFactory
from zoo.training.gradients import objectives
from zoo.training.plan import Plan


def check_trainable(plan: Plan, device: torch.device, *, with_stages: bool) -> None:
    if len(set(identities := gathered_objects(plan.identity))) > 1:
        other = next(number for number, identity in enumerate(identities) if identity != identities[0])
        raise ZooError(f"Process {other} has another spec, or other data, than process 0. Give all the same.")
    if problems := _problems(plan, device, with_stages):
        raise SpecError(problems)


def _problems(plan: Plan, device: torch.device, with_stages: bool) -> list[Problem]:
    train, problem = plan.spec.train, plan.resolved.problem
    problems = []
    if not plan.parts.system.terms:
        problems.append(problem(("system", "losses"), "nothing would be trained. Add a loss."))
    parts, fewest = processes() * train.accumulate, plan.parts.system.smallest_batch
    if train.batch_size % parts or train.batch_size < parts * fewest:
        split = f"{processes()} processes with accumulate {train.accumulate} split it into {parts} equal parts"
        message = f"{split}, each of at least {fewest}. Change it, or the number of processes."
        problems.append(problem(("train", "batch_size"), message))
    if (needed := training_bytes(plan, device)) > (present := memory_of(device)):
        sizes = f"its weights, gradients, average and optimiser state take {gigabytes(needed)}"
        problems.append(problem(("system",), f"{sizes}, and {device} has {gigabytes(present)}. Make it smaller."))
    for name, logger in plan.parts.loggers.items():
        try:
            logger.check()
        except ZooError as error:
            problems.append(problem(("loggers", name), str(error)))
    for stage in plan.stages.values():
        if with_stages and not stage.ready:
            problems += _problems(stage, stage.device(device), with_stages)
    return problems


def training_bytes(plan: Plan, device: torch.device) -> int:
    """The least that a step holds. Activations are left out."""
    system = plan.parts.system
    copies = (plan.spec.train.ema is not None) + (processes() > 1)  # the average, and the buckets of gradients
    total, gradients = weight_bytes(system), [0]
    for phase, objective in zip(system.phases, objectives(system), strict=True):
        sizes = {name: bytes_of(parameters) for name, parameters in objective.networks.items()}
        total += sum(size * (copies + _kept_copies(phase[name], device)) for name, size in sizes.items())
        gradients.append(sum(sizes.values()))
    return int(total + max(gradients))


def _kept_copies(factory: OptimizerFactory, device: torch.device) -> int:
    """How many tensors an optimiser keeps beside a weight matrix, found by a step on a small one."""
    weight = nn.Parameter(torch.ones(2, 2, device=device))
    weight.grad = torch.ones_like(weight)
    optimizer = factory([weight])
    optimizer.step()
    return sum(isinstance(kept, Tensor) and kept.shape == weight.shape for kept in optimizer.state[weight].values())
