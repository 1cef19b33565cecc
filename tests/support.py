"""What several test modules share."""

import os

import pytest
import torch

from zoo.core.markers import Interface
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.models import Slot
from zoo.samplers import Sampler
from zoo.schedules import GaussianSchedule, NoiseSchedule
from zoo.training.gradients import objectives

GAUSSIAN_SCHEDULES = list(Slot(Interface("schedule", GaussianSchedule)).members())
DISCRETE_SCHEDULES = list(Slot(Interface("schedule", NoiseSchedule)).members())
GAUSSIAN_SAMPLERS = list(Slot(Interface("sampler", Sampler)).members())

TINY_DDPM = {
    "data": {"type": "shapes", "size": 8, "count": 40},
    "system": {
        "type": "ddpm",
        "denoiser": {"type": "unet", "width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4},
        "schedule": {"type": "linear_alpha", "steps": 50},
        "losses": {"denoise": {"type": "noise_mse"}},
        "sampler": {"type": "ddim", "steps": 4},
        "optimizer": {"type": "adam", "lr": 0.01},
    },
    "train": {"steps": 4, "batch_size": 4, "ema": 0.9, "log_every": 1, "precision": "fp32", "device": "cpu"},
}


def unavailable(reason):
    (pytest.fail if os.environ.get("ZOO_TEST_STRICT") else pytest.skip)(reason)


def randomised(module, seed=0, scale=0.1):
    """Moves every weight off its initial value, since layers that start at zero would hide faults."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(scale * torch.randn(parameter.shape, generator=generator).to(parameter))
    return module


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def same_weights(a, b):
    first, second = a.state_dict(), b.state_dict()
    return first.keys() == second.keys() and all(
        torch.equal(value, second[name]) if torch.is_tensor(value) else value == second[name]
        for name, value in first.items()
    )


def gradients(system, batch, seed=0):
    """Runs every phase's backward pass without stepping, and returns the tensors and the logged values."""
    tensors = system.tensors(system, batch, Draws(seed, 1, len(next(iter(batch.values())))))
    logged = {name: value for phase in objectives(system) for name, value in phase.backward(tensors, "fp32").items()}
    return tensors, logged


def gradients_of(network):
    return {name: parameter.grad for name, parameter in network.named_parameters()}


def tiny(name, *ablations):
    """A quick spec, with ablations, at a size that takes a moment."""
    return {"extends": [f"specs/quick/{name}.json", *(f"specs/ablations/{each}.json" for each in ablations)]} | TINY[
        name
    ]


FEW_STEPS = {"steps": 3, "batch_size": 8, "log_every": 1, "precision": "fp32", "device": "cpu"}
TINY = {
    "ogan": {
        "data": {"size": 16, "count": 200},
        "system": {"generator": {"latent_dim": 8, "width": 8}, "encoder": {"width": 8}},
        "train": FEW_STEPS,
        "metrics": {"correlation": {"samples": 64}},
    },
    "mi_stackgan": {
        "data": {"size": 16, "count": 100},
        "system": {
            "text_encoder": {"width": 8, "vocabulary": 40},
            "generator": {"width": 4, "condition_dim": 4, "noise_dim": 3},
            "discriminator": {"width": 4},
        },
        "train": FEW_STEPS,
    },
}
TINY["m2dm"] = {
    "data": {"count": 32},
    "stages": {
        "tokenizer": {
            "system": {
                "autoencoder": {"width": 8, "decoder_layers": 1},
                "codebook": {"codes": 16, "width": 4, "patience": 1},
                "optimizer": {"type": "adam"},
            },
            "train": FEW_STEPS,
            "metrics": {"usage": "$remove", "error": "$remove"},
        }
    },
    "system": {
        "text_encoder": {"width": 8, "vocabulary": 40, "max_words": 10},
        "denoiser": {"width": 8, "layers": 1},
        "schedule": {"steps": 5},
        "optimizer": {"type": "adam"},
    },
    "train": FEW_STEPS,
    "metrics": {"smoothness": "$remove", "obedience": "$remove"},
}
TINY_M2DM = tiny("m2dm")
TINY_AGENT = {"stages.agent.system.ranker.width": 8, **{f"stages.agent.train.{k}": v for k, v in FEW_STEPS.items()}}
"""Overrides for `tiny("m2dm", "m2dm_dynamic")`."""
TINY["latent_directions"] = {
    "stages": {"generator": TINY["ogan"]},
    "train": FEW_STEPS,
    "metrics": {"error": {"samples": 4}, "cross_talk": {"samples": 4}},
}
