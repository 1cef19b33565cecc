"""Keeps the copies of a system in several processes identical."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from zoo.core.distributed import processes
from zoo.systems.base import System


class Replicated:
    """The parameters of one backward pass, whose gradients DistributedDataParallel averages as they arrive.

    It wraps the parameters and is handed the loss. Wrapping the networks would miss those that a system calls
    by another method than `forward`, and would await gradients from a network that is only passed through.
    """

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        # A loss need not reach every parameter. Searching for those also fixes the order of the buckets, and so
        # of the sums, which would otherwise change after the first step of each resume.
        self._wrapper = DistributedDataParallel(_Holder(parameters), init_sync=False, find_unused_parameters=True)

    def __call__(self, loss: Tensor, *, average: bool) -> Tensor:
        """The loss to call `backward` on. Without `average`, its gradients wait for those of a later part."""
        with nullcontext() if average else self._wrapper.no_sync():
            return torch.as_tensor(self._wrapper(loss))


class _Holder(nn.Module):
    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.held = nn.ParameterList(parameters)

    def forward(self, loss: Tensor) -> Tensor:
        return loss


@torch.no_grad()
def share_buffers(system: System) -> None:
    """Gives every process the leader's running statistics, as DistributedDataParallel would."""
    if processes() == 1:
        return
    frozen = {part for module in system.modules() if getattr(module, "frozen", False) for part in module.modules()}
    alike = defaultdict(list)
    for module in system.modules():
        for name, buffer in module.named_buffers(recurse=False) if module not in frozen else ():
            if name not in module._non_persistent_buffers_set:
                alike[buffer.dtype].append(buffer)
    for buffers in alike.values():
        dist.broadcast(flat := torch.cat([buffer.flatten() for buffer in buffers]), 0)
        for buffer, values in zip(buffers, flat.split([buffer.numel() for buffer in buffers]), strict=True):
            buffer.copy_(values.view(buffer.shape))
