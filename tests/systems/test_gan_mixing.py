"""The parts of one GAN in another."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import gradients, gradients_of
from tests.systems.gans import GANS, LABELS, TEXT, built
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.resolving import resolve
from zoo.datasets import Shapes
from zoo.training.learner import Learner

WHOLES = ["gan_qp", "non_saturating", "hinge", "wasserstein"]
STACK = json.loads(Path("specs/mi_stackgan.json").read_text())["system"]


def stepped(name, overrides):
    """What one step logs. Every network must have had a gradient, and the system must sample."""
    system, split = registry.build(GANS[name], overrides), Shapes(size=16, count=8).split("train")
    system.prepare(split)
    learner = Learner(system, resolve(GANS[name]).spec.train)
    logged = learner.take_step([(split.batch(torch.arange(8).numpy()), Draws(0, 1, 8))])
    assert all(logged[f"gradient/{network}"] > 0 for phase in system.phases for network in phase)
    assert system.sample(2).isfinite().all()
    return logged


@pytest.mark.parametrize("name", GANS)
@pytest.mark.parametrize("loss", WHOLES)
def test_every_loss_and_penalty_fits_every_gan(name, loss):
    entry = "discriminator" if name == "mi_stackgan" else "adversarial"
    penalty = {"type": "gradient_penalty" if loss in ("gan_qp", "wasserstein") else "r1"}
    losses = {entry: {"type": loss}, "penalty": penalty}
    logged = stepped(name, {"system.losses": losses, "system.augment": {"type": "diff_augment"}})
    assert logged["penalty"] > 0


@pytest.mark.parametrize(
    ("name", "slot", "entry"),
    [
        *((name, "conditioner", entry) for name in GANS for entry in (LABELS, TEXT)),
        ("gan", "conditioner", {"type": "none"}),
        *((name, "generator", STACK["generator"] | {"width": 4, "condition_dim": 4}) for name in ("gan", "ogan")),
        ("gan", "generator", {"type": "dcgan_generator", "latent_dim": 5, "width": 4}),
        ("ogan", "generator", {"type": "upsampling_generator", "latent_dim": 5, "width": 2}),
        ("gan", "discriminator", {"type": "stack_discriminators", "width": 4}),
        ("gan", "discriminator", {"type": "stack_discriminators", "width": 4, "branches": 2, "condition_dim": 3}),
        ("mi_stackgan", "discriminator", {"type": "dcgan_encoder", "width": 4}),
        ("mi_stackgan", "augment", {"type": "ada", "probability": 0.5}),
        ("mi_stackgan", "players", "together"),
        ("ogan", "players", "in_turn"),
    ],
)
def test_a_part_needs_only_its_own_entry(name, slot, entry):
    needs_no_encoder = {"system.losses.pearson": "$remove"} if (name, slot) == ("gan", "discriminator") else {}
    stepped(name, {f"system.{slot}": entry} | needs_no_encoder)


def test_in_turn_the_generator_plays_against_the_stepped_discriminator():
    changes = {"system.players": "in_turn", "system.losses.adversarial": {"type": "hinge"}}
    system, batch = built("gan", changes | {"system.optimizer": {"type": "sgd", "lr": 0.1}})
    draws, judge = Draws(0, 1, 4), system.discriminator
    condition = system.labels(batch["label"]).detach()
    fake = system.generator(draws.normal("z", 8).double(), condition).detach()
    logged = Learner(system, resolve(GANS["gan"]).spec.train).take_step([(batch, draws)])
    assert_close(logged["adversarial.generator"], -judge(judge.features([fake]), condition).mean(0).sum().float())


def test_a_loss_with_both_sides_takes_the_place_of_both_halves_and_trains_the_text_encoder():
    whole, batch = built("mi_stackgan", {"system.losses.discriminator": {"type": "non_saturating"}})
    halves, _ = built("mi_stackgan")
    for system in (whole, halves):
        system.critics["local"].eval()  # so that both score all the positions
        gradients(system, batch)
    for network in ("generator", "text_encoder", "critics"):
        assert_close(*(gradients_of(system.get_submodule(network)) for system in (whole, halves)))
    assert "is only logged" in whole.game.remarks[0]


def test_a_users_loss_on_scores_fits_several_heads():
    def least_squares(real, real_score, fake_score):
        weights = real.detach().flatten(1).std(1)
        return {
            "discriminator": (weights * ((real_score - 1) ** 2 + fake_score**2)).mean(),
            "generator": -fake_score.mean(),
        }

    registry.register("loss", "least_squares")(least_squares)
    stepped("mi_stackgan", {"system.losses": {"discriminator": {"type": "least_squares"}, "generator": "$remove"}})
