from contextlib import closing
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS, TINY_DDPM, gradients, same_weights, tiny
from tests.systems.gans import GANS, LABELS, TEXT, built
from tests.training import pairs
from tests.training.stored import FOLDER, unpack
from zoo.core.runtime.randomness import Draws
from zoo.training.weights import save_weights

ADA = {"type": "ada", "probability": 0.4, "images": 80}


def test_a_conditional_hinge_has_fakes_and_wrong_pairs_as_its_negatives():
    system, batch = built("gan", {"system.losses.adversarial": {"type": "hinge"}}, labels=(0, 0, 1, 1))
    tensors, logged = gradients(system, batch)

    def scores(images):
        judge = system.discriminator
        return judge(judge.features([images]), system.labels(batch["label"]))[:, 0]

    real, fake, wrong = map(scores, (batch["image"], tensors.fake, batch["image"].roll(2, 0)))
    expected = (1 - real).relu().sum(1) + (1 + fake).relu().sum(1) + (1 - real[:, 0]).relu() + (1 + wrong[:, 0]).relu()
    assert_close(logged["adversarial.discriminator"], expected.mean().float())
    assert_close(logged["adversarial.generator"], -fake.sum(1).mean().float())


def test_an_image_is_never_wrong_for_its_own_class_or_for_a_hidden_one():
    system, batch = built("gan", labels=(2, 2, 2, 2))
    tensors, _ = gradients(system, batch)
    assert_close(tensors.wrong_score, tensors.fake_score[:1])
    system, batch = built("gan", {"system.conditioner.dropout": 0.5})
    tensors, _ = gradients(system, batch)
    hidden = system.conditioner.hidden(tensors.draws)
    assert 0 < hidden.sum() < 4
    assert torch.equal(tensors.is_wrong == 0, hidden)


def test_without_a_condition_the_matching_losses_are_the_non_saturating_one():
    halves = {side: {"type": f"matching_{side}"} for side in ("discriminator", "generator")}
    losses = halves | {"adversarial": {"type": "non_saturating", "weight": 0}}
    logged = gradients(*built("ogan", {"system.losses": losses}))[1]
    for side in halves:
        assert_close(logged[side], logged[f"adversarial.{side}"])


def test_each_scale_is_penalised_at_the_blend_with_its_own_fake():
    system, batch = built("mi_stackgan")
    tensors = system.tensors(system, batch, Draws(0, 1, 4))
    weights = tensors.draws.uniform("mix", 1, 1, 1).double()
    blends = [real.lerp(fake, weights) for real, fake in zip(tensors.reals, tensors.fakes, strict=True)]
    logits = system.discriminator(system.discriminator.features(blends), tensors.mu)
    assert_close(tensors.mixed_score, logits.flatten(1).T)
    assert_close(tensors.reals[0], F.interpolate(batch["image"], 8, mode="bilinear", antialias=True))


def test_an_augment_touches_the_scores_alone():
    plain, _ = gradients(*built("ogan"))
    augmented, _ = gradients(*built("ogan", {"system.augment.type": "diff_augment"}))
    assert_close([augmented.fake, augmented.code, augmented.real_code], [plain.fake, plain.code, plain.real_code])
    system, seen = augmented.system, [augmented.system.augment(x, plain.draws) for x in (plain.real, plain.fake)]
    assert_close([augmented.real_score, augmented.fake_score], [system.encoder(x).mean(1) for x in seen])


def test_ada_adapts_is_logged_and_resumes_to_the_same_bits():
    changes = {"system.augment": ADA, "train.accumulate": 2, "train.rate": None, "system.losses.r1": {"type": "r1"}}
    registry.train(GANS["gan"], "run", changes | {"train.steps": 1})
    resumed, whole = (registry.train(GANS["gan"], out, changes) for out in ("run", "whole"))
    assert same_weights(registry.load(resumed), registry.load(whole))
    strengths = torch.tensor([row["augment_strength"] for row in whole.metrics if "augment_strength" in row])
    assert_close(strengths.diff().abs(), torch.full([2], 8 / 80))


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("ogan", {"system.augment": ADA}, 'augment.type.*signs of the scores, which mean nothing under "adversarial"'),
        ("mi_stackgan", {"system.losses.pearson": {"type": "pearson"}}, "the discriminator is no encoder"),
        ("gan", {"system.losses.pearson": {"type": "pearson"}, "system.discriminator.latent_dim": 5}, "has 8"),
        ("gan", {"system.losses.colour": {"type": "colour_consistency"}}, "draws only one"),
        ("gan", {"system.losses.adversarial": {"type": "matching_generator"}}, "plays the discriminator's side"),
        ("mi_stackgan", {"system.losses.generator": {"type": "gan_qp", "updates": ["generator"]}}, "lower score"),
    ],
)
def test_a_game_that_makes_no_sense_is_explained(name, overrides, expected):
    with pytest.raises(registry.SpecError, match=expected):
        registry.train(GANS[name], "run", overrides)


def test_a_conditional_ogan_reconstructs_with_the_class_that_its_discriminator_sees():
    system = registry.load(registry.train(GANS["ogan"], "run", {"system.conditioner": LABELS}), precision="fp32")
    images, vectors = system.sample(6, label=["circle", "cross"]), system.labels.weight
    features = system.discriminator.features([images])
    scores = torch.stack([system.discriminator(features, vector.expand(6, -1))[:, 0, 0] for vector in vectors])
    assert_close(system.reconstruct(images), system.generator(system.encode(images), vectors[scores.argmax(0)]))
    assert_close(system.interpolate(*images[:2], 2), system.reconstruct(images[:2]))


def exported(source, path):
    save_weights(registry.load(source), Path(path), whole=True)
    assert not [key for key in safetensors.torch.load_file(path) if "stock" in key]
    return registry.load(path)


def test_an_export_holds_no_caption_and_draws_a_sentence_as_its_run_does(capfd):
    run = registry.train(GANS["gan"], "run", {"system.conditioner": TEXT})
    system, export = registry.load(run), exported(run, "export.safetensors")
    assert_close(export.sample(2, text="a red circle"), system.sample(2, text="a red circle"))
    capfd.readouterr()
    own = system.sample(2)
    assert not capfd.readouterr().err
    mean = export.in_chunks(export.decode, export.latents(2), torch.zeros(2, 6, device=export.device))
    assert_close(export.sample(2), mean)
    assert "holds no captions" in capfd.readouterr().err
    assert not torch.equal(own, mean)


def test_stored_directions_over_a_text_model_export_without_its_captions():
    unpack(FOLDER / "directions_over_mi_stackgan-format1.tar.xz")
    system, export = registry.load("run"), exported("run", "export.safetensors")
    assert_close(*(each.edit(each.latents(2), label="a red circle", shift_x=2) for each in (export, system)))


@pytest.mark.parametrize(
    ("spec", "conditioner", "asked", "sentences"),
    [
        (GANS["gan"], LABELS, ["circle", "cross"], None),
        (TINY_DDPM, LABELS, ["circle", "cross"], None),
        (TINY_DDPM, TEXT, ["red", "blue"], None),
        (TINY_DDPM, TEXT | {"dropout": 0}, ["red", "blue"], ["a red circle", "a blue cross"]),
    ],
)
def test_directions_steer_a_conditional_generator(spec, conditioner, asked, sentences, monkeypatch):
    monkeypatch.setattr("zoo.systems.directions.PREVIEW_FRAMES", 2)
    registry.train(spec, "generator", {"system.conditioner": conditioner})
    directions = tiny("latent_directions") | {"train": FEW_STEPS | {"steps": 1, "batch_size": 2}, "metrics": "$remove"}
    directions["system"] = {"edits": {"brightness": "$remove"}}
    if sentences:
        with pytest.raises(registry.SpecError, match="never trained without text"):
            registry.train(directions, "run", {"stages.generator": "generator"})
    run = registry.train(directions, "run", {"stages.generator": "generator", "system.sentences": sentences})
    assert run.metrics[0]["gradient/vectors"] > 0
    system = registry.load(run, precision="fp32")
    assert not torch.equal(*(system.edit(system.latents(1), label=each, shift_x=1) for each in asked))


def test_ada_in_two_processes_adapts_as_in_one_with_two_parts():
    spec = registry.resolve(GANS["gan"], {"system.augment": ADA}).model_dump(mode="json")
    with closing(pairs.Pair()) as pair:
        first, second = pair(pairs.train, spec, "two")
    assert first == second
    one = registry.train(spec, "one", {"train.accumulate": 2})
    assert_close(registry.load("two").augment.probability, registry.load(one).augment.probability)
