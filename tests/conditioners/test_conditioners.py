import numpy as np
import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS, TINY_DDPM, randomised
from zoo.conditioners.labels import class_number

TEXT = {"type": "text", "encoder": {"type": "word_encoder", "width": 8, "vocabulary": 40}}


def trained(out, conditioner, **options):
    return registry.train(TINY_DDPM, out, {"system.conditioner": conditioner, "train": FEW_STEPS}, **options)


@pytest.mark.parametrize(
    ("names", "label", "place"),
    [
        (["1", "10", "2"], 1, 0),
        (["1", "10", "2"], 2, 2),
        (["1", "10", "2"], np.int64(10), 1),
        (["01", "02"], 2, 1),
        (["cat", "dog"], 1, 1),
        (["7", "cat"], 7, 0),
    ],
)
def test_a_number_is_the_class_of_that_name_or_else_a_place(names, label, place):
    assert class_number(label, names) == place


@pytest.mark.parametrize(("names", "label"), [(["1", "10", "2"], 0), (["cat"], 1), (["cat"], -1), (["cat"], 0.0)])
def test_a_number_that_is_no_class_is_refused(names, label):
    with pytest.raises(registry.ZooError, match="no class"):
        class_number(label, names)


def test_guidance_extrapolates_from_the_sample_without_a_condition():
    one_step = {"system.prediction": "x0", "system.sampler.steps": 1, "system.conditioner.type": "labels"}
    system = randomised(registry.build(TINY_DDPM, one_step), scale=0.02)
    system.precision = "fp32"
    none, given, guided = (system.sample(2, **each) for each in ({}, {"label": 3}, {"label": 3, "guidance": 2.5}))
    assert not torch.equal(none, given)
    assert_close(guided, none + 2.5 * (given - none))


def test_a_model_refuses_the_condition_that_it_lacks():
    system = registry.load(trained("text", TEXT))
    assert len(system.sample(text=["a red circle", "a blue square", "a cross"])) == 3
    with pytest.raises(registry.ZooError, match="takes no labels"):
        system.sample(1, label="circle")
    with pytest.raises(registry.ZooError, match="takes no text"):
        registry.build(TINY_DDPM).sample(text="a red circle")


def test_without_dropout_a_label_stands_in_and_a_sentence_is_asked_for():
    system = randomised(registry.load(trained("labels", {"type": "labels", "dropout": 0}), precision="fp32"))
    drawn = system.sample(1)
    assert sum(torch.equal(drawn, system.sample(1, label=name)) for name in system.class_names) == 1
    with pytest.raises(registry.ZooError, match="Give it some text"):
        registry.load(trained("text", TEXT | {"dropout": 0})).sample(1)


def test_fine_tuning_can_add_a_conditioner_but_not_change_one():
    tuned = trained("tuned", TEXT, init=registry.train(TINY_DDPM, "plain"))
    assert len(registry.load(tuned).sample(text="a red circle")) == 1
    with pytest.raises(registry.SpecError, match="system.conditioner"):
        trained("again", {"type": "labels"}, init=tuned)


def test_a_ddpm_is_fine_tuned_as_any_diffusion_which_may_gain_labels_and_pixels():
    system = TINY_DDPM["system"] | {"type": "diffusion", "prediction": "noise"}
    plain = registry.train(TINY_DDPM | {"system": system}, "plain", init=registry.train(TINY_DDPM, "ddpm"))
    changes = {"system.conditioner.type": "labels", "data.size": 12}
    tuned = registry.load(registry.train(TINY_DDPM | {"system": system}, "tuned", changes, init=plain))
    assert tuned.sample(1, label="cross").shape == (1, 3, 12, 12)


def test_the_guidance_of_a_spec_reaches_scored_samples_or_is_said_to_have_no_effect(capsys):
    system = randomised(registry.load(trained("labels", {"type": "labels"}), precision="fp32"))
    system.guidance = 3
    assert_close(system.sample_for(None, range(4), 0), system.sample(4, label=system.class_names, guidance=3))
    unguided = registry.load(registry.train(TINY_DDPM, "none", {"system.guidance": 3}))
    assert "guidance of 3 has no effect" in capsys.readouterr().err
    assert "guidance" not in unguided.protocol()


def test_a_model_that_needs_text_interpolates_with_it(zoo):
    trained("run", TEXT | {"dropout": 0})
    assert "Wrote 3 images" in zoo("interpolate", "run", "--text", "a red circle", "-n", 3)


def test_obedience_is_not_scored_without_text():
    with pytest.raises(registry.SpecError, match="conditioner takes text"):
        registry.build("specs/quick/mdm.json", {"system.conditioner.type": "none"})


def test_a_run_whose_rate_follows_its_length_says_why_it_cannot_be_extended():
    registry.train(TINY_DDPM, "run", {"train.rate.type": "cosine_decay"})
    with pytest.raises(registry.ZooError, match="cannot be extended.*--init run"):
        registry.train(TINY_DDPM, "run", {"train.rate.type": "cosine_decay", "train.steps": 8})
