"""What the processes of one run exchange. In a lone process, and on the meta device, nothing is sent.

Every process must make the same calls in the same order.
"""

import torch
import torch.distributed as dist
from torch import Tensor


def rank() -> int:
    """The number of this process, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def processes() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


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
