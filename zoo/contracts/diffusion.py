"""The contracts of schedules, times, samplers and scorers."""

from dataclasses import replace
from typing import Any

import torch
from hypothesis import reject
from hypothesis import strategies as st
from torch import Tensor

from zoo.architectures.sequences import Layout
from zoo.contracts.base import SEEDS, Draw, contract, normal, require_close
from zoo.contracts.members import Member
from zoo.core.errors import SpecError
from zoo.core.runtime.randomness import Draws
from zoo.samplers.base import Sampler
from zoo.schedules.base import GaussianSchedule, NoiseSchedule
from zoo.schedules.gaussian import EDM, LinearAlpha, RectifiedFlow
from zoo.schedules.masking import MaskSchedule
from zoo.scorers.base import Evidence

POINTS = 20_000


@contract("schedule", base=NoiseSchedule)
def is_monotone_and_normalised(member: Member, draw: Draw) -> None:
    schedule = _of_any_length(member, draw)
    signal, noise = schedule.signal, schedule.noise
    assert signal.dtype == torch.float64, "it must be computed in float64."
    assert (signal[0], noise[0]) == (1, 0), "it must start from the clean image."
    assert (signal.diff() < 0).all(), "its signal must fall at every step."
    assert signal[-1] < 0.1, f"it ends with a signal of {signal[-1]:.3g}, but sampling starts from pure noise."
    require_close(signal**2 + noise**2, torch.ones_like(signal), "signal² + noise² must be 1.", 1e-9)
    require_close(signal[1:] ** 2, (1 - schedule.variances).cumprod(0), "its steps must compound to its signal.", 1e-9)


@contract("schedule", base=GaussianSchedule)
def goes_from_the_data_to_noise(member: Member, draw: Draw) -> None:
    schedule = _of_any_length(member, draw)
    signal, noise = schedule.signal, schedule.noise
    assert (signal[0], noise[0]) == (1, 0), "it must start from the clean data."
    assert ((signal / noise).diff() < 0).all(), "its signal-to-noise ratio must fall at every step."
    assert signal[-1] / noise[-1] < 0.1, "it ends with much signal left, but sampling starts from pure noise."


@contract("times", examples=4)
def lie_within_any_schedule_and_repeat(member: Member, draw: Draw) -> None:
    times, draws = member.create(), Draws(draw(SEEDS), 1, 64)
    for schedule in (LinearAlpha(steps=100), RectifiedFlow(steps=100), EDM(steps=100)):
        t = times(schedule, draws)
        assert t.shape == (64,), "it must give each example one time."
        assert 1 <= t.min() < t.max() <= schedule.steps, "its times must vary, from 1 to T at most."
        assert t.is_floating_point() != schedule.whole, "pass its times through schedule.time."
        require_close(times(schedule, replace(draws, rows=slice(8))), t[:8], "it must draw from `draws` alone.", 1e-5)


@contract("schedule", base=MaskSchedule)
def masks_steadily_and_important_tokens_last(member: Member, draw: Draw) -> None:
    schedule, codes = _of_any_length(member, draw), draw(st.integers(2, 1000))
    importance, t = torch.linspace(0, 3, 13), torch.arange(schedule.steps + 1)[:, None]
    clock = schedule.clock(t, importance)  # (T + 1, 13)
    assert (clock.diff(dim=0) > 0).all(), "its clock must rise at every step, from 0 to 1."
    assert (clock.diff(dim=1) <= 1e-12).all(), "a more important token must not be corrupted sooner."
    keep, mask, replace = schedule.transition(t[:-1], t[1:], importance, codes)
    assert min(keep.min(), mask.min(), replace.min()) >= 0, "a step has a negative chance."
    require_close(keep + mask + codes * replace, torch.ones_like(keep), "a step's chances must sum to 1.", 1e-9)


@contract("scorer")
def is_about_one_on_average_and_ignores_other_sequences(member: Member, draw: Draw) -> None:
    scorer, codes, seed = member.create(), draw(st.integers(2, 20)), draw(SEEDS)
    lengths = draw(st.lists(st.integers(1, 30), min_size=2, max_size=4))
    counts = (100 * normal(seed, codes).exp()).long()
    tokens = torch.multinomial(counts.float(), sum(lengths) + POINTS // 10, replacement=True)
    evidence = Evidence(counts, lambda tokens, layout: normal(seed + 1, codes)[tokens])

    def scored(lengths: list[int]) -> Tensor:
        return torch.as_tensor(scorer(tokens[: sum(lengths)], Layout(lengths, tokens.device), evidence))

    importance = scored([*lengths, POINTS // 10])
    assert importance.shape == tokens.shape, "it must give each token one importance."
    assert importance.min() >= 0, "an importance must not be negative."
    assert abs(importance.mean() - 1) < 0.2, f"its importances average {importance.mean():.3g}, not about 1."
    require_close(scored(lengths[:1]), importance[: lengths[0]], "a sequence's scores depend on its batch.", 1e-5)
    if scorer.by_code:
        by_code = torch.zeros(codes).to(importance).index_put((tokens,), importance)
        require_close(by_code[tokens], importance, "it claims by_code, but one code has two importances.", 1e-5)


@contract("sampler", base=Sampler, examples=4)
def recovers_gaussian_data_from_its_oracle(member: Member, draw: Draw) -> None:
    mean, spread, schedule = draw(st.floats(-0.2, 0.2)), draw(st.floats(0.15, 0.25)), LinearAlpha(steps=1000)
    generator = torch.Generator().manual_seed(draw(SEEDS))

    def best_estimate(x: Tensor, t: int) -> Tensor:
        signal, noise = schedule.coefficients(t, x)
        gain = signal * spread**2 / ((signal * spread) ** 2 + noise**2)
        return torch.as_tensor(mean + gain * (x - signal * mean))

    def noise() -> Tensor:
        return torch.randn(POINTS, generator=generator)

    sampler = member.create()
    sampler.steps, sampler.spacing = 250, "quadratic"
    samples = sampler(best_estimate, schedule, noise(), noise)
    found = f"{samples.mean():.3f} ± {samples.std():.3f} for data of {mean:.3f} ± {spread:.3f}"
    assert abs(samples.mean() - mean) < 0.01, f"with a perfect denoiser it gives {found}."
    assert abs(samples.std() / spread - 1) < 0.05, f"with a perfect denoiser it gives {found}."


def _of_any_length(member: Member, draw: Draw) -> Any:
    """Its example, or that with any number of steps that it accepts."""
    steps = draw(st.none() | st.integers(21, 2000)) if member.takes("steps") else None
    try:
        return member.create(steps=steps) if steps else member.create()
    except SpecError:
        reject()
