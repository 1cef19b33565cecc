"""What diffusion on tokens offers its losses. Shapes: S packed tokens, K codes."""

from typing import Any

import torch
from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.schedules.masking import MaskSchedule
from zoo.systems.tensors import published
from zoo.systems.tokenized import TokenTensors


class MaskedTensors(TokenTensors[Any]):
    logged = ("importance_spread",)

    @published
    def importance(self) -> Tensor:
        """F of each clean token, (S,)."""
        return torch.as_tensor(self.system.importance(self.tokens, self._layout))

    @published
    def importance_spread(self) -> Tensor:
        """The standard deviation of F. Near 0, priority has no effect."""
        return self.importance.std(correction=0)

    @published
    def t(self) -> Tensor:
        """The step of each example, uniform on 1 … T, (N,)."""
        return 1 + self.draws.integers("t", self._schedule.steps)

    @published
    def elapsed(self) -> Tensor:
        """(t − 1)/T for each token, (S,)."""
        return (self._token_t - 1) / self._schedule.steps

    @published
    def corrupted(self) -> Tensor:
        """x_t, (S,), where K is the mask."""
        system, uniform = self.system, self._uniform("corruption", 2)
        return self._schedule.corrupt(self.tokens, self._token_t, self.importance, system.codes, uniform)

    @published
    def token_logits(self) -> Tensor:
        """The denoiser's logits of x_0, (S, K)."""
        system = self.system
        words, valid = system.condition_of(self.batch, len(self._layout))
        memory = system.denoiser.read(words, valid & ~system.conditioner.hidden(self.draws)[:, None])
        return torch.as_tensor(system.denoiser(self.corrupted, self._layout, self.t, memory)).to(self.token_weights)

    @published
    def token_weights(self) -> Tensor:
        """Weights of a mean over tokens in which each example counts the same, (S,)."""
        return self._layout.weights

    @published
    def true_posterior(self) -> Tensor:
        """q(x_{t−1} | x_t, x_0), (S, K + 1)."""
        system, xt, x0, t = self.system, self.corrupted, self.tokens, self._token_t
        posterior = self._schedule.posterior(xt == system.codes, xt == x0, t - 1, t, self.importance, system.codes)
        return posterior.spelled_out(xt, x0, system.codes, self.token_weights.dtype)

    @published
    def model_posterior(self) -> Tensor:
        """p(x_{t−1} | x_t), (S, K + 1)."""
        system, device = self.system, self.tokens.device
        by_code = system.importance(torch.arange(system.codes, device=device), Layout([system.codes], device))
        predicted = self.token_logits.softmax(1)
        return self._schedule.reverse(predicted, self.corrupted, self.t - 1, self.t, self._layout.owner, by_code)

    @property
    def _schedule(self) -> MaskSchedule:
        schedule: MaskSchedule = self.system.schedule
        return schedule

    @published
    def _token_t(self) -> Tensor:
        return self.t[self._layout.owner]
