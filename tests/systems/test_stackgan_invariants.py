import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

import registry
from tests.oracles.stackgan import LiteralStackGAN
from tests.support import gradients, gradients_of, normal, randomised, tiny
from zoo.architectures import GlobalCritic, LocalCritic
from zoo.architectures.layers import ConditionedConv
from zoo.core.runtime.randomness import seeded
from zoo.estimators import InfoNCE, JensenShannon
from zoo.losses import ColourConsistency, ConditioningKL
from zoo.systems.gan.tensors import wrong_pairs

seeds = st.integers(0, 1000)
FIXED_TEXT = {"system.text_encoder": {"type": "precomputed_text", "width": 8}, "system.local_critic.positions": None}


def stackgan(seed, *ablations, size=16, **overrides):
    changes = {"seed": seed, "data.size": size} | (FIXED_TEXT | overrides if not ablations else overrides)
    system = registry.build(tiny("mi_stackgan", *ablations), changes).double()
    system.text_encoder.numbers = {word: number for number, word in enumerate("abcd", start=2)}
    return system, {
        "image": normal(4, 3, size, size, seed=seed).double().tanh(),
        "label": torch.tensor([0, 0, 1, 2]),
        "caption": list("abcd"),
        "embedding": normal(4, 8, seed=seed).double(),
    }


def reached(network):
    return any(gradient is not None and gradient.any() for gradient in gradients_of(network).values())


@settings(max_examples=4)
@given(seeds, st.sampled_from([(16, 2), (128, 3)]))
def test_a_step_has_the_values_and_gradients_of_the_literal_transcription(seed, shape):
    system, batch = stackgan(seed, size=shape[0], **{"system.generator.branches": shape[1]})
    literal = LiteralStackGAN(randomised(system, seed, 0.03))
    tensors, logged = gradients(system, batch, seed)
    literal.generate(batch["embedding"], *tensors.draws.normal("noise", 7).double().split([4, 3], 1))
    assert_close(tensors.fakes, literal.fakes)

    partners, _ = wrong_pairs(batch["label"])
    loss = literal.discriminator_loss(tensors.reals, [real[partners] for real in tensors.reals])
    assert_close(logged["discriminator"], loss.float())
    loss.backward(inputs=list(literal.d.values()))
    literal.generator_loss().backward(inputs=[*literal.g.values(), *literal.t.values()])
    for ours, theirs in [(system.discriminator, literal.d), (system.generator, literal.g), (system.critics, literal.t)]:
        assert_close(gradients_of(ours), {name: value.grad for name, value in theirs.items()})


@settings(max_examples=4)
@given(seeds)
def test_information_reaches_the_trunk_and_the_critics_but_no_later_branch_or_discriminator(seed):
    silenced = {f"system.losses.{name}.weight": 0 for name in ("discriminator", "generator", "kl")}
    everything = {"system.losses.information.updates": ["generator", "critics", "discriminator"]}
    system, batch = stackgan(seed, **silenced | everything)
    gradients(system, batch, seed)
    generator = system.generator
    assert all(map(reached, [generator.augment, generator.project, generator.trunk, *system.critics.values()]))
    assert not any(map(reached, [generator.branches, generator.heads, system.discriminator]))


@settings(max_examples=4)
@given(seeds)
def test_rho_zero_gives_exactly_the_baselines_gradients(seed):
    weightless, batch = stackgan(seed, "mi_our2", **{"system.losses.information.weight": 0})
    baseline, _ = stackgan(seed, "mi_rho0", **{"system.losses.information": "$remove"})
    for system in (weightless, baseline):
        gradients(system, batch, seed)
    assert not reached(weightless.critics)
    for name in ("generator", "discriminator", "text_encoder"):
        assert reached(getattr(baseline, name))
        assert_close(*(gradients_of(getattr(each, name)) for each in (weightless, baseline)), atol=0, rtol=0)


@settings(max_examples=4)
@given(seeds)
def test_critics_that_know_nothing_give_three_times_minus_ln_two(seed):
    system, batch = stackgan(seed)
    for parameter in system.critics.parameters():
        parameter.data.zero_()
    assert -gradients(system, batch)[1]["information"].item() == pytest.approx(-3 * math.log(2))


@pytest.mark.parametrize("factory", [GlobalCritic(convolutions=(4,), width=32), LocalCritic(width=32)])
@pytest.mark.parametrize(("estimator", "ignorant"), [(JensenShannon(), -2 * math.log(2)), (InfoNCE(negatives=3), 0)])
@pytest.mark.parametrize("dependent", [True, False])
def test_a_trained_critic_finds_information_only_where_there_is_some(factory, estimator, ignorant, dependent):
    def estimate(count):
        y = torch.randn(count, 2)
        h = (y if dependent else torch.randn(count, 2))[:, :, None, None] + 0.3 * torch.randn(count, 2, 2, 2)
        scores = critic(h, y, estimator.negatives(count))
        return estimator(scores[0], scores[1:])

    with seeded(0):
        critic = factory(2, 2, 2)
        optimizer = torch.optim.Adam(critic.parameters(), 0.01)
        for _ in range(60):
            optimizer.zero_grad()
            (-estimate(64)).backward()
            optimizer.step()
        held_out = estimate(4000).item()
    assert held_out > ignorant + 0.3 if dependent else held_out < ignorant + 0.005


@given(st.integers(2, 9), seeds)
def test_no_negative_pairs_a_sample_with_itself(count, seed):
    critic = randomised(LocalCritic(width=8)(3, 2, 3), seed, 1).double()
    h, y = normal(count, 3, 2, 2, seed=seed).double(), normal(count, 3, seed=seed + 1).double()
    scores = critic(h, y, InfoNCE(negatives=99).negatives(count))
    every_pair = torch.stack([critic(h, y[j].expand(count, -1), 0)[0] for j in range(count)])
    assert_close(scores[0], every_pair.diagonal().T)
    assert_close(scores.sort(0).values, every_pair.sort(0).values)


@given(st.lists(st.integers(0, 4), min_size=2, max_size=24))
def test_wrong_images_always_differ_in_class(labels):
    classes = torch.tensor(labels)
    partners, usable = wrong_pairs(classes)
    assert sorted(partners.tolist()) == list(range(len(labels)))
    assert torch.equal(usable, classes[partners] != classes)
    assert usable.all() == (2 * classes.bincount().max() <= len(labels))


@given(seeds)
def test_the_kl_is_torchs_mean_and_zero_only_at_the_prior(seed):
    mu, log_variance = normal(2, 4, 5, seed=seed).double()
    expected = kl_divergence(Normal(mu, (log_variance / 2).exp()), Normal(0.0, 1.0)).mean()
    assert_close(ConditioningKL()(mu, log_variance), expected)
    assert expected > 0 == ConditioningKL()(0 * mu, 0 * log_variance)


@given(seeds)
def test_the_colour_loss_is_zero_for_an_enlargement_and_trains_only_the_larger(seed):
    small, large = normal(1, 3, 4, 4, seed=seed).double(), normal(1, 3, 8, 8, seed=seed + 1).double()
    assert ColourConsistency()([small, F.interpolate(small, scale_factor=2)]) < 1e-25
    loss = ColourConsistency()([small.requires_grad_(), large.requires_grad_()])
    a, b = small[0].flatten(1), large[0].flatten(1)
    assert_close(loss, F.mse_loss(a.mean(1), b.mean(1)) + 5 * F.mse_loss(a.cov(correction=0), b.cov(correction=0)))
    assert [bool(gradient.any()) for gradient in torch.autograd.grad(loss, [small, large])] == [False, True]


@given(st.integers(2, 7), st.integers(2, 7), seeds)
def test_the_conditioned_convolution_is_one_over_the_tiled_vector(height, width, seed):
    layer = ConditionedConv(3, 2, 4).double()
    h, vector = normal(2, 2, height, width, seed=seed).double(), normal(2, 3, seed=seed).double()
    joined = torch.cat([vector[:, :, None, None].expand(-1, -1, height, width), h], 1)
    assert_close(layer(h, vector), F.conv2d(joined, layer.weight, padding=1))
