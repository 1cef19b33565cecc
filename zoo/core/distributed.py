"""What the processes of one run exchange. In a lone process, and on the meta device, nothing is sent.

Every process must make the same calls in the same order. Process 0 is the leader, and alone writes files.
"""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from zoo.core.errors import ZooError

PATIENCE = timedelta(days=7)
"""How long processes wait while the leader works, or waits for a stage. A process that dies is noticed at once."""

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

# The group that waits, on the CPU. Tensors travel in the default one, whose short timeout still catches a hang.
_team: ContextVar[Any] = ContextVar("team", default=None)


@contextmanager
def joined() -> Iterator[None]:
    """Joins the processes that `torchrun` started, if it started several. Outside this, each is alone."""
    with _working_with(_connect() if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ else None):
        yield


def rank() -> int:
    """The number of this process, from 0."""
    return 0 if _team.get() is None else dist.get_rank()


def processes() -> int:
    return 1 if _team.get() is None else dist.get_world_size()


def local_rank() -> int:
    """The number of this process among those on its machine."""
    return 0 if _team.get() is None else int(os.environ.get("LOCAL_RANK", 0))


def local_processes() -> int:
    return 1 if _team.get() is None else int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def summed(tensor: Tensor) -> Tensor:
    """The sum of a tensor over all processes. It carries no gradient."""
    if processes() == 1 or tensor.is_meta:
        return tensor.detach()
    total = tensor.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


def gathered(tensor: Tensor) -> Tensor:
    """The rows of all processes, in order of rank. Their shapes must be equal. It carries no gradient."""
    if processes() == 1 or tensor.is_meta:
        return tensor.detach()
    pieces = [tensor.new_empty(tensor.shape) for _ in range(processes())]
    dist.all_gather(pieces, tensor.detach().contiguous())
    return torch.cat(pieces)


def gathered_objects(value: Value) -> list[Value]:
    """The value of each process, in order of rank. Tensors in it should be on the CPU."""
    values = [value] * processes()
    if processes() > 1:
        dist.all_gather_object(values, value, _team.get())
    return values


def largest(number: int) -> int:
    """The largest number of any process. It does not wait for an accelerator."""
    if processes() == 1:
        return number
    dist.all_reduce(held := torch.tensor(int(number)), dist.ReduceOp.MAX, _team.get())
    return int(held)


def by_leader(action: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Makes a function run in the leader alone, while the others wait for its result or its error."""

    @wraps(action)
    def shared(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        if processes() == 1:
            return action(*arguments, **options)
        outcome: list[Any] = [None, None]
        try:
            if rank() == 0:
                with _working_with(None):
                    outcome[0] = action(*arguments, **options)
        except Exception as error:
            outcome[1] = f"Process 0 stopped: {error}"
            dist.broadcast_object_list(outcome, 0, _team.get())
            raise
        dist.broadcast_object_list(outcome, 0, _team.get())
        if outcome[1]:
            raise ZooError(outcome[1])
        result: Value = outcome[0]
        return result

    return shared


@contextmanager
def _working_with(team: Any) -> Iterator[None]:
    token = _team.set(team)
    try:
        yield
    finally:
        _team.reset(token)


@cache
def _connect() -> Any:
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(dist.destroy_process_group)
    return dist.new_group(backend="gloo", timeout=PATIENCE)
