"""Keeps the memory of one step for the next, on a CPU."""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**31 - 1
USER_SETTINGS = {"GLIBC_TUNABLES", "MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_MMAP_MAX_"}


def keep_freed_memory() -> None:
    """Has glibc reuse freed tensors, for the rest of the process. Settings in the environment are left alone.

    By default it hands them back to the system, which must then clear their pages again at every step.
    It cannot be undone, so it is only for processes that are the zoo's own, and never for a library call.
    """
    configured = USER_SETTINGS & os.environ.keys()
    if platform.libc_ver()[0] == "glibc" and not configured:
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)  # a threshold would not do: before 2.35, glibc caps that at 32 MB
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
