"""A loss that trains nothing would show in a table as one that makes no difference."""

import pytest
import torch
from torch import Tensor, nn

import registry
from tests.support import tiny


def detached(z: Tensor, fake: Tensor) -> Tensor:
    return fake.detach().square().mean()


def constant(z: Tensor, fake: Tensor) -> Tensor:
    return torch.ones((), device=z.device)


def brightness(z: Tensor, fake: Tensor) -> Tensor:
    return fake.mean()


def wrong_side(z: Tensor, fake: Tensor) -> dict[str, Tensor]:
    return {"discriminator": fake.mean()}


class OwnWeight(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, fake: Tensor) -> Tensor:
        return self.scale * fake.detach().mean()


def with_loss(loss, **entry):
    registry.register("loss", "extra")(loss)
    spec = tiny("ogan")
    return spec | {"system": spec["system"] | {"losses": {"extra": {"type": "extra", **entry}}}}


@pytest.mark.parametrize(
    ("loss", "entry"),
    [(detached, {}), (constant, {}), (wrong_side, {}), (OwnWeight, {}), (brightness, {"updates": ["discriminator"]})],
)
def test_a_loss_that_trains_nothing_is_refused_everywhere(zoo, write, loss, entry):
    spec = write("spec.json", with_loss(loss, **entry))
    for command in (["check", spec], ["study", write("study.json", {"base": "spec.json"})], ["train", spec]):
        message = zoo(*command, status=2)
        assert "losses.extra" in message
        assert "reaches none of the networks" in message


@pytest.mark.parametrize(("loss", "entry"), [(detached, {"weight": 0}), (brightness, {})])
def test_a_loss_may_be_only_logged_or_reach_only_one_network(loss, entry):
    assert "extra" in registry.train(with_loss(loss, **entry)).metrics[0]
