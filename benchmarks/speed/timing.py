"""Times several ways of doing the same work, side by side.

Each contender has a process of its own, so that none gains from another's allocator or counts its memory.
"""

import ctypes
import gc
import math
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

from benchmarks.speed.table import Line, Timing
from zoo.core.runtime.allocator import keep_freed_memory
from zoo.core.runtime.devices import choose_device, has_native_bf16
from zoo.training.cost import flop_counter

DEVICE = choose_device()
BF16 = has_native_bf16(DEVICE)
ROUNDS, SHORTEST_ROUND = 3, 0.5
STATUS = Path("/proc/self/status")

Work = Callable[[], object]
Setup = Callable[[], Work]

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["torch._dynamo", "zoo.api"])
_mine = {}


def tuned(enabled: bool = True):
    """A peer's best precision. Without native bf16, the comparison is at equal precision."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=enabled and BF16)


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def compare(title: str, ours: Setup, peer: Callable[..., Work], targets: tuple, *, compiled: bool = False) -> Line:
    """`peer(tune=)` sets the peer up, as it comes or tuned.

    With `compiled`, both are also tried with `compile=True`, which counts only for the peer, if it is faster.
    """
    setups = {
        "ours": partial(_keeping, ours),
        "peer": partial(peer, tune=False),
        "tuned": partial(_keeping, peer, tune=True),
    }
    if compiled:
        setups["tuned, compiled"] = partial(_keeping, peer, tune=True, compile=True)
        setups["ours, compiled"] = partial(_keeping, ours, compile=True)
    mine, plain, *others = race(title, setups)
    return Line(title, mine, plain, min(others[:2]), targets if BF16 else (None, targets[1]))


def race(title: str, setups: dict[str, Setup]) -> list[Timing]:
    """Median times after a warm-up. The contenders take turns, so that drift affects all alike."""
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, _processes)) for _ in setups]
        firsts = [worker.submit(_start, setup).result() for worker, setup in zip(workers, setups.values(), strict=True)]
        rounds = [[worker.submit(_round).result() for worker in workers] for _ in range(ROUNDS)]
        peaks = [worker.submit(_peak).result() for worker in workers]
        flops = workers[0].submit(_flops).result()
    times = [statistics.median(each) for each in zip(*rounds, strict=True)]
    for name, first, taken, peak in zip(setups, firsts, times, peaks, strict=True):
        print(f"  {title}: {name} {taken:.4g} s, at first {first:.3g} s, {(peak or 0) / 1e6:.0f} MB", file=sys.stderr)
    return [Timing(taken, peak, flops) for taken, peak in zip(times, peaks, strict=True)]


def peak_flops() -> float:
    """The faster of a large convolution and a large matrix product, at our default precision."""
    keep_freed_memory()
    dtype, batch = torch.bfloat16 if BF16 else torch.float32, 16 if DEVICE.type == "cpu" else 512
    x, kernel = (torch.randn(n, 256, side, side, dtype=dtype, device=DEVICE) for n, side in ((batch, 32), (256, 3)))
    x, kernel = (each.contiguous(memory_format=torch.channels_last) for each in (x, kernel))
    matrix = x.reshape(-1, 2048)
    works = [partial(torch.conv2d, x, kernel, padding=1), partial(torch.mm, matrix, matrix[:2048])]
    return max(_counted(work) / min(seconds(work) for _ in range(20)) for work in works)


def _keeping(setup: Callable[..., Work], **options: bool) -> Work:
    """With the allocator's settings of the `zoo` command, which the tuned peer gets too."""
    keep_freed_memory()
    return setup(**options)


def _start(setup: Setup) -> float:
    _mine["imports"] = _resident("VmRSS")
    _mine["work"] = setup()
    gc.collect()
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    elif STATUS.exists():  # the peak starts again from what the set-up has kept
        ctypes.CDLL(None).malloc_trim(0)
        STATUS.with_name("clear_refs").write_text("5")
    first = _mine["latest"] = seconds(_mine["work"])
    if first < 10 * SHORTEST_ROUND:
        _round()
    return first


def _round() -> float:
    calls = math.ceil(SHORTEST_ROUND / _mine["latest"])
    _mine["latest"] = statistics.median(seconds(_mine["work"]) for _ in range(calls))
    return _mine["latest"]


def _peak() -> int:
    return torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else _resident("VmHWM") - _mine["imports"]


def _resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1]) if STATUS.exists() else 0


def _flops() -> int:
    return _counted(_mine["work"])


def _counted(work: Work) -> int:
    with flop_counter() as counter:
        work()
    return counter.get_total_flops()
