import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

import registry
from tests.support import GAUSSIAN_SAMPLERS, TINY_DDPM, normal, randomised
from zoo.architectures import Denoiser
from zoo.architectures.layers import UpConv
from zoo.core.runtime.randomness import Draws
from zoo.metrics import BitsPerDim
from zoo.training.gradients import objectives


def tiny(**overrides):
    changes = {path.replace("__", "."): value for path, value in overrides.items()}
    system = randomised(registry.build(TINY_DDPM, changes))
    system.precision = "fp32"
    return system


class Constant(Denoiser):
    """Outputs a tenth of the label, and records the steps that it is asked about."""

    channels, classes = 3, 4

    def __init__(self):
        super().__init__()
        self.anchor, self.steps = torch.nn.Parameter(torch.zeros(())), []

    def forward(self, x, t, label=None):
        self.steps.append(int(t[0]))
        return torch.zeros_like(x) + (-0.1 if label is None else label.view(-1, 1, 1, 1) / 10)


def constant(**overrides):
    system = tiny(system__prediction="x0", system__denoiser__classes=4, **overrides)
    system.denoiser = Constant()
    return system


@pytest.mark.parametrize(("spec", "count"), [("ddpm", 35_746_307), ("ddpm_256", 113_673_219)])
def test_the_published_networks_have_their_published_size(spec, count):
    with torch.device("meta"):
        system = registry.build(f"specs/{spec}.json")
    assert sum(p.numel() for p in system.parameters()) == sum(p.numel() for p in system.denoiser.parameters())
    assert sum(p.numel() for p in system.parameters()) == count


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_invariants_a_fresh_network_outputs_zeros_and_its_loss_is_one(seed):
    system = registry.build(TINY_DDPM, {"seed": seed})
    tensors = system.tensors(system, {"image": normal(64, 3, 8, 8).tanh()}, Draws(seed, 1, 64))
    assert objectives(system)[0].backward(tensors, "fp32")["denoise"] == pytest.approx(1, abs=0.05)
    assert not tensors.predicted_noise.any()


@given(st.integers(1, 4), st.integers(1, 4), st.sampled_from([2, 7, 16, 19]), st.integers(0, 1000))
def test_invariants_the_fused_upsampling_is_doubling_then_convolution(inputs, outputs, side, seed):
    layer = randomised(UpConv(inputs, outputs), seed).double()
    x = normal(2, inputs, side, side, seed=seed, dtype=torch.float64).requires_grad_()
    literal = F.conv2d(x.repeat_interleave(2, 2).repeat_interleave(2, 3), layer.weight, layer.bias, padding=1)
    assert_close(layer(x), literal)
    wrt = [x, layer.weight, layer.bias]
    assert_close(*(torch.autograd.grad(y.sin().sum(), wrt) for y in (layer(x), literal)))


@pytest.mark.parametrize("prediction", ["noise", "x0", "v"])
def test_the_losses_differ_only_by_a_weight_on_each_step(prediction):
    system = tiny(system__prediction=prediction).double()
    found = system.tensors(system, {"image": normal(16, 3, 8, 8).double()}, Draws(0, 1, 16))
    error = (found.predicted_x0 - found.x0) ** 2
    assert_close((found.predicted_noise - found.noise) ** 2, found.snr * error, rtol=1e-4, atol=1e-5)
    assert_close((found.predicted_v - found.v) ** 2, (1 + found.snr) * error, rtol=1e-4, atol=1e-5)


def test_training_draws_every_step_and_hides_labels_at_the_set_rate():
    system = constant(system__label_dropout=0.25)
    batch = {"image": torch.zeros(4000, 3, 8, 8), "label": torch.full((4000,), 2)}
    found = system.tensors(system, batch, Draws(0, 1, 4000))
    assert found.t.unique().tolist() == list(range(1, 51))
    assert (found.predicted_x0 < 0).float().mean() == pytest.approx(0.25, abs=0.03)


def test_the_network_counts_steps_from_zero():
    system = constant(system__sampler__steps=5)
    system.sample(1)
    assert system.denoiser.steps == [49, 39, 29, 19, 9]


def test_guidance_extrapolates_from_no_label_and_labels_are_taken_in_turn():
    system = constant()
    system.class_names = ["cat", "dog", "owl"]
    values = system.sample(3, label=["owl", 1], guidance=3)[:, 0, 0, 0]
    assert_close(values, -0.1 + 3 * (torch.tensor([0.2, 0.1, 0.2]) + 0.1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"label": "cta"}, 'Did you mean "cat"'),
        ({"label": 3}, 'no class "3"'),
        ({"guidance": 2}, "Guidance pushes towards a label"),
        ({"n": 0}, "at least 1"),
        ({"sampler": {"type": "ddim", "steps": 51}}, "only 50 steps"),
        ({"noise": torch.zeros(1, 3, 4, 4)}, r"shape \(N, 3, 8, 8\)"),
    ],
)
def test_wrong_requests_are_explained(options, expected):
    system = constant()
    system.class_names = ["cat", "dog"]
    with pytest.raises(registry.ZooError, match=expected):
        system.sample(**options)


@pytest.mark.parametrize("sampler", GAUSSIAN_SAMPLERS)
def test_a_sample_depends_on_its_seed_and_number_alone(sampler):
    system, entry = tiny(system__prediction="v"), {"type": sampler, "steps": 5}
    images = system.sample(5, seed=1, sampler=entry)
    assert (images.shape, images.dtype, system.training) == ((5, 3, 8, 8), torch.float32, True)
    assert images.abs().max() <= 1
    assert torch.equal(images, system.sample(5, seed=1, sampler=entry))
    assert_close(images[3:], system.sample(2, seed=1, first=3, sampler=entry), atol=1e-4, rtol=0)
    assert not torch.allclose(images, system.sample(5, seed=2, sampler=entry), atol=0.1)


def test_bf16_stays_close_to_fp32():
    system = tiny(system__prediction="v")
    exact = system.sample(2)
    system.precision = "bf16"
    assert 0 < (system.sample(2) - exact).abs().mean() < 0.03


def test_a_trajectory_runs_from_noise_to_the_sample():
    system = tiny()
    path = system.trajectory(3, moments=3, seed=4)
    assert path.steps == [50, 25, 0]
    assert path.states[:, 0].std() == pytest.approx(1, abs=0.1)
    assert_close(path.states[:, -1].clamp(-1, 1), system.sample(3, seed=4))


def test_interpolation_follows_the_blend_and_shares_its_noise():
    system = registry.build(TINY_DDPM)  # it predicts no noise, so DDIM only rescales
    a, b = 0.2 * normal(2, 3, 8, 8).tanh()
    frames = system.interpolate(a, b, 5, start=2)
    assert_close(frames.diff(dim=0), ((b - a) / 4).expand(4, -1, -1, -1))


def test_the_bound_matches_a_literal_sum_and_its_estimate_is_unbiased():
    system = constant()  # every estimate of x_0 is −0.1, so the bound does not depend on the noise
    image = torch.randint(105, 125, (1, 3, 8, 8), generator=torch.Generator().manual_seed(0)) / 127.5 - 1
    beta, x0 = system.schedule.variances, image.double()
    power = (1 - beta).cumprod(0)
    small = beta[1:] * (1 - power[:-1]) / (1 - power[1:])
    nats = kl_divergence(Normal(power[-1].sqrt() * x0, (1 - power[-1]).sqrt()), Normal(0.0, 1.0)).mean()
    for i in range(1, 50):
        weight = power[i - 1].sqrt() * beta[i] / (1 - power[i])
        nats += kl_divergence(Normal(weight * x0, small[i - 1].sqrt()), Normal(weight * -0.1, beta[i].sqrt())).mean()
    decoder = stats.norm(-0.1, float(small[0].sqrt()))
    nats -= np.log(decoder.cdf(x0.numpy() + 1 / 255) - decoder.cdf(x0.numpy() - 1 / 255)).mean()

    bits = float(nats) / math.log(2)
    assert BitsPerDim(terms=50).per_image(system, image).item() == pytest.approx(bits, rel=1e-5)
    estimates = BitsPerDim(terms=3).per_image(system, image.expand(2000, -1, -1, -1)).numpy()
    assert estimates.mean() == pytest.approx(bits, abs=4 * estimates.std() / 2000**0.5)


@pytest.mark.parametrize("value", [-1.0, 1.0])
def test_the_decoder_bins_are_open_ended(value):
    system = constant(system__schedule__steps=10_000)  # a decoder much narrower than a bin
    system.denoiser.forward = lambda x, t: torch.where(t.view(-1, 1, 1, 1) == 0, 3 * value, value).expand_as(x)
    bound = BitsPerDim(variance="small", clip=False).per_image(system, torch.full((1, 3, 8, 8), value))
    assert bound.item() == pytest.approx(0, abs=1e-4)


def test_the_network_takes_the_channels_of_its_space():
    assert tiny(data__channels=1).sample(1).shape == (1, 1, 8, 8)
