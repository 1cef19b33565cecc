"""The batch of each step, computed from the seed and the step alone, so that resuming replays nothing."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from zoo.core.distributed import local_processes, processes, rank
from zoo.core.runtime.devices import sent
from zoo.core.runtime.randomness import Draws, derive_seed
from zoo.core.specs.spec import Train
from zoo.datasets.base import Batch, Indices, Split
from zoo.training.learner import Part

MAX_LOADERS = 8


def batch_indices(seed: int, step: int, batch_size: int, count: int) -> Indices:
    """The examples of a step, counted from 1. Batches run on from one shuffled epoch into the next."""
    epochs, offsets = np.divmod(np.arange((step - 1) * batch_size, step * batch_size), count)
    return np.concatenate([_shuffled(seed, int(e), count)[offsets[epochs == e]] for e in np.unique(epochs)])


def batches(
    split: Split | None, seed: int, train: Train, first: int, device: torch.device
) -> Generator[list[Part], None, None]:
    """This process's parts of each step from `first` on. A system that needs no data gets empty batches."""
    size = train.batch_size // (processes() * train.accumulate)
    rows = [slice(i * size, (i + 1) * size) for i in range(rank() * train.accumulate, (rank() + 1) * train.accumulate)]

    def load(step: int) -> list[Part]:
        parts = [Draws(seed, step, train.batch_size, part) for part in rows]
        if split is None:
            return [({}, draws) for draws in parts]
        indices = batch_indices(seed, step, train.batch_size, len(split))
        return [(_pinned(split.batch(indices[draws.rows], draws), device), draws) for draws in parts]

    steps = range(first, train.steps + 1)
    if device.type == "cpu":  # its cores are busy with the step, so loading ahead would gain nothing
        yield from map(load, steps)
        return
    loaders = min(max((os.cpu_count() or 1) // local_processes(), 1), MAX_LOADERS)
    with ThreadPoolExecutor(loaders) as pool:
        ahead: deque[Future[list[Part]]] = deque(pool.submit(load, step) for step in steps[:loaders])
        for step in steps:
            if step + loaders in steps:
                ahead.append(pool.submit(load, step + loaders))
            yield [(moved(batch, device), draws.to(device)) for batch, draws in ahead.popleft().result()]


def moved(batch: Batch, device: torch.device) -> Batch:
    return {name: sent(value, device) if isinstance(value, Tensor) else value for name, value in batch.items()}


def _pinned(batch: Batch, device: torch.device) -> Batch:
    if device.type != "cuda":
        return batch
    with torch.cuda.device(device):  # a new thread starts on the first device, and would take memory there
        return {name: value.pin_memory() if isinstance(value, Tensor) else value for name, value in batch.items()}


@lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, count: int) -> Indices:
    return np.random.default_rng(derive_seed(seed, "order", epoch)).permutation(count)
