"""The space of a pretrained autoencoder: a tiny random one that the tests save, and Stable Diffusion's."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

import registry
from tests.conftest import on_the_hub
from tests.support import FEW_STEPS, normal, same_weights
from tests.training.systems import at_step, crash
from zoo.architectures.autoencoder_kl import CHECKPOINT, FrozenAutoencoder
from zoo.contracts import check
from zoo.core.errors import ZooError
from zoo.core.runtime.devices import autocast
from zoo.core.runtime.files import cache_folder
from zoo.core.runtime.randomness import seeded
from zoo.spaces.autoencoder import Autoencoder

TINY = {"model": "vae", "latent_channels": 2, "downscale": 2}
SPEC = {
    "extends": "specs/latent_diffusion.json",
    "data": {"type": "shapes", "size": 8, "count": 8},
    "system": {"space": TINY, "denoiser": {"width": 16, "layers": 1, "heads": 2}, "sampler": {"steps": 2}},
    "train": FEW_STEPS | {"batch_size": 4, "checkpoint_every": 1},
}


def save_autoencoder(folder="vae", seed=0, channels=3):
    from diffusers import AutoencoderKL

    with seeded(seed):
        network = AutoencoderKL(
            in_channels=channels,
            out_channels=channels,
            down_block_types=["DownEncoderBlock2D"] * 2,
            up_block_types=["UpDecoderBlock2D"] * 2,
            block_out_channels=[4, 4],
            latent_channels=2,
            norm_num_groups=2,
        )
    network.save_pretrained(folder)
    return network.eval()


@pytest.fixture
def peer():
    return save_autoencoder()


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that reaches the encoder."""
    sizes, encode = [], FrozenAutoencoder.encode
    monkeypatch.setattr(FrozenAutoencoder, "encode", lambda self, x: sizes.append(len(x)) or encode(self, x))
    return sizes


def shapes(channels=3, size=8, count=8):
    entry = {"type": "shapes", "size": size, "count": count, "channels": channels}
    return registry.create("dataset", entry).split("train")


def prepared(channels=3, **changes):
    space, split = Autoencoder(**TINY | changes, size=8, channels=channels), shapes(channels)
    space.prepare(split)
    return space, split.batch(np.arange(len(split)))["image"]


def read(space, images):
    return space.read({"image": images})[0]


def cached():
    return list(cache_folder("latents").rglob("*.npy"))


@pytest.mark.parametrize("channels", [3, 1])
def test_it_is_diffusers_autoencoder_with_standardised_latents(peer, channels):
    space, images = prepared(channels)
    latents = peer.encode(images.expand(-1, 3, -1, -1)).latent_dist.mode()
    std, mean = torch.std_mean(latents, (0, 2, 3), correction=0, keepdim=True)
    for x in (space.encode(images), read(space, images)):
        assert_close(x, (latents - mean) / std, atol=1e-4, rtol=1e-4)
    x = normal(2, *space.shape).requires_grad_()
    found, expected = space.decode(x), peer.decode(mean + std * x).sample.clamp(-1, 1)
    expected = expected if channels == 3 else expected.mean(1, keepdim=True)
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (found, expected)), atol=1e-3, rtol=1e-3)


def test_it_keeps_the_contracts_of_a_space(peer):
    check("space", "autoencoder", TINY | {"model": str(Path("vae").resolve())}, download=True)


def test_each_image_and_its_mirror_is_encoded_once(peer, encoded):
    space, images = prepared()
    both = torch.cat([images, images.flip(3)])
    first = read(space, both)
    assert_close(first, space.encode(both), atol=1e-4, rtol=1e-4)
    assert encoded == [1] * 16 + [16]
    assert torch.equal(read(prepared()[0], both.flip(0)), first.flip(0))
    assert len(encoded) == 17


def test_a_latent_is_the_same_whatever_the_cache_holds(peer):
    space, images = prepared()
    warm = read(space, images)
    with autocast("bf16", images.device):
        assert not torch.equal(read(space, images), warm)
    space.attach(shapes())
    for number, path in enumerate(cached()):
        path.write_bytes(path.read_bytes()[: 10 * number])
    assert torch.equal(read(space, images[3:]), warm[3:])
    save_autoencoder("other", seed=1)
    other = prepared(model="other")[0]
    assert_close(read(other, images), other.encode(images), atol=1e-4, rtol=1e-4)


def test_images_that_never_recur_do_not_fill_the_disk(peer):
    read(prepared()[0], normal(20, 3, 8, 8))
    assert len(cached()) == 16


def test_a_run_resumes_exactly_with_its_cache_gone(peer, monkeypatch):
    straight = registry.train(SPEC, "straight")
    at_step(monkeypatch, 2, crash)
    with pytest.raises(MemoryError):
        registry.train(SPEC, "resumed")
    shutil.rmtree(cache_folder("latents"))
    assert same_weights(registry.load(registry.train(SPEC, "resumed").path), registry.load(straight.path))
    assert cached()


def test_a_run_holds_a_hash_and_an_export_holds_the_weights(peer, zoo):
    system = registry.load(registry.train(SPEC, "run").path)
    assert {key for key in system.state_dict() if "space" in key} == {"space.mean", "space.std", "space._extra_state"}
    samples = system.sample(2)
    zoo("export", "run", "--out", "whole.safetensors")
    assert str(Path.cwd()).encode() not in Path("whole.safetensors").read_bytes()
    shutil.rmtree("vae")
    assert torch.equal(registry.load("whole.safetensors").sample(2), samples)
    save_autoencoder(seed=1)
    with pytest.raises(ZooError, match="not the autoencoder"):
        registry.load("run").sample(2)
    with pytest.raises(ZooError, match="not the autoencoder"):
        registry.train(SPEC, "tuned", init="run")
    with pytest.raises(ZooError, match="pretrained"):
        registry.train(SPEC, "run", {"train.steps": 4})


@pytest.mark.parametrize("name", ["flow", "ddpm"])
def test_it_lifts_into_a_spec_for_pixels(peer, name):
    overrides = {"system.space": {"type": "autoencoder", **TINY}, "system.sampler.steps": 2, "data.size": 8}
    overrides |= {"data.count": 8, "data.channels": 1, "train.steps": 1, "train.precision": "fp32"}
    system = registry.load(registry.train(f"specs/quick/{name}.json", "run", overrides).path)
    images, mask = system.sample(2), torch.arange(8).expand(8, 8) < 4
    assert images.shape == (2, 1, 8, 8)
    assert not torch.equal(system.inpaint(images, mask, seed=1), images)
    z = normal(2, system.latent_dim).requires_grad_()
    assert torch.autograd.grad(system.decode(z).sum(), z)[0].any()


def test_checking_and_building_need_neither_the_model_nor_diffusers(zoo, monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    for name in ("flow", "ddpm"):
        zoo("check", f"specs/quick/{name}.json", "--set", "system.space.type=autoencoder")
    system = registry.build("specs/latent_diffusion.json")
    assert system.space.shape == (4, 8, 8)
    with pytest.raises(ZooError, match='extra "diffusers"'):
        system.sample(1)
    assert "56 or 64" in zoo("check", "specs/latent_diffusion.json", "--set", "data.size=60", status=2)


def drop_a_weight():
    weights = safetensors.torch.load(Path("vae", CHECKPOINT).read_bytes())
    del weights["quant_conv.bias"]
    safetensors.torch.save_file(weights, Path("vae", CHECKPOINT))


@pytest.mark.parametrize(
    ("damage", "changes", "cause"),
    [
        (lambda: None, {"downscale": 4}, '"latent_channels" to 2 and "downscale" to 2'),
        (lambda: None, {"model": "elsewhere"}, "no folder here"),
        (lambda: save_autoencoder(channels=1), {}, "data.channels to 1"),
        (lambda: Path("vae", CHECKPOINT).unlink(), {}, f"has no {CHECKPOINT}"),
        (lambda: Path("vae", CHECKPOINT).write_bytes(b"\xff" * 20), {}, "could not be loaded"),
        (lambda: Path("vae/config.json").write_text(json.dumps({"_class_name": "VQModel"})), {}, "an AutoencoderKL"),
        (drop_a_weight, {}, "lacks weights, such as quant_conv.bias"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(peer, damage, changes, cause):
    damage()
    with pytest.raises(ZooError, match=cause):
        prepared(**changes)


def test_a_pipeline_gives_its_autoencoder(peer):
    assert prepared(model=".")[0].fingerprint() == prepared()[0].fingerprint()


def test_the_default_model_reconstructs_as_it_does_in_diffusers():
    from diffusers import AutoencoderKL

    space, image = Autoencoder(size=32, channels=3), shapes(size=32).batch(np.arange(1))["image"]
    peer = AutoencoderKL.from_pretrained(on_the_hub(space.model), low_cpu_mem_usage=False).requires_grad_(False)
    found = space.decode(space.encode(image))
    assert_close(found, peer(image).sample.clamp(-1, 1), atol=1e-3, rtol=0)
    assert (found - image).square().mean() < image.var()
