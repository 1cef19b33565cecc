import subprocess
import sys

import pytest
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

import registry
import zoo
from tests.support import TINY_DDPM, same_weights
from zoo.core.specs.describing import describe, find


class Margin(nn.Module):
    """Hinges the error.

    Args:
        margin: What is forgiven.
    """

    def __init__(self, *, margin: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, noise: Tensor, predicted_noise: Tensor) -> Tensor:
        return ((noise - predicted_noise).abs() - self.margin).relu().mean()


def scaled(x0: Tensor, predicted_x0: Tensor, *, scale: float = 1.0) -> Tensor:
    return scale * (x0 - predicted_x0).abs().mean()


def test_both_front_doors_export_the_same():
    assert all(getattr(zoo, name) is getattr(registry, name) for name in registry.__all__)
    assert zoo.schedules.Cosine is type(registry.create("schedule", {"type": "cosine"}))


def test_a_signature_and_docstring_declare_the_parameters():
    assert registry.register("loss", "margin")(Margin) is Margin
    assert registry.create("loss", {"type": "margin", "margin": 2}).margin == 2
    with pytest.raises(registry.SpecError, match="loss.margin = -1: it should be greater than 0"):
        registry.create("loss", {"type": "margin", "margin": -1})
    expected = {"type": "number > 0", "description": "What is forgiven.", "default": 1.0}
    assert describe(find("margin")[0])["parameters"]["margin"] == expected


def test_a_new_loss_is_a_line_in_a_spec():
    registry.register("loss", "margin")(Margin)
    registry.register("loss", "scaled")(scaled)
    losses = {"a": {"type": "margin", "margin": 0.5}, "b": {"type": "scaled", "scale": 2, "weight": 0.1}}
    row = registry.train(TINY_DDPM, "run", {"system.losses": losses}).metrics[0]
    assert row["a"] > 0
    assert row["b"] > 0


def test_a_loss_that_asks_for_an_unknown_tensor_is_refused():
    registry.register("loss", "lost")(lambda predicted_nois: predicted_nois.mean())
    with pytest.raises(registry.SpecError, match='asks for "predicted_nois".*Did you mean "predicted_noise"'):
        registry.build(TINY_DDPM, {"system.losses.a.type": "lost"})


def test_a_component_of_the_wrong_interface_is_refused():
    registry.register("architecture", "plain")(Margin)
    with pytest.raises(registry.SpecError, match="does not derive from Denoiser"):
        registry.build(TINY_DDPM, {"system.denoiser.type": "plain"})


def test_a_spec_cannot_name_an_import_path():
    with pytest.raises(registry.SpecError, match="no loss has this name"):
        registry.create("loss", {"type": "torch.nn.MSELoss"})


def test_an_unknown_kind_is_refused():
    with pytest.raises(registry.ZooError, match='Did you mean "loss"'):
        registry.names("los")


def test_a_users_component_keeps_its_name_even_before_the_built_in_is_imported():
    program = "from zoo.core.catalogue import components, register; register('rate', 'warmup')(lambda step: 1)"
    program += "; print(components('rate')['warmup'].target.__module__)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "__main__\n"
    assert 'The rate "warmup" is now yours' in result.stderr


def test_weights_follow_the_seed_alone_and_leave_the_global_generator_alone():
    state = torch.get_rng_state()
    base = registry.build(TINY_DDPM)
    assert torch.equal(state, torch.get_rng_state())
    assert same_weights(base, registry.build(TINY_DDPM, {"system.schedule.type": "cosine"}))
    assert not same_weights(base, registry.build(TINY_DDPM, {"seed": 1}))
    labelled = registry.build(TINY_DDPM, {"system.denoiser.classes": 4}).denoiser.state_dict()
    assert all(torch.equal(value, labelled[name]) for name, value in base.denoiser.state_dict().items())
