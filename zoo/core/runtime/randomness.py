"""Named random streams: what is drawn depends on a name and a position, never on what was drawn before."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.core.runtime.devices import sent

CPU = torch.device("cpu")

_generators = RLock()


def whole_seed(seed: Any) -> int:
    """A user's seed, which may be any whole number, of any type."""
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(seed, str) or int(seed) == seed:
            return int(seed)
    raise ZooError(f"The seed must be a whole number, not {seed!r}. For a fresh one, pass random.getrandbits(32).")


def derive_seed(*key: object) -> int:
    """A 63-bit seed that depends on every part of the key."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:8]) >> 1


@contextmanager
def seeded(*key: object, device: torch.device = CPU) -> Iterator[None]:
    """Seeds the global generators, which initialisers and dropout use, and restores them afterwards.

    All threads share those generators, so they take turns.
    """
    accelerated = device.type not in ("cpu", "meta")
    devices, device_type = ([device], device.type) if accelerated else ([], "cpu")
    with _generators, torch.random.fork_rng(devices, device_type=device_type):
        torch.default_generator.manual_seed(derive_seed(*key))
        if accelerated:
            state = torch.Generator(device).manual_seed(derive_seed(*key)).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


@dataclass(frozen=True)
class Draws:
    """The random numbers of one training step.

    Each stream is drawn for the whole batch and then cut to `rows`, so that a step sees the same numbers
    however it is split. Asking twice under one name gives the same values. Results have shape (rows, *shape).
    """

    seed: int
    step: int
    batch_size: int
    rows: slice | None = None
    device: torch.device = CPU

    def to(self, device: torch.device) -> "Draws":
        return replace(self, device=device)

    def normal(self, name: str, *shape: int) -> Tensor:
        return self._cut(self._empty(shape).normal_(generator=self._generator(name)))

    def uniform(self, name: str, *shape: int) -> Tensor:
        """Uniform on [0, 1)."""
        return self._cut(self._empty(shape).uniform_(generator=self._generator(name)))

    def integers(self, name: str, high: int, *shape: int) -> Tensor:
        """Uniform on 0 … high − 1."""
        return self._cut(self._empty(shape, torch.int64).random_(high, generator=self._generator(name)))

    def _empty(self, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(self.batch_size, *shape, dtype=dtype, device=self.device)

    def _cut(self, values: Tensor) -> Tensor:
        return values[self.rows or slice(None)]

    def _generator(self, name: str) -> torch.Generator | None:
        if self.device.type == "meta":
            return None
        return torch.Generator(self.device).manual_seed(derive_seed(self.seed, name, self.step))


class SampleNoise:
    """Gaussian noise with a stream for each sample, so that a sample depends on neither batch nor device.

    Args:
        seed: The user's seed.
        samples: The number of each sample in the batch. Samples with the same number share their noise.
        shape: The shape of one sample.
        device: Where the noise goes.
    """

    def __init__(self, seed: int, samples: Sequence[int], shape: Sequence[int], device: torch.device = CPU):
        seed = whole_seed(seed)
        self.streams = [np.random.default_rng(derive_seed(seed, "sample", number)) for number in samples]
        self.shape, self.device = tuple(shape), device

    def __call__(self) -> Tensor:
        noise = np.stack([stream.standard_normal(self.shape, dtype=np.float32) for stream in self.streams])
        return sent(torch.from_numpy(noise), self.device)
