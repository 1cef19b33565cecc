"""A loss as one term of a system's objective."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.markers import interface


@interface("loss", wraps=True)
class Term(nn.Module):
    """A loss with its weight and the networks that it trains.

    The loss returns a scalar or, where players want different things, a scalar for each network by name.

    Args:
        weight: Its factor in the objective. At 0 it is logged, but trains nothing.
        updates: The networks that its gradient trains; null takes the loss's own `updates`, or else all.
    """

    def __init__(
        self, loss: Callable[..., Any], *, weight: float = 1.0, updates: tuple[str, ...] | None = None
    ) -> None:
        super().__init__()
        self.loss, self.weight = loss, weight
        self.updates: tuple[str, ...] | None = getattr(loss, "updates", None) if updates is None else updates
        parameters = inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).parameters
        self.needs = tuple(name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD)

    def trains(self, network: str) -> bool:
        return self.updates is None or network in self.updates

    def forward(self, tensors: Mapping[str, object]) -> dict[str | None, Tensor]:
        """The unweighted value, in float32 or better: under None, or under each network that has its own."""
        result = self.loss(**{name: _widened(tensors[name]) for name in self.needs})
        values: dict[str | None, Tensor] = dict(result) if isinstance(result, Mapping) else {None: result}
        for value in values.values():
            if not isinstance(value, Tensor) or value.ndim:
                found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
                raise ZooError(f"a loss returns a scalar tensor, but this one returned {found}. Take the mean.")
        return values


def _widened(value: object) -> object:
    if isinstance(value, list):
        return [_widened(item) for item in value]
    return value.float() if isinstance(value, Tensor) and value.dtype is torch.bfloat16 else value
