"""One tokeniser for images and motions."""

import pytest
import torch
from torch.testing import assert_close

import registry
from tests.support import gradients, normal
from zoo.core.errors import SpecError, ZooError
from zoo.systems.m2dm import EXAMPLE as M2DM
from zoo.systems.motion_tokenizer import EXAMPLE as MOTIONS
from zoo.systems.tokenizer.family import EXAMPLE as IMAGES

GENERAL_MOTIONS = MOTIONS | {"system": MOTIONS["system"] | {"type": "tokenizer", "space": {"type": "motion_features"}}}


def test_the_loss_on_patches_is_the_squared_error_of_the_pixels_invariants():
    tokenizer, images = registry.build(IMAGES), normal(3, 3, 8, 8).tanh()
    tokenizer.precision = "fp32"
    _, logged = gradients(tokenizer, {"image": images})
    assert_close(logged["reconstruction"], (tokenizer.reconstruct(images) - images).square().mean())


def test_a_token_reads_its_own_patch_alone_invariants():
    tokenizer, images = registry.build(IMAGES), normal(1, 3, 8, 8)
    changed = images.clone()
    changed[:, :, :4, 4:] += 1
    before, after = (tokenizer.to_vectors(tokenizer.normalized(x), tokenizer.patches(1)) for x in (images, changed))
    assert (before != after).any(1).tolist() == [False, True, False, False]
    assert tokenizer.distances(4)[1].tolist() == [1, 0, 2, 1]


def test_the_paper_s_tokeniser_is_the_general_one_on_motion_features():
    batch = {"features": normal(2, 9, 263), "frames": [9, 6]}
    paper, general = registry.build(MOTIONS), registry.build(GENERAL_MOTIONS)
    assert_close(gradients(general, batch)[1], gradients(paper, batch)[1])
    assert paper.state_dict().keys() - general.state_dict().keys() == {"mean", "std"}


@pytest.mark.parametrize("is_former", [False, True])
def test_its_features_are_the_data_s_at_another_rate(is_former):
    entry = {"type": "gaits", "fps": 60, "count": 1}
    system = registry.build(M2DM | {"data": entry}, {"system.type": "m2dm", "stages.tokenizer.data": entry})
    tokenizer, data = system.tokenizer, registry.create("dataset", entry)
    stored = {name: value for name, value in system.state_dict().items() if name != "tokenizer.feature_fps"}
    system.load_state_dict(stored if is_former else system.state_dict())
    read = data.formerly() if is_former else data
    features = tokenizer.features_of(read.joints("train", 0))[:-1]
    assert_close(features[:, -4:], read.split("train").clip(0)[:, -4:])
    assert (system.state_dict().keys() == stored.keys()) == is_former
    if is_former:
        with pytest.raises(ZooError, match="Train the tokeniser again"):
            system.prepare(data.split("train"))


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        (IMAGES, {"system.autoencoder.stride": 16}, "tile the side of 8"),
        (IMAGES, {"system.losses.joints": {"type": "joint_distance"}}, "does not publish"),
        (IMAGES, {"system.autoencoder": {"type": "motion_transformer", "skeleton": "humanml3d"}}, "reads motions"),
        (IMAGES, {"metrics.error": {"type": "joint_error"}}, "tokens of motions"),
        (GENERAL_MOTIONS, {"system.autoencoder": {"type": "patch_autoencoder"}}, "reads images"),
    ],
)
def test_mismatches_are_refused_before_training(spec, overrides, message):
    with pytest.raises(SpecError, match=message):
        registry.build(spec, overrides)


@pytest.mark.parametrize("tokens", [torch.zeros(2, 2), torch.zeros(4).long(), torch.full((2, 2), 16)])
def test_bad_tokens_are_refused(tokens):
    with pytest.raises(ZooError, match="grids \\(2, 2\\) of whole numbers from 0 to 15"):
        registry.build(IMAGES).detokenize(tokens)


def test_the_commands_reconstruct_and_score_images(zoo):
    run = registry.train(IMAGES, "run")
    picture = run.samples / "reconstructions-0000002.png"
    assert "Wrote 1 image" in zoo("reconstruct", run.path, picture)
    assert "takes no --scale" in zoo("reconstruct", run.path, picture, "--scale", 0.9, status=2)
    assert "reconstruction_error" in zoo("eval", run.path)
