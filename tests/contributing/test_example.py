"""The example plugin. The test of the manual also trains, samples and studies it."""

from pathlib import Path

import pytest
from diffusers import FlowMatchEulerDiscreteScheduler
from torch.testing import assert_close

import registry
from zoo.contracts import cases

FOLDER = Path(__file__).parents[2] / "examples/shifted_flow"


@pytest.fixture(autouse=True)
def _loaded(own_modules):
    registry.load_plugin(FOLDER / "shifted_flow.py")


def test_it_keeps_the_contracts():
    for case in cases("shifted_flow"):
        case()


def test_its_noise_levels_are_those_of_diffusers():
    schedule = registry.create("schedule", {"type": "shifted_flow", "steps": 50, "shift": 3})
    theirs = FlowMatchEulerDiscreteScheduler(num_train_timesteps=50, shift=3).sigmas
    assert_close(schedule.noise[1:].flip(0).float(), theirs)
