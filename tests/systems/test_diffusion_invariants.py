"""Rectified flow and EDM, against diffusers and closed forms."""

from itertools import product
from typing import get_args

import pytest
import torch
from diffusers import EDMEulerScheduler, FlowMatchEulerDiscreteScheduler, FlowMatchHeunDiscreteScheduler
from torch.testing import assert_close

import registry
from tests.support import GAUSSIAN_SAMPLERS, GAUSSIAN_SCHEDULES, normal, randomised
from zoo.core.runtime.randomness import Draws
from zoo.samplers import Euler, Heun
from zoo.schedules import EDM, RectifiedFlow
from zoo.schedules.base import Prediction
from zoo.training.gradients import objectives

STEPS = 10
NOISE = normal(2, 3, 8, 8)


def tiny(name, overrides=None):
    small = {"data.size": 8, "system.denoiser.width": 8, "system.sampler.clip": False, "system.schedule.steps": STEPS}
    system = registry.build(f"specs/quick/{name}.json", small | {"system.sampler.steps": None} | (overrides or {}))
    system.precision = "fp32"
    return system.eval()


@pytest.mark.parametrize(
    ("sampler", "peer"), [("euler", FlowMatchEulerDiscreteScheduler), ("heun", FlowMatchHeunDiscreteScheduler)]
)
def test_flow_is_sampled_as_diffusers_samples_it(sampler, peer):
    system, scheduler, x = tiny("flow"), peer(num_train_timesteps=STEPS), NOISE
    scheduler.set_timesteps(STEPS)
    with torch.no_grad():
        for t in scheduler.timesteps:
            x = scheduler.step(system.denoiser(x, t - 1), t, x).prev_sample
    assert_close(
        system.sample(noise=NOISE, sampler={"type": sampler, "steps": None}), x.clamp(-1, 1), atol=1e-4, rtol=0
    )


def test_edm_is_preconditioned_and_sampled_as_diffusers_does_it():
    system, scheduler, x = tiny("edm"), EDMEulerScheduler(), 80 * NOISE
    scheduler.set_timesteps(STEPS)
    assert_close(system.schedule.noise.flip(0).float(), scheduler.sigmas.float())
    with torch.no_grad():
        for index, t in zip(reversed(range(STEPS)), scheduler.timesteps, strict=True):
            x = scheduler.step(system.denoiser(scheduler.scale_model_input(x, t), index), t, x).prev_sample
    assert_close(
        system.sample(noise=NOISE, sampler={"type": "euler", "steps": None}), x.clamp(-1, 1), atol=1e-4, rtol=0
    )


def test_heun_under_edm_is_the_printed_algorithm():
    schedule, x = EDM(steps=STEPS), 80 * NOISE.double()
    found = Heun(steps=None)(lambda x, t: torch.sin(x / t), schedule, x, None)
    for t in range(STEPS, 0, -1):
        now, then = schedule.noise[t], schedule.noise[t - 1]
        slope = (x - torch.sin(x / t)) / now
        ahead = x + (then - now) * slope
        x = x + (then - now) * (slope + (ahead - torch.sin(ahead / (t - 1))) / then) / 2 if t > 1 else ahead
    assert_close(found, x)


@pytest.mark.parametrize("name", GAUSSIAN_SCHEDULES)
def test_heun_is_second_order_and_euler_first(name):
    schedule = registry.create("schedule", {"type": name, "steps": 1600})
    variance = (schedule.signal * 0.5) ** 2 + schedule.noise**2

    def error(kind, steps):  # half way, where Gaussian data's exact flow has only rescaled x
        walk = kind(steps=steps).walk(
            lambda x, t: schedule.signal[t] * 0.25 / variance[t] * x, schedule, torch.ones(1).double(), None
        )
        return abs(next(state.x for state in walk if state.t == 800) / (variance[800] / variance[-1]).sqrt() - 1)

    assert error(Euler, 40) / error(Euler, 80) == pytest.approx(2, abs=0.3)
    assert error(Heun, 40) / error(Heun, 80) == pytest.approx(4, abs=0.8)


@pytest.mark.parametrize("name", GAUSSIAN_SCHEDULES)
def test_every_prediction_converts_to_every_other(name):
    schedule, (x0, epsilon) = registry.create("schedule", {"type": name}), normal(2, 4, 3, dtype=torch.float64)
    t = torch.tensor([1, 300, 700, 990])
    a, b = schedule.signal[t, None], schedule.noise[t, None]
    x, sigma = a * x0 + b * epsilon, b / a
    skip, out = 0.25 / (sigma**2 + 0.25), 0.5 * sigma / (sigma**2 + 0.25).sqrt()
    truth = {
        "x0": x0,
        "noise": epsilon,
        "flow": epsilon - x0,
        "v": (a * epsilon - b * x0) / (a**2 + b**2).sqrt(),
        "edm": (x0 - skip * x / a) / out,
    }
    for source, target in product(get_args(Prediction), repeat=2):
        assert_close(schedule.convert(truth[source], source, target, x, t, 0.5), truth[target])


@pytest.mark.parametrize("schedule", [RectifiedFlow(), EDM()])
def test_the_posterior_is_bayes_rule_without_unit_variance(schedule):
    (a_s, a_t), (b_s, b_t) = schedule.signal[[300, 700]], schedule.noise[[300, 700]]
    joint = torch.tensor([[b_s**2, a_t / a_s * b_s**2], [a_t / a_s * b_s**2, b_t**2]])  # of x_s and x_t, given x_0
    gain, posterior = joint[0, 1] / joint[1, 1], schedule.posterior(700, 300)
    assert_close(posterior.noisy, gain)
    assert_close(posterior.clean, a_s - gain * a_t)
    assert_close(posterior.small, joint[0, 0] - gain * joint[0, 1])
    joint += torch.outer(*[torch.stack([a_s, a_t])] * 2)  # for standard normal data
    assert_close(posterior.large, joint[0, 0] - joint[0, 1] ** 2 / joint[1, 1])


def test_flow_trains_on_the_straight_path_at_any_time():
    system = tiny("flow")
    found = system.tensors(system, {"image": NOISE}, Draws(0, 1, 2))
    u = found.t.view(-1, 1, 1, 1) / STEPS
    assert (found.t != found.t.round()).all()
    assert_close(found.xt, (1 - u) * NOISE + u * found.noise)
    assert_close(found.flow, found.noise - NOISE)


def test_an_untrained_edm_has_a_loss_of_one():
    system = tiny("edm", {"system.denoiser.init": "paper", "system.schedule.steps": 1000})
    found = system.tensors(system, {"image": 0.5 * normal(256, 3, 8, 8)}, Draws(0, 1, 256))
    assert objectives(system)[0].backward(found, "fp32")["denoise"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("schedule", GAUSSIAN_SCHEDULES)
@pytest.mark.parametrize("prediction", get_args(Prediction))
def test_every_sampler_guides_and_inpaints_under_every_schedule_and_prediction(schedule, prediction):
    changes = {"system.schedule.type": schedule, "system.schedule.steps": 50, "system.conditioner.type": "labels"}
    system = randomised(tiny("flow", changes | {"system.prediction": prediction, "system.denoiser.multipliers": [1]}))
    image, mask = NOISE[:1].tanh(), torch.arange(8).expand(8, 8) > 3
    for sampler in GAUSSIAN_SAMPLERS:
        options = {"sampler": {"type": sampler, "steps": 3}, "label": 1}
        plain, guided = (system.inpaint(image, mask, guidance=weight, **options) for weight in (1, 3))
        assert guided.isfinite().all()
        assert torch.equal(guided[..., :4], image[..., :4])
        assert not torch.equal(guided, plain)
