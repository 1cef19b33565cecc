import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, spatial, stats

from tests.support import normal
from zoo.metrics import statistics
from zoo.metrics.base import mean_score
from zoo.metrics.captions import agreement, colour_histograms

seeds = st.integers(0, 1000)


def two_sets(seed, count=60, width=6):
    mixing = normal(2, width, width, seed=seed)
    return (normal(2, count, width, seed=seed + 1) @ mixing + mixing[:, :1]).double()


@given(seeds)
def test_the_frechet_distance_matches_scipy_and_is_zero_for_a_set_against_itself(seed):
    a, b = two_sets(seed)
    first, second = np.cov(a.T), np.cov(b.T)
    expected = (a.mean(0) - b.mean(0)).square().sum() + np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert statistics.frechet_distance(a, b) == pytest.approx(float(expected), rel=1e-6)
    assert statistics.frechet_distance(a, a) == pytest.approx(0, abs=1e-5)


@given(seeds)
def test_the_kernel_distance_matches_its_double_sum_and_spares_the_global_generator(seed):
    a, b = two_sets(seed, count=12)

    def kernel(xs, ys):
        return np.mean(
            [(x @ y / 6 + 1) ** 3 for i, x in enumerate(xs) for j, y in enumerate(ys) if xs is not ys or i != j]
        )

    state = torch.get_rng_state()
    assert statistics.kernel_distance(a, b, 1, 12, seed)[0] == pytest.approx(
        kernel(a, a) + kernel(b, b) - 2 * kernel(a, b)
    )
    assert statistics.kernel_distance(a, b, 3, 6, seed) == statistics.kernel_distance(a, b, 3, 6, seed)
    assert torch.equal(state, torch.get_rng_state())


@given(seeds, st.floats(0, 30))
def test_the_inception_score_matches_scipy_and_lies_between_one_and_the_classes(seed, sharpness):
    logits = sharpness * normal(43, 5, seed=seed).double()
    chances = logits.softmax(1).numpy()
    expected = np.exp(stats.entropy(chances, chances.mean(0), axis=1).mean())
    assert statistics.inception_score(logits, 1, seed)[0] == pytest.approx(expected)
    assert 1 - 1e-9 <= statistics.inception_score(logits, 10, seed)[0] <= 5
    assert statistics.inception_score(logits[:1].expand(43, -1), 10, seed) == pytest.approx((1, 0), abs=1e-9)


@given(seeds, st.integers(1, 5))
def test_coverage_matches_a_tree_search(seed, neighbours):
    a, b = two_sets(seed, width=2)
    radii = spatial.KDTree(b).query(b, neighbours + 1)[0][:, -1]
    inside = set().union(*spatial.KDTree(a).query_ball_point(b, radii))
    assert statistics.coverage(a, b, neighbours) == pytest.approx(len(inside) / len(a))


@given(seeds)
def test_a_mean_comes_with_its_standard_error(seed):
    values = normal(30, seed=seed).double()
    score = mean_score("x", values, {})
    assert (score.value, score.error) == pytest.approx((float(values.mean()), stats.sem(values)))
    assert score.caveats == ("only 30 examples",)


@given(seeds)
def test_agreement_is_one_when_exact_and_a_half_when_the_image_ignores_its_caption(seed):
    expected = normal(20, 4, seed=seed).double()
    assert agreement(expected, expected).mean() == 1
    assert agreement(expected[:1].expand(20, -1), expected).mean().item() == pytest.approx(0.5)


def test_the_colour_histogram_counts_the_centre_alone():
    image = torch.full((1, 3, 8, 8), -1.0)
    image[0, 0, 2:6, 2:4] = 1
    histogram = colour_histograms(image)[0]
    assert (histogram[0], histogram[48], histogram.sum()) == (0.5, 0.5, 1)
