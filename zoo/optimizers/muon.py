"""Muon, for convolutions too: PyTorch's own takes only matrices, and only in bf16."""

from collections import defaultdict
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn, optim

from zoo.core.catalogue import register
from zoo.core.markers import Fraction

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAM_SIZE = 0.2
"""The usual root mean square of Adam's update, which Muon's is scaled to so that they share a learning rate."""


@register("optimizer", "muon")
def muon(parameters: list[nn.Parameter], *, lr: PositiveFloat = 1e-3, momentum: Fraction = 0.9) -> optim.Optimizer:
    """Muon (Jordan et al., 2024) for weight matrices and kernels, and Adam for the rest.

    It steps along the nearest orthogonal matrix to the Nesterov momentum, which trains small networks in far
    fewer steps than Adam does.

    Args:
        lr: The learning rate, on Adam's scale.
        momentum: Decay of the average gradient.
    """
    return _Muon(parameters, lr, momentum)


class _Muon(optim.Adam):
    def __init__(self, parameters: list[nn.Parameter], lr: float, momentum: float) -> None:
        super().__init__(parameters, lr, (momentum, 0.99), fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        momentum, alike = group["betas"][0], defaultdict(list)
        for parameter in group["params"]:
            if parameter.ndim >= 2 and parameter.grad is not None:
                if not self.state[parameter]:  # Adam expects a step in every state that it loads
                    self.state[parameter] = {"step": torch.zeros(()), "average": torch.zeros_like(parameter)}
                average = self.state[parameter]["average"].lerp_(parameter.grad, 1 - momentum)
                alike[parameter.shape].append((parameter, parameter.grad.lerp(average, momentum).flatten(1)))
                parameter.grad = None  # which leaves it out of Adam's step
        for pairs in alike.values():
            updates = orthogonalised(torch.stack([update for _, update in pairs]))
            size = group["lr"] * ADAM_SIZE * max(updates.shape[1:]) ** 0.5
            for (parameter, _), update in zip(pairs, updates, strict=True):
                parameter.sub_(update.view(parameter.shape), alpha=size)
        super().step()


def orthogonalised(matrices: Tensor) -> Tensor:
    """Pushes the singular values of matrices (N, rows, columns) to about 1, by Newton–Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT.contiguous()
    a, b, c = NEWTON_SCHULZ
    x = nn.functional.normalize(matrices, dim=(1, 2))  # type: ignore[arg-type]
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
