from itertools import pairwise

import pytest
import torch
from diffusers import UniPCMultistepScheduler
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import registry
from tests.support import DISCRETE_SCHEDULES, GAUSSIAN_SAMPLERS, GAUSSIAN_SCHEDULES, normal
from zoo.core.errors import ArgumentError, SpecError
from zoo.samplers import DDIM, Ancestral, DPMSolver, UniPC
from zoo.samplers.base import State
from zoo.schedules import Cosine, LinearAlpha

schedules = st.sampled_from([registry.create("schedule", {"type": name}) for name in GAUSSIAN_SCHEDULES])
discrete = st.sampled_from([registry.create("schedule", {"type": name}) for name in DISCRETE_SCHEDULES])
short = st.builds(LinearAlpha, steps=st.integers(40, 80))
seeds = st.integers(0, 1000)


def oracle(schedule, mean, spread):
    """The best estimate of x_0 for data N(mean, spread²)."""

    def denoise(x, t):
        signal, noise = schedule.signal[t], schedule.noise[t]
        return mean + signal * spread**2 * (x - signal * mean) / (signal**2 * spread**2 + noise**2)

    return denoise


def exact_moments(sampler, schedule, mean, spread):
    """With the oracle a walk is affine in its draws, so a unit vector for each draw gives exact moments."""
    basis = iter(torch.eye(len(sampler.times(schedule)) + 1, dtype=torch.float64)[1:])
    result = sampler(
        oracle(schedule, mean, spread), schedule, schedule.prior(next(basis), schedule.steps), basis.__next__
    )
    return float(result[0]), float((result[1:] - result[0]).norm())


def stream(seed):
    generator = torch.Generator().manual_seed(seed)
    return lambda: torch.randn(8, generator=generator, dtype=torch.float64)


def wavy(x, t):
    return torch.sin(x + t / 7)


@pytest.mark.parametrize("name", GAUSSIAN_SAMPLERS)
@settings(max_examples=6)
@given(schedules, st.floats(-0.5, 0.5), st.floats(0.3, 1))
def test_every_sampler_returns_gaussian_data_from_its_oracle(name, schedule, mean, spread):
    sampler = registry.create("sampler", {"type": name, "steps": 1000, "clip": False})
    found_mean, found_spread = exact_moments(sampler, schedule, mean, spread)
    assert found_mean == pytest.approx(mean, abs=0.005)
    assert found_spread == pytest.approx(spread, rel=0.02)


@pytest.mark.parametrize(
    ("sampler", "spread"),
    [
        (Ancestral(clip=False), 0.501),
        (Ancestral(variance="small", clip=False), 0.496),
        (DDIM(steps=None), 0.499),
    ],
)
def test_the_oracle_gives_the_known_spreads(sampler, spread):
    assert exact_moments(sampler, LinearAlpha(), 0.3, 0.5)[1] == pytest.approx(spread, abs=6e-4)


def test_the_multistep_solver_is_second_order_and_ddim_first():
    schedule = LinearAlpha(steps=1000)
    variance = schedule.signal**2 * 0.25 + schedule.noise**2
    exact = float(schedule.signal[1] * 0.25 / variance[1] * (variance[1] / variance[-1]).sqrt())

    def error(kind, steps):
        return abs(exact_moments(kind(steps=steps, spacing="log_snr"), schedule, 0, 0.5)[1] - exact)

    assert error(DDIM, 20) / error(DDIM, 40) == pytest.approx(2, abs=0.2)
    assert error(DPMSolver, 20) / error(DPMSolver, 40) == pytest.approx(4, abs=0.8)
    assert error(DPMSolver, 20) < error(DDIM, 20) / 4


@given(discrete, st.integers(2, 1000), seeds)
def test_the_posterior_mean_is_the_noise_form_of_the_step(schedule, t, seed):
    x, epsilon = normal(2, 8, seed=seed, dtype=torch.float64)
    state = State(t, x, schedule.convert(epsilon, "noise", "x0", x, t))
    added = schedule.variances[t - 1]
    expected = (x - added / schedule.noise[t] * epsilon) / (1 - added).sqrt()
    assert_close(Ancestral().step(schedule, state, t - 1, None, lambda: torch.zeros(8)), expected)


@given(short, seeds)
def test_ddim_with_full_noise_is_the_small_variance_sampler(schedule, seed):
    x = stream(seed + 1)()
    ddim = DDIM(steps=None, eta=1)(wavy, schedule, x, stream(seed))
    assert_close(ddim, Ancestral(variance="small", clip=False)(wavy, schedule, x, stream(seed)))


@given(short, seeds, st.sampled_from([DDIM, DPMSolver, UniPC]))
def test_deterministic_samplers_depend_only_on_the_start(schedule, seed, kind):
    x, sampler = stream(seed)(), kind(steps=10)
    assert torch.equal(sampler(wavy, schedule, x, stream(1)), sampler(wavy, schedule, x, stream(2)))


@given(short, seeds)
def test_the_last_step_returns_the_clipped_estimate_without_noise(schedule, seed):
    result = Ancestral()(lambda x, t: torch.linspace(-2, 2, 8), schedule, stream(0)(), stream(seed))
    assert torch.equal(result, torch.linspace(-2, 2, 8).clamp(-1, 1))


@settings(max_examples=100)
@given(schedules, st.integers(1, 1000), st.sampled_from(["uniform", "quadratic", "log_snr"]))
def test_steps_fall_strictly_from_the_end_of_the_schedule(schedule, steps, spacing):
    times = DDIM(steps=steps, spacing=spacing).times(schedule)
    assert (times[0], times[-1], len(times)) == (schedule.steps, 0, steps + 1)
    assert all(t > s for t, s in pairwise(times))


@pytest.mark.parametrize("sampler", [DDIM(), DPMSolver(), UniPC()])
def test_a_small_error_in_the_noise_does_not_ruin_the_cosine_schedule(sampler):
    schedule = Cosine()
    best = oracle(schedule, 0, 0.5)

    def flawed(x, t):
        return best(x, t) - 0.003 * schedule.noise[t] / schedule.signal[t]

    x = stream(0)()
    assert_close(sampler(flawed, schedule, x, None), sampler(best, schedule, x, None), atol=0.05, rtol=0)


@pytest.mark.parametrize("steps", [4, 10])
def test_unipc_visits_the_states_that_diffusers_does(steps):
    schedule, x = LinearAlpha(), stream(0)().view(1, 8)
    peer = UniPCMultistepScheduler(
        trained_betas=schedule.variances.numpy(), prediction_type="sample", timestep_spacing="trailing"
    )
    peer.set_timesteps(steps)
    for state, t in zip(
        UniPC(steps=steps, spacing="uniform").walk(wavy, schedule, x, None), peer.timesteps, strict=False
    ):
        assert state.t == t + 1
        assert_close(state.x, x, atol=1e-4, rtol=0)
        x = peer.step(wavy(x, state.t), t, x).prev_sample


def test_unipc_ends_where_the_line_through_its_last_estimates_meets_no_noise():
    schedule = LinearAlpha()
    ratio = schedule.noise / schedule.signal
    result = UniPC(steps=5, noise_range=(0.2, 9))(
        lambda x, t: (0.3 + 2 * ratio[t]).expand(8), schedule, stream(0)(), None
    )
    assert_close(result, torch.full_like(result, 0.3))


@given(schedules, st.integers(1, 8))
def test_a_noise_range_is_crossed_in_equal_ratios(schedule, steps):
    *times, last = UniPC(steps=steps, noise_range=(0.2, 10)).times(schedule)
    wanted = 10 * (0.2 / 10) ** torch.linspace(0, 1, steps, dtype=torch.float64)
    assert last == 0
    assert_close((schedule.noise / schedule.signal)[times], wanted, rtol=0.02, atol=0)


def test_a_reversed_noise_range_is_refused():
    with pytest.raises(SpecError, match="lowest comes first"):
        registry.create("sampler", {"type": "unipc", "noise_range": [20, 0.1]})


def test_a_noise_range_is_never_left():
    schedule = LinearAlpha()
    ratio = schedule.noise / schedule.signal
    within = [t for t in range(1000, 0, -1) if 0.2 <= ratio[t] <= 10]
    every = UniPC(steps=None, noise_range=(float(ratio[within[-1]]), float(ratio[within[0]]))).times(schedule)
    assert every == [*within, 0]
    for sampler in (UniPC(steps=900, noise_range=(0.2, 10)), UniPC(noise_range=(200, 300))):
        with pytest.raises(ArgumentError, match="steps to visit"):
            sampler.times(schedule)
