import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import registry
from tests.oracles.ogan import LiteralOGAN
from tests.support import gradients, gradients_of, normal, randomised, tiny
from zoo.architectures.dcgan import SelfModulatedNorm
from zoo.losses import GANQP, R1, GradientPenalty, Hinge, NonSaturating, Pearson, Wasserstein
from zoo.losses.correlation import correlation, normalize

seeds = st.integers(0, 1000)
pairs = st.builds(lambda n, seed: normal(2, 4, n, seed=seed, dtype=torch.float64), st.integers(3, 64), seeds)
scales, shifts = st.floats(1e-6, 1e6), st.floats(-100, 100)


def ogan(seed, **overrides):
    system = randomised(registry.build(tiny("ogan"), {"seed": seed} | overrides), seed).double()
    return system, {"image": normal(4, 3, 16, 16, seed=seed, dtype=torch.float64).tanh()}


@given(pairs, scales, shifts)
def test_normalising_removes_exactly_the_mean_and_the_population_spread(pair, scale, shift):
    v = pair[0]
    unit = normalize(v)
    assert_close(unit.mean(1), torch.zeros(4).double())
    assert_close(unit.std(1, correction=0), torch.ones(4).double())
    assert_close(normalize(unit), unit)
    assert_close(normalize(scale * (v + shift)), unit)
    assert_close(v.mean(1, keepdim=True) + v.std(1, correction=0, keepdim=True) * unit, v)


@given(pairs, scales, shifts)
def test_rho_is_pearsons_correlation_and_ignores_mean_and_spread(pair, scale, shift):
    u, v = pair
    rho = correlation(u, v)
    np.testing.assert_allclose(rho, np.corrcoef(u, v).diagonal(4), atol=1e-12)
    assert_close(correlation(scale * (v + shift), u), rho)
    assert_close(correlation(v, v), torch.ones(4).double())
    assert (rho.abs() <= 1 + 1e-12).all()
    assert_close((normalize(u) - normalize(v)).square().sum(1), 2 * u.shape[1] * (1 - rho))


@given(pairs)
def test_the_gradient_of_rho_cannot_move_the_score_or_the_spread(pair):
    z, code = pair[0], pair[1].clone().requires_grad_()
    (gradient,) = torch.autograd.grad(Pearson()(z, code), code)
    assert gradient.any()
    assert_close(gradient.sum(1), torch.zeros(4).double())
    assert_close((gradient * code).sum(1), torch.zeros(4).double())


@settings(max_examples=5)
@given(seeds, st.sampled_from([0, 0.5, 1]))
def test_two_passes_give_the_gradients_of_the_authors_three(seed, weight):
    system, batch = ogan(seed, **{"system.losses.pearson.weight": weight})
    literal, passes = LiteralOGAN(system), []
    system.encoder.register_forward_hook(lambda *_: passes.append(1))
    tensors, _ = gradients(system, batch, seed)
    literal.loss(batch["image"], tensors.z, weight).backward()
    assert len(passes) == 2
    for network, theirs in [(system.generator, literal.g), (system.encoder, literal.e)]:
        assert_close(gradients_of(network), {name: value.grad for name, value in theirs.items()})


@settings(max_examples=5)
@given(seeds, st.floats(-5, 5))
def test_a_constant_added_to_the_code_changes_neither_loss_nor_reconstruction(seed, constant):
    def observe(shift):
        system, batch = ogan(seed)
        system.precision = "fp32"
        system.encoder.project.bias.data += shift
        logged = gradients(system, batch)[1]
        return logged["adversarial.discriminator"], logged["pearson"], system.float().reconstruct(batch["image"])

    assert_close(observe(constant), observe(0), atol=1e-4, rtol=0)


@given(st.floats(-10, 10))
def test_constant_codes_and_identical_images_give_finite_losses(value):
    code, images = torch.full((4, 8), value, requires_grad=True), torch.zeros(4, 3, 2, 2)
    total = Pearson()(normal(4, 8), code) + sum(GANQP()(images, images, torch.ones(4), code.mean(1)).values())
    assert total.isfinite()
    assert torch.autograd.grad(total, code)[0].isfinite().all()


@given(seeds)
def test_without_modulation_the_norm_is_plain(seed):
    norm, h = SelfModulatedNorm(5, 8, 0.1), normal(4, 5, 3, 3, seed=seed)
    for network in (norm.gamma, norm.beta):
        torch.nn.init.zeros_(network[-1].weight)
    assert_close(norm(h, normal(4, 8)), F.batch_norm(h, None, None, training=True, eps=1e-3))


@given(st.floats(0.1, 2))
def test_the_quadratic_penalty_has_its_optimum_at_twice_the_distance(distance):
    gap = torch.tensor([-2 * distance], requires_grad=True)
    sides = GANQP()(torch.zeros(1, 3, 2, 2), torch.full((1, 3, 2, 2), distance**0.5), gap, torch.zeros(1))
    assert torch.autograd.grad(sides["discriminator"], gap)[0].item() == pytest.approx(0, abs=1e-5)


@given(pairs)
def test_the_other_adversarial_losses_match_their_definitions(pair):
    real, fake = pair[:, 0]
    ones = torch.ones_like(real)
    definitions = {
        NonSaturating: (-(real.sigmoid().log() + (1 - fake.sigmoid()).log()), -fake.sigmoid().log()),
        Hinge: (F.margin_ranking_loss(real, 0 * ones, ones, 1) + F.margin_ranking_loss(0 * ones, fake, ones, 1), -fake),
        Wasserstein: (fake - real, -fake),
    }
    for loss, (discriminator, generator) in definitions.items():
        assert_close(loss()(real, fake), {"discriminator": discriminator.mean(), "generator": generator.mean()})


@given(pairs)
def test_the_penalties_of_a_linear_critic_follow_from_its_weights(pair):
    images, weights = pair[0].clone().requires_grad_(), pair[1, 0]
    assert_close(R1()(images, images @ weights), weights.square().sum() / 2)
    assert_close(GradientPenalty()(images, images @ weights), (weights.norm() - 1) ** 2)
