import pytest
from scipy import stats

from zoo.core.runtime.randomness import Draws
from zoo.schedules import EDM, Cosine, RectifiedFlow
from zoo.times import LogitNormal, LogNormal, Uniform

DRAWS = Draws(0, 1, 5000)


def test_uniform_times_fill_a_continuous_schedule():
    assert stats.kstest(Uniform()(RectifiedFlow(), DRAWS), stats.uniform(1, 999).cdf).pvalue > 0.01


def test_the_logit_of_the_time_is_normal():
    share = LogitNormal(mean=0.5, deviation=0.8)(RectifiedFlow(), DRAWS) / 1000
    assert stats.kstest(share.logit(), stats.norm(0.5, 0.8).cdf).pvalue > 0.01


@pytest.mark.parametrize("schedule", [EDM(), RectifiedFlow(), Cosine(steps=10_000)])
def test_the_logarithm_of_the_noise_level_is_normal_under_any_schedule(schedule):
    t = LogNormal()(schedule, DRAWS)
    signal, noise = schedule.coefficients(t, t.double())
    assert stats.kstest((noise / signal).log(), stats.norm(-1.2, 1.2).cdf).pvalue > 0.01
