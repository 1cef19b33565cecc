from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import registry
from tests.support import DISCRETE_SCHEDULES, normal

schedules = st.builds(
    lambda name, steps: registry.create("schedule", {"type": name, "steps": steps}),
    st.sampled_from(DISCRETE_SCHEDULES),
    st.integers(21, 2000),
)
seeds = st.integers(0, 1000)


@pytest.mark.parametrize(
    ("name", "middle", "end"), [("linear_alpha", 0.28459, 0.006482), ("linear_beta", 0.28033, 0.006353)]
)
def test_the_published_schedules_have_their_known_signal(name, middle, end):
    signal = registry.create("schedule", {"type": name}).signal
    assert signal[500] == pytest.approx(middle, abs=5e-6)
    assert signal[1000] == pytest.approx(end, abs=5e-7)


@given(schedules)
def test_nearly_no_signal_is_left(schedule):
    assert schedule.signal[-1] < 0.007


@given(schedules)
def test_repeated_single_steps_match_the_closed_form(schedule):
    mean, variance = 1.0, 0.0
    for t, added in enumerate(schedule.variances.tolist(), start=1):
        mean, variance = mean * (1 - added) ** 0.5, variance * (1 - added) + added
        if t % 10 == 0:
            assert (mean, variance) == pytest.approx(
                (float(schedule.signal[t]), float(schedule.noise[t]) ** 2), rel=1e-9
            )


@given(schedules, seeds)
def test_the_true_noise_recovers_the_image_and_all_predictions_convert(schedule, seed):
    x0, noise = normal(2, 4, 3, seed=seed, dtype=torch.float64)
    t = torch.randint(1, schedule.steps + 1, (4,), generator=torch.Generator().manual_seed(seed))
    a, b = schedule.signal[t, None], schedule.noise[t, None]
    truth = {"x0": x0, "noise": noise, "v": a * noise - b * x0}
    xt = schedule.diffuse(x0, t, noise)
    assert_close(xt, a * x0 + b * noise)
    for source, target in product(truth, repeat=2):
        assert_close(schedule.convert(truth[source], source, target, xt, t), truth[target])


@given(schedules, st.data())
def test_the_posterior_is_bayes_rule(schedule, data):
    t = data.draw(st.integers(2, schedule.steps))
    s = data.draw(st.integers(1, t - 1))
    kept = (1 - schedule.variances[s:t]).prod()
    precision = 1 / schedule.noise[s] ** 2 + kept / (1 - kept)
    posterior = schedule.posterior(t, s)
    assert_close(posterior.small, 1 / precision)
    assert_close(posterior.clean, schedule.signal[s] / schedule.noise[s] ** 2 / precision)
    assert_close(posterior.noisy, kept.sqrt() / (1 - kept) / precision)
