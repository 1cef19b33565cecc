import json

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DDPMPipeline, DDPMScheduler, UNet2DModel
from torch.testing import assert_close

import registry
from tests.support import TINY_DDPM, normal, randomised, same_weights
from zoo.conditioners.guidance import Guidance
from zoo.core.specs.resolving import resolve
from zoo.interop.diffusers import write_diffusers
from zoo.training.plan import make_plan

SMALL = {
    "sample_size": 16,
    "block_out_channels": (8, 16),
    "down_block_types": ("DownBlock2D", "AttnDownBlock2D"),
    "up_block_types": ("AttnUpBlock2D", "UpBlock2D"),
    "layers_per_block": 1,
    "norm_num_groups": 4,
}


def saved_pipeline(folder, unet=None, scheduler=None, **saving):
    network = randomised(UNet2DModel(**SMALL | (unet or {}))).eval()
    DDPMPipeline(network, DDPMScheduler(**scheduler or {})).save_pretrained(folder, **saving)
    return network


@pytest.fixture(scope="module")
def published(published_ddpm):
    ours = registry.load("hf:google/ddpm-cifar10-32", precision="fp32", device="cpu")
    return ours, UNet2DModel.from_pretrained(published_ddpm, low_cpu_mem_usage=False).eval()


@torch.no_grad()
def test_the_published_denoiser_matches(published):
    ours, theirs = published
    x, t = normal(4, 3, 32, 32), torch.tensor([0, 10, 500, 999])
    assert_close(ours.denoiser(x, t), theirs(x, t).sample, atol=1e-4, rtol=0)


@torch.no_grad()
def test_fifty_ddim_steps_from_the_same_noise_match(published):
    ours, theirs = published
    scheduler = DDIMScheduler(clip_sample=False, timestep_spacing="trailing")
    scheduler.set_timesteps(50)
    x = start = normal(1, 3, 32, 32)
    for t in scheduler.timesteps:
        x = scheduler.step(theirs(x, t).sample, t, x).prev_sample
    assert_close(ours.sample(noise=start, sampler={"type": "ddim", "steps": 50}), x.clamp(-1, 1), atol=1e-3, rtol=0)


def test_the_fine_tuning_spec_takes_the_published_checkpoint(published):
    plan = make_plan(resolve("specs/ddpm_finetune.json", data="shapes:"))
    plan.begin()
    assert same_weights(plan.parts.system, published[0])


@pytest.mark.parametrize(
    ("options", "saving"),
    [
        ({}, {}),
        (
            {"flip_sin_to_cos": False, "freq_shift": 1, "downsample_padding": 0, "attention_head_dim": None},
            {},
        ),
        ({"in_channels": 1, "out_channels": 1, "layers_per_block": 2}, {"safe_serialization": False}),
    ],
)
def test_a_local_pipeline_matches_in_values_and_gradients(options, saving):
    theirs = saved_pipeline("pipeline", options, **saving)
    ours = registry.load("pipeline", device="cpu").denoiser
    x, t = normal(2, ours.channels, 16, 16), torch.tensor([3, 700])
    assert_close(ours(x, t), theirs(x, t).sample, atol=1e-4, rtol=0)
    (mine,) = torch.autograd.grad(ours(x, t).square().mean(), ours.stem.weight)
    assert_close(mine, *torch.autograd.grad(theirs(x, t).sample.square().mean(), theirs.conv_in.weight))


@pytest.mark.parametrize(
    ("unet", "scheduler", "name"),
    [
        ({"resnet_time_scale_shift": "scale_shift"}, {}, 'resnet_time_scale_shift = "scale_shift"'),
        ({"out_channels": 6}, {}, "out_channels = 6"),
        ({"num_class_embeds": 3}, {}, "num_class_embeds = 3"),
        ({"block_out_channels": (8, 12)}, {}, "block_out_channels"),
        ({"up_block_types": ("UpBlock2D", "UpBlock2D")}, {}, "up_block_types"),
        ({}, {"beta_schedule": "scaled_linear"}, 'beta_schedule = "scaled_linear"'),
        ({}, {"thresholding": True}, "thresholding = true"),
    ],
)
def test_an_unsupported_option_is_refused_by_name(unet, scheduler, name):
    saved_pipeline("pipeline", unet, scheduler)
    with pytest.raises(registry.ZooError, match=name):
        registry.load("pipeline")


def test_an_unknown_option_and_weights_that_do_not_fit_are_refused(tmp_path):
    saved_pipeline("pipeline")
    path = tmp_path / "pipeline/unet/config.json"
    config = json.loads(path.read_text())
    for change, expected in [({"novelty": 2}, "novelty = 2"), ({"layers_per_block": 2}, "do not fit")]:
        path.write_text(json.dumps(config | change))
        with pytest.raises(registry.ZooError, match=expected):
            registry.load("pipeline")


@pytest.mark.parametrize(
    ("schedule", "prediction", "variance"),
    [("linear_alpha", "noise", "large"), ("linear_beta", "x0", "small"), ("cosine", "v", "small")],
)
def test_an_export_samples_the_same_in_the_pipeline_and_loads_back(tmp_path, schedule, prediction, variance):
    changes = {
        "system.schedule": {"type": schedule, "steps": 25},
        "system.prediction": prediction,
        "system.sampler": {"type": "ancestral", "variance": variance},
    }
    system = randomised(registry.build(TINY_DDPM, changes), scale=0.03).eval()
    write_diffusers(system, tmp_path / "out")
    pipeline = DDPMPipeline.from_pretrained(tmp_path / "out")
    theirs = pipeline(2, torch.Generator().manual_seed(0), 25, output_type="np").images

    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        noise = lambda: torch.randn(2, 3, 8, 8, generator=generator)  # noqa: E731
        ours = system.sampler(system.estimator(None, Guidance(1)), system.schedule, noise(), noise)
    np.testing.assert_allclose((ours.permute(0, 2, 3, 1) + 1) / 2, theirs, atol=1e-3)

    back = registry.load(tmp_path / "out", device="cpu")
    assert same_weights(back, system)
    assert (back.conflicts(system), back.spec.system.schedule.type) == ([], schedule)


def test_a_conditional_model_is_not_exported(tmp_path):
    with pytest.raises(registry.ZooError, match="takes no labels"):
        write_diffusers(registry.build(TINY_DDPM, {"system.denoiser.classes": 4}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
