"""Chooses the device and the precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import get_args

import torch
from torch import Tensor

from zoo.core.distributed import local_processes, local_rank, processes
from zoo.core.errors import ZooError, suggest
from zoo.core.markers import Precision
from zoo.core.runtime.host import usual_defaults


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The named device, checked to exist; "auto" is the accelerator if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    present = ["cpu"]
    if accelerator:
        present += [
            accelerator.type,
            *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count())),
        ]
    if str(name) not in present:
        raise ZooError(f'This machine has no device "{name}". Choose from: auto, {", ".join(present)}.')
    return torch.device(name)


def training_device(name: str) -> torch.device:
    """Like `choose_device`, but each of several processes takes a CUDA device of its own."""
    device = choose_device(name)
    if processes() == 1 or device.type == "cpu":
        return device
    if device.type != "cuda" or (device.index is not None and local_processes() > 1):
        raise ZooError('several processes train on "cpu" or "cuda". Choose devices with CUDA_VISIBLE_DEVICES.')
    device = choose_device(f"cuda:{local_rank()}") if device.index is None else device
    torch.cuda.set_device(device)
    return device


def choose_precision(name: str, device: torch.device) -> Precision:
    """Turns "auto" into bf16 where the hardware has it natively, and into fp32 elsewhere."""
    if name not in get_args(Precision):
        raise ZooError(f'There is no precision "{name}". {suggest(name, get_args(Precision))}')
    return "bf16" if name == "bf16" or (name == "auto" and has_native_bf16(device)) else "fp32"


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):  # it answers for the current device
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # oneDNN also calls emulated bf16 "supported", and that is slower than fp32.
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


@contextmanager
def autocast(precision: str, device: torch.device) -> Iterator[None]:
    """Networks run at the given precision, whatever the caller's autocast or defaults. Weights stay in float32."""
    if device.type == "meta":
        yield
        return
    # PyTorch keeps its casts of the weights until the outermost context ends, and that may be the caller's.
    torch.clear_autocast_cache()
    is_bf16 = choose_precision(precision, device) == "bf16"
    with usual_defaults(), torch.autocast(device.type, torch.bfloat16, enabled=is_bf16):
        yield


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies a tensor to a device. On CUDA, the host does not wait for the work that is queued there."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def image_chunks(n: int, side: int, device: torch.device, first: int = 0) -> list[range]:
    """Splits n images into batches that are large enough to run at full speed, and no larger."""
    if not isinstance(n, Integral) or n < 1:
        raise ZooError(f"The number of images must be a whole number, at least 1, not {n!r}.")
    size = max((1 << 16 if device.type == "cpu" else 1 << 19) // side**2, 1)
    return [range(start, min(start + size, first + n)) for start in range(first, first + n, size)]
