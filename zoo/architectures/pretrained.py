"""The base of networks whose weights come from elsewhere."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from zoo.core.runtime.hashing import state_fingerprint
from zoo.core.runtime.randomness import seeded


class Pretrained(nn.Module):
    """A network whose weights come from elsewhere. They load when first needed, and are then saved with it.

    A subclass defines `load_pretrained`, and calls `fetch` before it uses its weights.
    """

    fetched = False

    def load_pretrained(self) -> None:
        """Copies the weights in, or raises a `ZooError` that says how to supply them."""
        raise NotImplementedError

    def fetch(self) -> None:
        if not self.fetched and not any(parameter.is_meta for parameter in self.parameters()):
            with torch.no_grad(), seeded("pretrained"):  # loaders draw initial weights, only to replace them
                self.load_pretrained()
            self.fetched = True

    def fingerprint(self) -> str:
        """A hash of the weights, which it fetches if need be."""
        self.fetch()
        return state_fingerprint(self)

    def recall(self, recorded: Collection[str]) -> None:
        """Keeps to the fingerprint that an earlier release gave its weights, if that is among those recorded."""

    def pack(self) -> dict[str, Any]:
        """What an export needs that its state leaves out: tensors and JSON values, by name."""
        return {}

    def unpack(self, packed: dict[str, Any]) -> None:
        """Takes back what `pack` gave."""

    def get_extra_state(self) -> dict[str, Any]:
        return {"fetched": self.fetched}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.fetched = state["fetched"]
