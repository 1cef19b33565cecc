"""What several test modules share."""

import os

import pytest
import torch

TINY_DDPM = {
    "data": {"type": "shapes", "size": 8, "count": 40},
    "system": {
        "type": "ddpm",
        "denoiser": {"type": "unet", "width": 8, "multipliers": [1, 2], "blocks": 1, "groups": 4},
        "schedule": {"type": "linear_alpha", "steps": 50},
        "sampler": {"type": "ddim", "steps": 4},
        "optimizer": {"type": "adam", "lr": 0.01},
    },
    "train": {"steps": 4, "batch_size": 4, "ema": 0.9, "log_every": 1, "precision": "fp32", "device": "cpu"},
}


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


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
