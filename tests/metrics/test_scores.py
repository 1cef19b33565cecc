import hashlib
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ImageFilter
from torch.testing import assert_close

import registry
from tests.support import TINY_DDPM, normal, tiny
from zoo.architectures import FIDInception, TimmFeatures
from zoo.architectures.features import FeatureNetwork, Features
from zoo.datasets import CIFAR10
from zoo.datasets.images import to_bytes
from zoo.metrics import Frechet, Subject, distribution
from zoo.reports.pictures import to_picture

COLOURS = {"type": "colours"}


class Colours(FeatureNetwork):
    """The mean of each channel. It counts the images that it has seen."""

    label, seen = "colours", 0

    def load_pretrained(self):
        self.protocol = {"network": self.label}

    def forward(self, images):
        Colours.seen += len(images)
        means = images.float().mean((2, 3))
        return Features(means, means.clone())


@pytest.fixture
def run():
    registry.register("architecture", "colours")(Colours)
    Colours.seen = 0
    return registry.train(tiny("ogan"), "run", {"train.steps": 1})


def save(images, folder, change=lambda picture: picture):
    Path(folder).mkdir()
    for number, image in enumerate(images):
        change(to_picture(image)).save(f"{folder}/{number}.png")
    return folder


def test_the_distance_grows_with_blur_and_noise(real_data, resnet18):
    images = CIFAR10(root=real_data("cifar10")).split("train").batch(np.arange(96))["image"]
    network = {"type": "timm_features", "model": resnet18, "size": 64}
    folders = [
        save(images, "real"),
        *(
            save(images, f"blur{r}", lambda picture, r=r: picture.filter(ImageFilter.GaussianBlur(r)))
            for r in (0.5, 1.5)
        ),
        *(save(images + spread * normal(*images.shape), f"noise{spread}") for spread in (0.05, 0.3)),
    ]
    same, blur, more_blur, noise, more_noise = (
        registry.evaluate(folder, "frechet", data="image_folder:real", network=network)[0] for folder in folders
    )
    assert same.value < 0.001 * blur.value
    assert same.value < blur.value < more_blur.value
    assert same.value < noise.value < more_noise.value
    assert (same.name, same.protocol["size"], same.protocol["real_samples"]) == ("frechet[resnet18]", 32, 96)
    assert "singular" in same.caveats[1]


def test_another_sampler_is_scored_and_recorded(run, zoo):
    ddpm, entry = registry.train(TINY_DDPM, "ddpm"), {"type": "unipc", "steps": 3, "noise_range": [0.2, 5]}
    metric = {"type": "frechet", "network": COLOURS, "samples": 8}
    (own,), (other,) = (registry.evaluate(ddpm, [metric], sampler=sampler) for sampler in (None, entry))
    (printed,) = json.loads(
        zoo("eval", "ddpm", "--metric", json.dumps(metric), "--sampler", json.dumps(entry), "--json")
    )
    assert own.value != other.value == printed["value"]
    assert other.protocol["sampler"] == printed["protocol"]["sampler"]
    assert (own.protocol["sampler"]["class"], other.protocol["sampler"]["noise_range"]) == ("DDIM", [0.2, 5])
    assert "holds no model" in zoo("eval", save(normal(2, 3, 8, 8), "files"), "--sampler", "ddim", status=2)


def test_timm_features_are_timms_own_with_its_preprocessing(resnet18):
    import timm

    image = normal(1, 3, 224, 224).tanh()
    model = timm.create_model(resnet18, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1})
    with torch.no_grad():
        found = TimmFeatures(model=resnet18).eval()(to_bytes(image))
        assert_close(found.logits, model(transform(to_picture(image[0]))[None]), atol=1e-3, rtol=0)
        assert_close(model.fc(found.pooled), found.logits)


def test_the_inception_weights_are_downloaded_checked_and_run_as_torch_fidelity_runs_them(server, monkeypatch):
    from torch_fidelity import feature_extractor_inceptionv3 as peer

    assert peer.URL_INCEPTION_V3 == FIDInception.URL + FIDInception.FILE
    with monkeypatch.context() as patch:  # the published weights are not at hand, so random ones take their layout
        patch.setattr(peer, "load_state_dict_from_url", lambda *_, **__: {})
        patch.setattr(peer.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        theirs = peer.FeatureExtractorInceptionV3("peer", ["2048", "logits_unbiased"])
    for layer in theirs.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(theirs.state_dict(), FIDInception.FILE)
    monkeypatch.setattr(FIDInception, "URL", server[0])
    with pytest.raises(registry.ZooError, match="(?s)does not match.*--weights FILE"):
        FIDInception().fetch()

    images, from_file = to_bytes(normal(2, 3, 32, 32)), FIDInception(weights=Path(FIDInception.FILE))
    assert_close(tuple(from_file(images)), theirs(images))
    assert not from_file.standard
    assert from_file.label.startswith("inception-")

    monkeypatch.setattr(FIDInception, "SHA256", hashlib.sha256(Path(FIDInception.FILE).read_bytes()).hexdigest())
    downloaded = FIDInception()
    downloaded.fetch()
    assert downloaded.standard


def test_a_weights_file_cannot_run_code(write):
    with pytest.raises(registry.ZooError, match="holds more than tensors"):
        FIDInception(weights=write("bad.pth", pickle.dumps(os.getcwd, 2))).fetch()


def test_a_score_has_its_published_name_only_under_the_published_protocol(run, monkeypatch):
    def names(samples):
        scores = registry.evaluate(run, ["frechet", "inception_score", "kid"], network=COLOURS, samples=samples)
        return [score.name for score in scores]

    monkeypatch.setattr(distribution, "PUBLISHED_SAMPLES", 40)
    assert names(40) == names(30) == ["frechet[colours]", "inception_score[colours]", "kid[colours]"]
    monkeypatch.setattr(Colours, "standard", True)
    assert names(40) == ["FID", "Inception Score", "kid[colours]"]  # its subsets are too small
    assert names(30)[0] == "frechet[colours]"


def test_samples_are_shared_and_real_features_are_cached_by_data_and_protocol(run):
    def images_seen(**options):
        Colours.seen = 0
        scores = registry.evaluate(run, ["frechet", "kid", "precision_recall"], network=COLOURS, **options)
        assert all(score.caveats for score in scores)
        return Colours.seen

    assert [images_seen(samples=30), images_seen(samples=30, seed=1)] == [60, 30]
    assert [images_seen(samples=20), images_seen(samples=30, split="test")] == [40, 60]
    system, metric = registry.load(run), Frechet(network=Colours(), samples=30)
    values = {
        metric(Subject(system, registry.create("dataset", {"type": "shapes", "count": 200, **options}), replaced=True))[
            0
        ].value
        for options in ({"size": 16}, {"size": 32}, {"size": 16, "seed": 1})
    }
    assert len(values) == 3


def test_a_run_and_a_folder_of_its_samples_score_the_same(run, zoo):
    zoo("sample", run.path, "-n", 24, "--out", "drawn")
    save(normal(30, 3, 16, 16), "real")
    metric = json.dumps({"type": "frechet", "network": COLOURS, "samples": 24})
    direct, folder = (
        json.loads(zoo("eval", source, "--metric", metric, "--data", "image_folder:real", "--json"))[0]
        for source in (run.path, "drawn")
    )
    assert folder["protocol"]["samples"] == 24
    assert direct["protocol"]["data"] == folder["protocol"]["data"]
    assert direct["value"] == pytest.approx(folder["value"], rel=1e-6)


def test_eval_defaults_to_the_specs_metrics_and_data(run, zoo):
    logged = {row["name"]: row["value"] for row in run.metrics if "metric" in row}
    assert {score.name: score.value for score in registry.evaluate(run, precision="fp32", device="cpu")} == logged
    assert "Caveat on latent_correlation: only 8 examples" in zoo(
        "eval", run.weights, "--metric", "correlation", "-n", 8
    )


def test_only_images_that_a_model_has_not_seen_count_as_held_out():
    def scored(source, **options):
        return registry.evaluate(source, "reconstruction", **options)[0].protocol["samples"]

    save(normal(30, 3, 16, 16), "photos")
    run = registry.train(tiny("ogan"), "run", data="image_folder:photos")
    moved, new = save(normal(30, 3, 16, 16), "moved"), save(normal(5, 3, 16, 16, seed=1), "new")
    assert (scored(run), scored(run.weights, data=moved), scored(run, data=new)) == (3, 3, 5)
    Path("photos/0.png").unlink()
    held_out = registry.create("dataset", {"type": "image_folder", "root": "photos"}).split("test")
    assert scored(run) == len(held_out) <= 3


def test_any_image_system_is_scored_during_training(run):
    metrics = {"distance": {"type": "frechet", "network": COLOURS, "samples": 8}}
    rows = registry.train(TINY_DDPM, "ddpm", {"metrics": metrics, "train.evaluate_every": 2}).metrics
    assert [(row["step"], row["protocol"]["sampler"]["steps"]) for row in rows if "metric" in row] == [(2, 4), (4, 4)]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "--metric", "frecht"], 'Did you mean "frechet"'),
        (["run", "--metric", "fid"], 'Did you mean "frechet"'),
        (["run", "--metric", "3"], 'no metric "3"'),
        (["run", "--metric", "bits_per_dim"], "needs a diffusion model of images"),
        (["run", "--metric", "correlation", "--split", "test"], "takes --split"),
        (["run", "--metric", "reconstruction", "--split", "val"], "it should be 'train' or 'test'"),
        (["run", "--metric", json.dumps({"type": "inception_score", "network": COLOURS}), "-n", 19], "at least 20"),
        (["one", "--metric", json.dumps({"type": "frechet", "network": COLOURS}), "--data", "shapes:"], "at least 2"),
        (["one"], "it needs real data"),
        (["nowhere"], "does not exist"),
    ],
)
def test_what_cannot_be_scored_is_explained(run, zoo, arguments, expected):
    save(normal(1, 3, 16, 16), "one")
    assert expected in zoo("eval", *arguments, status=2)
