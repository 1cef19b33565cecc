import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import registry
from tests.support import normal, randomised, same_weights, tiny
from zoo.datasets.decoding import read_images
from zoo.losses.correlation import normalize
from zoo.metrics import LinearProbe, Reconstruction, Subject
from zoo.metrics.encoding import fit_logistic


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_published_networks_have_their_size():
    with torch.device("meta"):
        system = registry.build("specs/ogan.json")
    assert (count(system.generator), count(system.encoder), system.latent_dim) == (13_935_683, 13_247_296, 128)


@pytest.mark.parametrize("size", [16, 32, 64, 128, 256])
@pytest.mark.parametrize(("kernel", "normalization"), [(4, "self_modulated"), (5, "batch")])
def test_every_size_and_variant_reconstructs(size, kernel, normalization):
    generator = {"kernel": kernel, "normalization": normalization, "width": 1}
    changes = {"data.size": size, "data.channels": 1, "system.generator": generator, "system.encoder.kernel": kernel}
    system = registry.build(tiny("ogan"), changes | {"system.encoder.width": 1})
    assert system.reconstruct(system.sample(2)).shape == (2, 1, size, size)


@pytest.mark.parametrize("variant", [[], ["ogan_r1"], ["ogan_hinge"], ["ogan_wgan_gp"], ["ogan_learned_head"]])
def test_every_adversarial_loss_trains(variant):
    """The encoder learns the latents, and the generator finds the data's dark background."""
    run = registry.train(tiny("ogan", *variant), "run", {"train.steps": 200, "system.optimizer.lr": 4e-3})
    scores = {row["name"]: row["value"] for row in run.metrics if "metric" in row}
    assert scores["latent_correlation"] > 0.5
    assert registry.load(run).sample(64)[:, :, 0].mean() == pytest.approx(-0.6, abs=0.25)


def test_a_collapsed_generator_is_reported_once(capsys):
    def collapse(fake):
        return fake.var(0).mean()

    registry.register("loss", "collapse")(collapse)
    assert not any("warning" in row for row in registry.train(tiny("ogan"), "healthy").metrics)
    changes = {"system.losses.collapse": {"type": "collapse", "weight": 1e4}, "system.optimizer.lr": 5e-3}
    run = registry.train(tiny("ogan"), "run", changes | {"train.steps": 60, "train.log_every": 10})
    (warning,) = [row["warning"] for row in run.metrics if "warning" in row]
    assert "collapsed" in warning
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize("model", ["test_resnet", "test_vit"])
def test_a_timm_backbone_serves_as_the_encoder(model):
    spec = registry.resolve(
        tiny("ogan"), {"system.encoder": {"type": "timm_encoder", "model": model}, "train.steps": 1}
    )
    trained, fresh = registry.load(registry.train(spec, "run")), registry.build(spec)
    assert trained.encode(normal(2, 3, 16, 16).tanh()).shape == (2, 8)
    assert not torch.equal(*(next(each.encoder.backbone.parameters()).cpu() for each in (trained, fresh)))


def test_a_pretrained_backbone_loads_when_first_needed(resnet18):
    import timm

    entry = {"type": "timm_encoder", "model": resnet18, "pretrained": True}
    system = registry.build(tiny("ogan"), {"system.encoder": entry})
    published = timm.create_model(resnet18, pretrained=True).conv1.weight
    assert not torch.equal(system.encoder.backbone.network.conv1.weight, published)
    system.encode(normal(1, 3, 16, 16).tanh())
    assert torch.equal(system.encoder.backbone.network.conv1.weight, published)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"data.size": 48}, "data.size = 48: it should be 16, 32, 64, 128 or 256"),
        ({"system.encoder.latent_dim": 9}, "encoder.latent_dim = 9: the generator has 8"),
        ({"system.encoder": {"type": "timm_encoder", "model": "resnt18"}}, 'Did you mean "resnet18"'),
        ({"system.encoder": {"type": "timm_encoder", "model": "hf-hub:a/b"}}, "timm has no such model"),
        ({"train.batch_size": 1}, "Use at least 2"),
        ({"metrics.nll.type": "bits_per_dim"}, "this needs a diffusion model of images"),
    ],
)
def test_mismatches_are_explained(overrides, expected):
    with pytest.raises(registry.SpecError, match=expected):
        registry.build(tiny("ogan"), overrides)


def test_encoding_reconstruction_and_interpolation_follow_their_formulas():
    system, images = randomised(registry.build(tiny("ogan"))).eval(), normal(2, 3, 16, 16).tanh()
    system.precision = "fp32"
    codes = normalize(system.encoder(images))
    assert_close(system.encode(images), codes)
    assert_close(system.reconstruct(images, scale=0.9), system.generator(0.9 * codes))
    middle = codes.mean(0, keepdim=True)
    assert_close(system.interpolate(*images, 3), system.generator(torch.cat([codes[:1], normalize(middle), codes[1:]])))
    assert_close(system.interpolate(*images, 3, linear=True)[1:2], system.generator(middle))


def test_a_run_resumes_to_the_same_bits():
    registry.train(tiny("ogan", "ogan_hinge"), "run", {"train.steps": 1})
    assert same_weights(*(registry.load(registry.train(tiny("ogan", "ogan_hinge"), out)) for out in ("run", "whole")))


def test_the_reconstruction_ratio_is_against_every_mismatched_pair():
    system, data = (
        randomised(registry.build(tiny("ogan"))),
        registry.create("dataset", registry.resolve(tiny("ogan")).data),
    )
    images = data.split("test").batch(np.arange(40))["image"]
    errors = (images[:, None] - system.reconstruct(images)).square().mean((2, 3, 4))
    error, ratio = Reconstruction()(Subject(system, data))
    assert error.value == pytest.approx(errors.diagonal().mean().item(), rel=1e-3)
    assert ratio.value == pytest.approx(error.value / errors[~torch.eye(40, dtype=bool)].mean().item(), rel=1e-3)


def test_the_probe_reads_what_the_codes_hold():
    system, data = (
        registry.build(tiny("ogan")),
        registry.create("dataset", {"type": "shapes", "size": 16, "count": 300, "label": "colour"}),
    )
    system.encode = lambda images: images.amax((2, 3)) - images.amin((2, 3))
    assert LinearProbe()(Subject(system, data))[0].value == 1
    system.encode = lambda images: images[:, :, 0, 0]
    assert LinearProbe()(Subject(system, data))[0].value < 0.35


def test_logistic_regression_recovers_known_odds():
    x, labels = torch.tensor([[0.0]] * 4 + [[1.0]] * 5).double(), torch.tensor([0, 0, 0, 1, 0, 1, 1, 1, 1])
    chances = fit_logistic(x, labels, 2, penalty=1e-9)(x[[0, -1]]).softmax(1)[:, 1]
    assert chances.tolist() == pytest.approx([0.25, 0.8], abs=1e-3)


def test_the_commands_work_on_a_users_few_files(zoo, write):
    Path("photos/more").mkdir(parents=True)
    files = [Path("photos/a.png"), Path("photos/b.JPG"), Path("photos/more/a.png")]
    for file, colour in zip(files, ["red", "green", "blue"], strict=True):
        Image.new("RGB", (40, 30), colour).save(file)
    zoo("train", write("tiny.json", tiny("ogan")), "--data", "image_folder:photos", "--out", "run")
    assert any("left out" in row.get("warning", "") for row in registry.Run(Path("run")).metrics)

    zoo("encode", "run", "photos")
    stored = np.load("codes.npz")
    assert stored["files"].tolist() == list(map(str, files))
    np.testing.assert_allclose(stored["codes"], registry.load("run").encode(read_images(files, 16, 3)).cpu())
    assert "already exists" in zoo("encode", "run", "photos", status=2)
    zoo("reconstruct", "run", *files, "--out", "rebuilt")
    assert len(list(Path("rebuilt").glob("*.png"))) == 4
    assert json.loads(zoo("interpolate", "run", *files[:2], "--linear", "--json"))["images"] == 8
    assert "takes no labels" in zoo("sample", "run", "--label", "cat", status=2)
    assert "missing.png: No such file" in zoo("reconstruct", "run", "missing.png", status=2)
