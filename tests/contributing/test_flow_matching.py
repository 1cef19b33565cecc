"""A whole method as a plugin. The test of the manual also trains, samples and studies it."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import normal
from zoo.contracts import cases
from zoo.core.catalogue import components, load_plugin
from zoo.core.runtime.randomness import Draws

FOLDER = Path(__file__).parents[2] / "examples/flow_matching"


@pytest.fixture
def tiny(own_modules):
    load_plugin(FOLDER / "flow_matching.py")
    example = components("system")["flow_matching"].example
    return example | {"system": example["system"] | {"type": "flow_matching"}}


def test_it_keeps_the_contracts(tiny):
    found = cases("flow_matching")
    assert {case.member.component.kind for case in found} == {"loss", "sampler", "system"}
    for case in found:
        case()


def test_the_network_is_asked_on_the_straight_path_for_its_velocity(tiny):
    system, images, draws = registry.build(tiny), normal(4, 3, 8, 8), Draws(0, 1, 4)
    system.field = lambda x, t: (images - x) / (1 - t).view(-1, 1, 1, 1)  # exact, for one who knows the image
    tensors = system.tensors(system, {"image": images}, draws)
    assert_close(tensors.predicted_velocity, images - draws.normal("noise", 3, 8, 8), atol=1e-4, rtol=0)
    assert_close(tensors.velocity, tensors.predicted_velocity, atol=1e-4, rtol=0)


def test_euler_carries_noise_to_gaussian_data_at_first_order(tiny):
    mean, spread, noise = 0.3, 0.5, torch.linspace(-2, 2, 5, dtype=torch.float64)

    def field(x, t):
        return mean + (t * spread**2 - (1 - t)) / ((t * spread) ** 2 + (1 - t) ** 2) * (x - t * mean)

    coarse, fine = (
        (registry.create("sampler", {"type": "euler", "steps": n})(field, noise) - mean - spread * noise).abs().max()
        for n in (100, 200)
    )
    assert fine < 0.01
    assert coarse / fine == pytest.approx(2, abs=0.05)


def test_it_enters_a_study(tiny, write, zoo):
    base = tiny | {"train": {"steps": 2, "batch_size": 4, "device": "cpu"}}
    study = {"base": base, "axes": {"system.optimizer.lr": [0.01]}, "seeds": [0], "logged": ["velocity"]}
    table = zoo("study", write("flow.json", study), "--plugin", FOLDER / "flow_matching.py")
    records = [json.loads(path.read_text()) for path in Path("runs").rglob("run.json")]
    assert [record["status"] for record in records] == ["finished"] * 2
    assert "lr=0.01" in table
