"""Mask-and-replace diffusion against explicit transition matrices."""

import math
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests.support import normal
from zoo.architectures.sequences import Layout
from zoo.samplers.masking import TokenSampler
from zoo.schedules.masking import LinearMask, SinePriority
from zoo.scorers import Dynamic, Evidence, Static

K, T, CPU = 5, 12, torch.device("cpu")

importances = st.floats(0, 50)
strengths = st.floats(-0.99, 0.99)
spans = st.lists(st.integers(0, T), min_size=2, max_size=2, unique=True).map(sorted)
seeds = st.integers(0, 1000)


def number(value):
    return torch.tensor(value, dtype=torch.float64)


def matrix(schedule, s, t, importance):
    """Q[i, j] = q(x_t = j | x_s = i)."""
    keep, mask, replace = schedule.transition(s, t, number(importance), K)
    rows = torch.cat([keep * torch.eye(K).double() + replace, mask.expand(K, 1)], 1)
    return torch.cat([rows, F.one_hot(torch.tensor([K])).double()])


def stepwise(schedule, s, t, importance):
    product = torch.eye(K + 1).double()
    for step in range(s, t):
        product = product @ matrix(schedule, step, step + 1, importance)
    return product


def bayes(schedule, s, t, importance, x0, xt):
    joint = stepwise(schedule, 0, s, importance)[x0] * stepwise(schedule, s, t, importance)[:, xt]
    return joint / joint.sum()


def uniforms(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return lambda: torch.rand(count, 2, generator=generator)


def frequencies(tokens, states):
    return tokens.bincount(minlength=states).double() / len(tokens)


@given(importances, strengths, spans)
def test_transitions_are_valid_and_compose(importance, strength, span):
    schedule = SinePriority(steps=T, strength=strength)
    direct = matrix(schedule, *span, importance)
    assert direct.min() >= 0
    torch.testing.assert_close(direct.sum(1), torch.ones(K + 1).double())
    torch.testing.assert_close(direct, stepwise(schedule, *span, importance))
    torch.testing.assert_close(matrix(schedule, 0, T, importance)[0], number([0.1 / K] * K + [0.9]))


@given(importances, importances, st.integers(0, T))
def test_important_tokens_are_corrupted_last(a, b, t):
    less, more = (SinePriority(steps=T).transition(0, t, number(f), K) for f in sorted([a, b]))
    assert more.keep >= less.keep
    assert more.mask <= less.mask
    assert more.replace <= less.replace


def test_masking_half_way_has_its_closed_form():
    masks = SinePriority().transition(0, 50, number([0.5, 1, 1.5]), 512).mask
    assert masks.tolist() == pytest.approx([0.579, 0.450, 0.321], abs=5e-4)


@given(importances, st.integers(0, T))
def test_no_strength_or_average_importance_gives_the_linear_schedule(importance, t):
    assert LinearMask(steps=T).clock(t, number(importance)) == t / T
    assert SinePriority(steps=T, strength=0).clock(t, number(importance)) == t / T
    assert SinePriority(steps=T).clock(t, number(1)) == t / T


def test_the_printed_schedule_is_no_diffusion_and_masks_important_tokens_first():
    t = torch.arange(101).double()

    def printed(importance):
        return LinearMask().transition(0, t, torch.ones(101), K).mask * torch.sin(math.pi * t / 100) * importance

    masked = printed(1)
    assert masked[-1] < 1e-12  # x_T is x_0
    assert (masked.diff() / (1 - masked[:-1]) < 0).sum() == 35  # negative one-step probabilities
    assert (printed(1.5) > printed(0.5))[1:-1].all()
    assert (printed(1.75) / 0.9).max() > 1  # so ᾱ is negative


@given(importances, strengths, spans, st.integers(0, K - 1), st.integers(0, K))
def test_the_posterior_is_bayes_rule(importance, strength, span, x0, xt):
    schedule, clean, seen = SinePriority(steps=T, strength=strength), torch.tensor([x0]), torch.tensor([xt])
    posterior = schedule.posterior(seen == K, seen == clean, *span, number([importance]), K)
    expected = bayes(schedule, *span, importance, x0, xt)
    torch.testing.assert_close(posterior.spelled_out(seen, clean, K, torch.float64)[0], expected, atol=1e-12, rtol=0)


@given(spans, seeds)
def test_the_reverse_step_mixes_each_candidates_own_posterior(span, seed):
    schedule, by_code = SinePriority(steps=T), normal(K, seed=seed, dtype=torch.float64).exp()
    predicted, states = normal(K + 1, K, seed=seed + 1, dtype=torch.float64).softmax(1), torch.arange(K + 1)
    found = schedule.reverse(predicted, states, *torch.tensor(span)[:, None], states * 0, by_code)
    for xt in (seed % K, K):
        expected = sum(predicted[xt, k] * bayes(schedule, *span, float(by_code[k]), k, xt) for k in range(K))
        torch.testing.assert_close(found[xt], expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("xt", [1, 2, K])
def test_draws_follow_the_marginal_and_the_posterior(xt):
    schedule, count = SinePriority(steps=T), 100_000
    x0, importance, uniform = torch.full((count,), 1), torch.full((count,), 1.6), uniforms(count)
    corrupted = schedule.corrupt(x0, 7, importance, K, uniform())
    assert (frequencies(corrupted, K + 1) - stepwise(schedule, 0, 7, 1.6)[1]).abs().max() < 0.006
    earlier = schedule.step_back(torch.full((count,), xt), x0, 4, 9, importance, K, uniform())
    assert (frequencies(earlier, K + 1) - bayes(schedule, 4, 9, 1.6, 1, xt)).abs().max() < 0.006


@pytest.mark.parametrize("steps", [None, 3, 1])
def test_a_perfect_denoiser_returns_the_data_exactly(steps):
    schedule, sampler = SinePriority(steps=T), TokenSampler(steps=steps, truncation=1)
    data, by_code = number([0.5, 0.25, 0.15, 0.07, 0.03]), number([0.1, 0.6, 1.2, 2, 2])

    def perfect(t):
        joint = torch.stack([data[k] * matrix(schedule, 0, t, float(by_code[k]))[k] for k in range(K)], 1)
        return joint / joint.sum(1, keepdim=True)

    state, states = number([0.1 / K] * K + [0.9]), torch.arange(K + 1)
    for t, s in pairwise(sampler.times(schedule)):
        state = state @ schedule.reverse(perfect(t), states, *torch.tensor([[s], [t]]), states * 0, by_code)
    torch.testing.assert_close(state, F.pad(data, (0, 1)))

    drawn = sampler(lambda x, t: perfect(t).log()[x], lambda x0: by_code[x0], schedule, K, uniforms(50_000))
    assert (frequencies(drawn, K + 1) - state).abs().sum() / 2 < 0.008


@given(seeds, st.integers(1, T), st.floats(0.01, 1))
def test_samples_hold_no_mask_and_keep_known_tokens(seed, steps, truncation):
    logits, known = 5 * normal(40, K, seed=seed), torch.arange(40) % (K + 3) - 3
    sampler = TokenSampler(steps=steps, truncation=truncation)
    x = sampler(lambda *_: logits, lambda x0: x0 / 2, SinePriority(steps=T), K, uniforms(40, seed), known)
    assert x.max() < K
    assert torch.equal(x[known >= 0], known[known >= 0])


def test_truncation_keeps_the_likeliest_codes_until_their_mass_is_reached():
    chances, evenly = torch.tensor([0.1, 0.5, 0.04, 0.3, 0.06]), (torch.arange(9000) + 0.5) / 9000
    drawn = TokenSampler(truncation=0.86).draw(chances.log().expand(9000, K), evenly)
    assert frequencies(drawn, K).tolist() == pytest.approx([1 / 9, 5 / 9, 0, 3 / 9, 0], abs=2e-4)


@given(st.lists(st.integers(0, 500), min_size=K, max_size=K))
def test_static_importance_is_surprisal_with_a_mean_of_one(counts):
    shares = [(count + 1) / (sum(counts) + K) for count in counts]
    entropy = -sum(p * math.log(p) for p in shares)
    found = Static()(torch.arange(K), Layout([K], CPU), Evidence(torch.tensor(counts)))
    assert found.tolist() == pytest.approx([-math.log(p) / entropy for p in shares], rel=1e-4)


@pytest.mark.parametrize("scorer", [Static(normalize="sequence"), Dynamic()])
@given(lengths=st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_importance_within_a_sequence_averages_one_and_ignores_the_others(scorer, lengths):
    layout, evidence = Layout(lengths, CPU), Evidence(torch.arange(K) * 9, lambda tokens, _: tokens.float())
    tokens = torch.arange(sum(lengths)) % K
    for own, importance in zip(layout.split(tokens), layout.split(scorer(tokens, layout, evidence)), strict=True):
        assert float(importance.mean()) == pytest.approx(1)
        torch.testing.assert_close(importance, scorer(own, Layout([len(own)], CPU), evidence))
