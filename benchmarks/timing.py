"""Times several ways of doing the same work, side by side."""

import platform
import statistics
import time
from collections.abc import Callable, Mapping

import torch

from zoo.core.building import build_parts
from zoo.core.devices import choose_device, choose_precision, has_native_bf16
from zoo.core.randomness import Draws
from zoo.core.resolving import resolve
from zoo.training.batches import moved
from zoo.training.learner import Learner

DEVICE = choose_device()
BF16 = has_native_bf16(DEVICE)
TUNED = "bf16, channels-last" if BF16 else "channels-last"
"""A peer's best settings here. Without native bf16, the comparison is at equal precision."""


def tuned(enabled: bool = True):
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=enabled and BF16)


def print_machine() -> None:
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else torch.cpu.get_capabilities().get("cpu_name")
    threads, precision = torch.get_num_threads(), choose_precision("auto", DEVICE)
    print(f"{name}, {threads} threads, {precision}, torch {torch.__version__}, Python {platform.python_version()}")


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def compare(title: str, ours: Callable[[], object], peers: Mapping[str, Callable[[], object]], rounds: int) -> None:
    """Prints median times after a warm-up. The contenders take turns, so that drift affects all alike."""
    contenders = {"speczoo": ours, **peers}
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            times[name].append(seconds(work))
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    print(f"\n{title}")
    for name, taken in medians.items():
        print(f"  {name:<46}{taken:8.3f} s{taken / medians['speczoo']:8.2f}×", flush=True)


def our_step(spec: str, overrides: Mapping[str, object]):
    """A spec's system, a random batch, and the loop's own step on it."""
    resolved = resolve(spec, overrides)
    parts, train = build_parts(resolved), resolved.spec.train
    parts.system.fetch()
    learner = Learner(parts.system.to(DEVICE), train, parts.rate)
    batch = parts.data.example(train.batch_size) if parts.data else {}
    for value in batch.values():
        if torch.is_tensor(value):
            value.copy_(torch.rand_like(value) * 2 - 1 if value.is_floating_point() else torch.arange(len(value)))
    batch = moved(batch, DEVICE)
    return (
        parts.system,
        batch,
        lambda: learner.take_step([(batch, Draws(0, learner.step, train.batch_size, None, DEVICE))]),
    )
