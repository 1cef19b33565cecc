"""Mask-and-replace diffusion (Gu et al., 2022), on K codes and an absorbing mask, which is state K.

Each token has a clock u_t that runs from 0 at t = 0 to 1 at t = T, and is the chance that it has been corrupted:

    q(x_t = j | x_0 = k) = ᾱ_t·[j = k] + β̄_t,     q(x_t = mask | x_0) = γ̄_t
    ᾱ_t = 1 − u_t,     γ̄_t = m·u_t,     β̄_t = (1 − m)·u_t/K

The clock may depend on the token's importance F, whose mean is about 1. Arguments broadcast against each other.
"""

from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor

from zoo.core.catalogue import register
from zoo.core.markers import interface

Share = Annotated[float, Field(gt=0, lt=1)]


class Chances(NamedTuple):
    """That a token is kept as it is, that it is masked, and that it is replaced by any one code."""

    keep: Tensor
    mask: Tensor
    replace: Tensor


class TokenPosterior(NamedTuple):
    """q(x_s = j | x_t, x_0) = clean·[j = x_0] + current·[j = x_t] + each·[j is a code]."""

    clean: Tensor
    current: Tensor
    each: Tensor

    def spelled_out(self, xt: Tensor, x0: Tensor, codes: int, dtype: torch.dtype) -> Tensor:
        """The chance of each code and then of the mask, (S, K + 1)."""
        chances = F.pad(self.each[:, None].to(dtype).expand(-1, codes), (0, 1))
        return chances.scatter_add_(1, torch.stack([x0, xt], 1), torch.stack([self.clean, self.current], 1).to(dtype))


@interface("schedule")
class MaskSchedule:
    """A forward process on tokens. A subclass defines `warp`.

    Args:
        steps: T.
        mask_share: m, the share of corrupted tokens that are masked. The rest are replaced.
    """

    def __init__(self, *, steps: PositiveInt = 100, mask_share: Share = 0.9) -> None:
        self.steps, self.mask_share = steps, mask_share

    def warp(self, time: Tensor, importance: Tensor) -> Tensor:
        """u at time t/T. It must rise strictly from 0 to 1."""
        raise NotImplementedError

    def clock(self, t: Tensor | int, importance: Tensor) -> Tensor:
        """u_t, in float64 where the device has it."""
        importance = importance.to(torch.float32 if importance.is_mps else torch.float64)
        time = (t + torch.zeros_like(importance)) / self.steps
        return torch.where((time == 0) | (time == 1), time, self.warp(time, importance))  # sin π is not quite 0

    def transition(self, s: Tensor | int, t: Tensor | int, importance: Tensor, codes: int) -> Chances:
        """α, γ and β from step s to a later t. From s = 0 they are ᾱ_t, γ̄_t and β̄_t."""
        before, after, m = self.clock(s, importance), self.clock(t, importance), self.mask_share
        hit = (after - before) / (1 - m * before)
        # β is (1 − α − γ)/K, rearranged so that nothing cancels.
        return Chances((1 - after) / (1 - before), m * hit, (1 - m) * hit / (1 - before) / codes)

    def corrupt(self, x0: Tensor, t: Tensor | int, importance: Tensor, codes: int, uniform: Tensor) -> Tensor:
        """x_t, from two uniform numbers for each token, (…, 2)."""
        keep, mask, _ = self.transition(0, t, importance, codes)
        return _drawn((x0, keep), (torch.full_like(x0, codes), mask), codes, uniform)

    def posterior(
        self, masked: Tensor, unchanged: Tensor, s: Tensor | int, t: Tensor | int, importance: Tensor, codes: int
    ) -> TokenPosterior:
        """Bayes' rule from t back to s < t, given whether x_t is the mask and whether it equals x_0."""
        early, late = (self.transition(0, step, importance, codes) for step in (s, t))
        between = self.transition(s, t, importance, codes)
        likelihood = torch.where(masked, late.mask, late.keep * unchanged + late.replace)
        arrives = torch.where(masked, between.mask, between.replace) / likelihood
        stays = torch.where(masked, early.mask, between.keep * (early.keep * unchanged + early.replace)) / likelihood
        return TokenPosterior(arrives * early.keep, stays, arrives * early.replace)

    def step_back(
        self, xt: Tensor, x0: Tensor, s: int, t: int, importance: Tensor, codes: int, uniform: Tensor
    ) -> Tensor:
        """x_s from q(x_s | x_t, x_0), from two uniform numbers for each token."""
        if s == 0:
            return x0
        clean, current, _ = self.posterior(xt == codes, xt == x0, s, t, importance, codes)
        return _drawn((xt, current), (x0, clean), codes, uniform)

    def reverse(self, predicted: Tensor, xt: Tensor, s: Tensor, t: Tensor, owner: Tensor, by_code: Tensor) -> Tensor:
        """p(x_s | x_t) = Σ_k P_k·q(x_s | x_t, k), each k on its own clock, in O(K) for a token.

        Args:
            predicted: P, (S, K).
            xt: (S,).
            s: The earlier step of each sequence, (N,).
            t: The later one, (N,).
            owner: The sequence of each token, (S,).
            by_code: The importance of each code, (K,).

        Returns:
            The chance of each code and then of the mask, (S, K + 1).
        """
        codes = len(by_code)
        masked, column = xt == codes, xt.clamp(max=codes - 1)[:, None]
        # A candidate meets a token that is masked, or another code, or else itself: just one of the K can.
        both = torch.arange(2, device=xt.device).bool()[:, None]
        tables = self.posterior(both, torch.zeros_like(both), s[:, None, None], t[:, None, None], by_code, codes)
        clean, current, each = (
            table.flatten(0, 1).to(predicted).index_select(0, 2 * owner + masked) for table in tables
        )
        own = self.posterior(masked, ~masked, s[owner], t[owner], by_code[column[:, 0]], codes)
        own_clean, own_current, own_each = (chance[:, None].to(predicted) for chance in own)

        at_column = predicted.gather(1, column)
        itself = at_column * ~masked[:, None]
        others = predicted.scatter(1, column, at_column - itself)
        floor = (others * each).sum(1, keepdim=True) + itself * own_each
        stays = (others * current).sum(1, keepdim=True) + itself * (own_clean + own_current)
        chances = F.pad(torch.addcmul(floor, others, clean), (0, 1))
        return chances.scatter_add_(1, xt[:, None], stays)


@register("schedule", "linear_mask")
class LinearMask(MaskSchedule):
    """u_t = t/T for every token: VQ-Diffusion's schedule, as its paper gives it."""

    def warp(self, time: Tensor, importance: Tensor) -> Tensor:
        return time


@register("schedule", "sine_priority")
class SinePriority(MaskSchedule):
    """u_t = t/T − (λ/π)·w·sin(π·t/T), with w = clip(F − 1, −1, 1): important tokens are corrupted last.

    It replaces eq. 8–9 of Kong et al. (2023), which multiply γ̄ and β̄ by F·sin(π·t/T). That leaves x_T clean, makes
    the later transitions negative, and masks important tokens first.

    Args:
        strength: λ. The clock's slope is at least 1 − |λ|. Below 0, the priority is reversed.
    """

    def __init__(
        self,
        *,
        steps: PositiveInt = 100,
        mask_share: Share = 0.9,
        strength: Annotated[float, Field(gt=-1, lt=1)] = 0.9,
    ) -> None:
        super().__init__(steps=steps, mask_share=mask_share)
        self.strength = strength

    def warp(self, time: Tensor, importance: Tensor) -> Tensor:
        return time - self.strength / torch.pi * (importance - 1).clamp(-1, 1) * (torch.pi * time).sin()


def _drawn(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor], codes: int, uniform: Tensor) -> Tensor:
    """One of two states, each with its chance, or else any code."""
    which, anything = uniform[..., 0], (uniform[..., 1] * codes).long().clamp(max=codes - 1)
    return torch.where(which < first[1], first[0], torch.where(which < first[1] + second[1], second[0], anything))
