"""Refuses what cannot fit in memory, before it is allocated."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from zoo.core.distributed import local_processes
from zoo.core.runtime.randomness import CPU

UNMEASURED_BYTES = 500_000_000
"""Smaller systems are built at once: the first use of the meta device costs most of a second."""
MAX_TENSORS = 20_000
CONTROL_GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

Built = TypeVar("Built")


class TooLargeError(Exception):
    """Not a `ValueError`, so that it passes whatever handles the faults of a single component."""


class _NeedsMeasuringError(Exception):
    pass


class _Counting(TorchFunctionMode):
    """Counts the tensors that layers make, before they take memory. Unlike a module hook, it sees one thread alone."""

    def __init__(self, most_bytes: float = float("inf")) -> None:
        super().__init__()
        self.tensors, self.bytes_left = 0, most_bytes

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn) and args:
            self.tensors += 1
            self.bytes_left -= torch.empty(*args, device="meta").nbytes
            if self.tensors > MAX_TENSORS:
                raise TooLargeError(f"a system may have at most {MAX_TENSORS:,} weight tensors. Use fewer layers.")
            if self.bytes_left < 0:
                raise _NeedsMeasuringError
        return func(*args, **kwargs or {})


def memory_of(device: torch.device) -> float:
    """The bytes that a process could have at most: its share of the machine's, or its CUDA device's."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    if not hasattr(os, "sysconf"):
        return float("inf")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_job_limits()]) / local_processes()


def bytes_of(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def weight_bytes(module: nn.Module) -> int:
    return bytes_of([*module.parameters(), *module.buffers()])


def gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB"


def is_exhaustion(error: Exception) -> bool:
    """Whether PyTorch or NumPy refused a size. On the CPU, only the message tells."""
    refusals = r"can't allocate memory|not enough memory|Unable to allocate|size calculation overflowed|unpacking long"
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search(refusals, str(error)))


def within_memory(build: Callable[[], Built], system_of: Callable[[Built], nn.Module]) -> Built:
    """Builds something that holds a system. One that turns out large is first measured on the meta device."""
    if torch.get_default_device().type == "meta":
        with _Counting():
            return build()
    with suppress(_NeedsMeasuringError), _Counting(UNMEASURED_BYTES):
        return build()
    with torch.device("meta"), _Counting():
        system = system_of(build())
    if (needed := weight_bytes(system)) > (present := memory_of(CPU)):
        largest, _ = max(system.named_children(), key=lambda child: weight_bytes(child[1]), default=("it", None))
        sizes = f"its weights take {gigabytes(needed)}, and there are {gigabytes(present)} of memory"
        raise TooLargeError(f'{sizes}. Make "{largest}" smaller.')
    return build()


def _job_limits() -> Iterator[int]:
    """What a container or a cluster's scheduler allows, under either version of Linux's control groups."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    yield int((CONTROL_GROUPS / controller / folder / name).read_text())
