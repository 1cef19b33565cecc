"""The family of diffusion on tokens: its form for images, and its parts in either form."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS, TINY_M2DM, gradients, normal, randomised
from zoo.conditioners.guidance import Guidance
from zoo.core.errors import SpecError, ZooError
from zoo.core.runtime.randomness import Draws
from zoo.systems.masked.family import EXAMPLE
from zoo.systems.token_agent import EXAMPLE as AGENT

IMAGES = EXAMPLE | {"system": EXAMPLE["system"] | {"type": "masked"}, "train": FEW_STEPS}
LEFT = torch.arange(8).expand(8, 8) < 3


def built(spec=IMAGES, **overrides):
    system = randomised(registry.build(spec, overrides))
    system.precision = "fp32"
    return system


def shipped(name, slot):
    return json.loads((Path(__file__).parents[2] / f"specs/{name}.json").read_text())["system"][slot]


def with_part(spec, slot, entry):
    """The spec with one entry replaced, and not merged with."""
    values = registry.resolve(spec).model_dump(mode="json")
    return values | {"system": values["system"] | {slot: entry}}


def test_it_trains_on_images_with_an_agent_and_is_scored():
    agent = {"system": AGENT["system"], "train": AGENT["train"]}
    changes = {"stages.agent": agent, "system.scorer.type": "dynamic"}
    run = registry.train(IMAGES, "run", changes | {"system.losses.denoise.type": "token_cross_entropy"})
    system = registry.load(run, precision="fp32")
    images = registry.create("dataset", IMAGES["data"]).split("train").batch(np.arange(64))["image"]
    counts = system.tokenize(images).flatten().bincount(minlength=16)
    assert torch.equal(system.counts, counts)
    scores = registry.evaluate(run, ["code_usage", "importance", "token_selection"], precision="fp32")
    figures = {score.name: score.value for score in scores}
    assert figures["code_usage"] == (counts > 0).double().mean()
    assert figures["importance[deviation]"] > 0
    assert system.sample(2, label="cross").shape == (2, 3, 8, 8)


def test_a_sample_does_not_depend_on_the_others_invariants():
    system = built()
    assert_close(
        system.sample(2, seed=3, first=1, label=1, guidance=2), system.sample(3, seed=3, label=1, guidance=2)[1:]
    )


def test_guidance_extrapolates_from_the_condition_that_training_hides_invariants():
    system, labels = built(**{"system.conditioner.dropout": 0.999}), {"label": torch.tensor([2])}
    tensors, _ = gradients(system, {"image": normal(1, 3, 8, 8).tanh()} | labels)
    x, t, layout = tensors.corrupted, int(tensors.t), system.tokenizer.patches(1)
    given, guided = (system.predictor(labels, layout, Guidance(weight))(x, t) for weight in (1, 3))
    assert (given - tensors.token_logits).abs().max() > 1e-3
    assert_close(guided, 3 * given - 2 * tensors.token_logits)


def test_inpainting_keeps_the_rest_and_never_reads_what_it_replaces():
    system, images = built(**{"stages.tokenizer.system.autoencoder.layers": 1}), normal(2, 3, 8, 8).tanh()
    filled, again = (system.inpaint(each, LEFT, seed=1) for each in (images, images.masked_fill(LEFT, -1)))
    assert torch.equal(filled, again)
    assert torch.equal(filled[..., 3:], images[..., 3:])
    assert not torch.equal(filled, system.inpaint(images, LEFT, seed=2))
    assert_close(system.inpaint(images, torch.ones(8, 8), seed=1), system.sample(2, seed=1))


def test_inpainting_draws_given_the_kept_tokens_invariants(monkeypatch):
    """Of data whose tokens are all alike, a perfect denoiser can only repeat those that it is shown."""
    system, images = built(), normal(4, 3, 1, 1).tanh().expand(-1, -1, 8, 8)

    def perfect(x, layout, t, memory):
        return 50.0 * torch.nn.functional.one_hot(x.view(-1, 4)[:, 3], 16).repeat_interleave(4, 0)

    monkeypatch.setattr(system.denoiser, "forward", perfect)
    assert_close(system.inpaint(images, LEFT)[..., :3], system.tokenizer.reconstruct(images)[..., :3])


@pytest.mark.parametrize("host", [IMAGES, TINY_M2DM], ids=["images", "m2dm"])
@pytest.mark.parametrize(
    "conditioner",
    [{"type": "none"}, shipped("quick/text_to_image", "conditioner"), shipped("quick/mdm", "conditioner")],
)
def test_any_conditioner_fits_either_form(host, conditioner):
    spec = with_part(host, "conditioner", conditioner)
    system, split = built(spec), registry.create("dataset", spec["data"]).split("train")
    system.prepare(split)
    batch = split.batch(np.arange(2), Draws(0, 1, 2))
    assert gradients(system, batch)[1]["denoise"].isfinite()
    if conditioner["type"] == "none":
        assert not hasattr(system, "text_encoder")
        assert all(sample.isfinite().all() for sample in system.sample(2))
    else:
        assert system.text_encoder.embedding.weight.grad.any()
        plain, guided = (system.sample(text=batch["caption"][0], guidance=weight)[0] for weight in (1, 50))
        assert not torch.equal(plain, guided)


def test_the_family_on_the_paper_s_parts_is_the_paper():
    values = registry.resolve(TINY_M2DM).model_dump(mode="json")
    slots = dict(values["system"], type="masked")
    slots["conditioner"] = {"type": "text", "encoder": slots.pop("text_encoder"), "dropout": slots.pop("text_dropout")}
    paper, family = built(TINY_M2DM), built(values | {"system": slots})
    family.load_state_dict(paper.state_dict())
    assert_close(family.sample(text="a person runs", frames=9), paper.sample(text="a person runs", frames=9))


def test_guidance_without_a_condition_is_refused():
    with pytest.raises(ZooError, match="Give one"):
        built().sample(guidance=2)


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        (IMAGES, {"system.max_frames": 20}, "no frames"),
        (IMAGES, {"data.size": 16, "stages.tokenizer.data.size": 8}, "its size is 8"),
        (IMAGES, {"system.sampler.steps": 6}, "only 5"),
        (TINY_M2DM, {"system.conditioner": {"type": "labels"}}, "no labels"),
        (TINY_M2DM, {"system.max_frames": 20}, "system.max_frames.*clips of up to 80"),
    ],
)
def test_mismatches_are_refused_before_training(spec, overrides, message):
    with pytest.raises(SpecError, match=message):
        registry.build(spec, overrides)
