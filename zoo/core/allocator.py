"""Keeps the memory of one step for the next, on a CPU."""

import ctypes
import os
import platform
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_BYTES = 2**31 - 1


@cache
def keep_freed_memory(device: torch.device) -> None:
    """Has glibc reuse freed tensors, for the rest of the process. Settings in the environment are left alone.

    By default it hands them back to the system, which must then clear their pages again at every step.
    """
    configured = {"GLIBC_TUNABLES", "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"} & os.environ.keys()
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc" and not configured:
        for setting in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, KEPT_BYTES)
