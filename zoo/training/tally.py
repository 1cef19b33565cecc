"""The values that steps give, until they are logged."""

import math
import time
from typing import Any

import torch
from torch import Tensor

from zoo.core.distributed import processes, summed


class Tally:
    """The losses and gradient norms of the steps that the next row will average.

    Checkpoints hold it, so a row is the same wherever the run was stopped.

    Attributes:
        logged: The step of the last row.
    """

    def __init__(self, step: int) -> None:
        self.logged = self._step = step
        self._names: list[str] = []
        self._settled: list[list[float]] = []
        self._on_device: list[dict[str, Tensor]] = []
        self.start_clock()

    def start_clock(self) -> None:
        self._since, self._timed = time.monotonic(), 0

    def add(self, values: dict[str, Tensor]) -> None:
        self._on_device.append(values)
        self._step += 1
        self._timed += 1

    def settle(self, *, alone: bool = False) -> str | None:
        """Fetches the values from the device, and says which were not finite, if any. Only here does the host wait.

        Args:
            alone: Take this process's values, and not the mean of all.
        """
        if not self._on_device:
            return None
        table = torch.stack([torch.stack(list(values.values())) for values in self._on_device])
        rows = (table if alone else summed(table / processes())).tolist()
        self._names, self._on_device = list(self._on_device[0]), []
        self._settled += rows
        for number, row in enumerate(rows, start=self._step - len(rows) + 1):
            if culprits := [name for name, value in zip(self._names, row, strict=True) if not math.isfinite(value)]:
                return f"{', '.join(culprits)} stopped being finite at step {number}"
        return None

    def means(self) -> dict[str, float]:
        return dict(zip(self._names, torch.tensor(self._settled, dtype=torch.float32).mean(0).tolist(), strict=True))

    def pace(self) -> dict[str, float]:
        return {"seconds/step": round((time.monotonic() - self._since) / self._timed, 5)} if self._timed else {}

    def clear(self) -> None:
        self._settled = []

    def state_dict(self) -> dict[str, Any]:
        return {"logged": self.logged, "names": self._names, "values": self._settled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.logged, self._names, self._settled = state["logged"], state["names"], state["values"]
