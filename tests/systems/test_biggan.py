import json
import shutil

import pytest
import torch
import torch.nn.functional as F
from scipy import stats
from torch.testing import assert_close

import registry
from tests.oracles.biggan import saved_biggan
from tests.support import normal, same_weights
from zoo.architectures import BigGANDeep
from zoo.core.runtime.randomness import Draws
from zoo.core.specs.spec import Train
from zoo.training.learner import Learner

WEIGHTS = "stages.generator.system.generator.weights"


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrow")
    return folder, saved_biggan(folder, width=8)


def sampler(folder, **options):
    generator = {"type": "biggan_deep", "width": 8, "weights": folder}
    return registry.build({"system": {"type": "biggan", "generator": generator, **options}})


@pytest.mark.parametrize("size", [128, 256, 512])
def test_the_published_sizes_match_the_package(tmp_path, size):
    theirs, ours = saved_biggan(tmp_path / "model", size), BigGANDeep(size=size, weights="model")
    for truncation, label in [(0.4, torch.tensor([7])), (1, torch.tensor([999]))]:
        z = truncation * normal(1, 128).clamp(-2, 2)
        expected = theirs(z, F.one_hot(label, 1000).float(), truncation)
        assert 0.05 < expected.std() < 0.9
        assert_close(ours(z, label, truncation), expected, atol=1e-4, rtol=0)
    if size == 128:
        system = registry.build("specs/latent_directions.json", {WEIGHTS: "model"})
        before = system.directions.detach().clone()
        logged = Learner(system, Train(precision="fp32")).take_step([({}, Draws(0, 1, 1))])
        assert all(value.isfinite() and value > 0 for value in logged.values())
        assert not torch.equal(system.directions, before)
    shutil.rmtree("model")


def test_gradients_to_the_latent_match_the_package(narrow):
    z, label = normal(2, 128).requires_grad_(), torch.tensor([1, 2])
    ours = BigGANDeep(width=8, weights=str(narrow[0]))(z, label, 1)
    theirs = narrow[1](z, F.one_hot(label, 1000).float(), 1)
    assert_close(*(torch.autograd.grad(images.square().mean(), z) for images in (ours, theirs)), atol=1e-5, rtol=1e-3)


def test_latents_are_truncated_and_classes_uniform_unless_given(narrow):
    system = sampler(narrow[0], truncation=0.4)
    z = system.latents(3000)
    assert stats.kstest(z[:, 1] / 0.4, stats.truncnorm(-2, 2).cdf).pvalue > 0.01
    assert stats.kstest(system.condition(z) / 1000, "uniform").pvalue > 0.01
    assert system.condition(z[:3], ["207", 5]).tolist() == [207, 5, 207]
    assert sampler(narrow[0], label=9).condition(z[:2]).tolist() == [9, 9]


@pytest.mark.parametrize("fault", ["missing", "extra", "shape", "config", "file"])
def test_loading_is_strict(narrow, tmp_path, fault):
    folder = shutil.copytree(narrow[0], tmp_path / "model")
    state, config = torch.load(folder / "pytorch_model.bin"), json.loads((folder / "config.json").read_text())
    expected = {"missing": "gen_z.weight", "extra": "novelty", "shape": "bn.bias", "config": "output_dim = 256"}
    state.pop("generator.gen_z.weight_u" if fault == "missing" else "", None)
    state |= {"extra": {"novelty": torch.ones(1)}, "shape": {"generator.bn.bias": torch.ones(1)}}.get(fault, {})
    torch.save(state, folder / "pytorch_model.bin")
    (folder / "config.json").write_text(json.dumps(config | ({"output_dim": 256} if fault == "config" else {})))
    if fault == "file":
        (folder / "config.json").unlink()
    with pytest.raises(registry.ZooError, match=expected.get(fault, "has no config.json")):
        sampler(folder).sample(1)


def test_random_weights_never_stand_in():
    with pytest.raises(registry.ZooError, match='has no "weights"'):
        sampler(None).sample(1)


def test_a_hub_repository_is_asked_for_the_two_files(narrow, monkeypatch):
    asked = []

    def download(repository, revision, allow_patterns):
        asked.append((repository, revision, allow_patterns))
        return narrow[0]

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert torch.equal(sampler("hf:owner/biggan@v1").sample(1), sampler(narrow[0]).sample(1))
    assert asked == [("owner/biggan", "v1", ["config.json", "pytorch_model.bin"])]


def test_a_run_holds_its_generator(narrow, tmp_path, zoo):
    changes = {WEIGHTS: shutil.copytree(narrow[0], tmp_path / "model"), "stages.generator.system.generator.width": 8}
    changes |= {"train.steps": 1, "train.batch_size": 1, "metrics.error": "$remove", "metrics.cross_talk": "$remove"}
    run = registry.train("specs/latent_directions.json", "run", changes | {"system.edits.shift_y": "$remove"})
    shutil.rmtree("model")
    original = sampler(narrow[0])
    original.fetch()
    assert same_weights(registry.load(run, device="cpu").generator, original)
    zoo("edit", "run", "-n", 1, "--frames", 2, "--label", 207, "--shift-x", 20)
