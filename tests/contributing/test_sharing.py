import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import registry
from tests.support import FEW_STEPS, TINY_DDPM, normal, tiny
from tests.training import toys
from zoo.architectures import PretrainedText, text_models
from zoo.core import catalogue
from zoo.core.catalogue import components
from zoo.systems import System
from zoo.systems.ddpm import DDPM

SENTENCES = ["a cab", "AB  c, and a sentence that is longer than the other"]
NO_METRICS = {"metrics": {"variety": "$remove", "agreement": "$remove"}}
PLUGIN = """
import torch
import zoo
from zoo.datasets import Shapes
from zoo.schedules import Cosine

zoo.register("schedule", "mine")(type("Mine", (Cosine,), {}))
zoo.register("loss", "absolute")(lambda noise, predicted_noise: (noise - predicted_noise).abs().mean())
zoo.register("optimizer", "plain")(lambda parameters: torch.optim.SGD(parameters, 0.01))
zoo.register("rate", "half")(lambda step: 0.5)
zoo.register("dataset", "private")(type("Private", (Shapes,), {}))
"""


def write_clip(folder):
    import transformers

    letters = [*"abc", *(f"{letter}</w>" for letter in "abc"), "<|startoftext|>", "<|endoftext|>"]
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = small | {"vocab_size": 8, "bos_token_id": 6, "eos_token_id": 7}
    transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=small)).save_pretrained(folder)
    transformers.CLIPTokenizer(vocab={letter: i for i, letter in enumerate(letters)}, merges=[]).save_pretrained(folder)


def forget(kind, name):
    del catalogue._components[kind][name]


def test_an_export_holds_its_stage_and_that_stages_text_model_and_no_path(zoo, tmp_path):
    write_clip("clip")
    stage = tiny("mi_stackgan") | NO_METRICS
    stage["system"] = stage["system"] | {"text_encoder": {"type": "pretrained_text", "model": "clip", "width": 8}}
    unscored = dict.fromkeys(["cosines", "error", "cross_talk"], "$remove")
    spec = tiny("latent_directions") | {"stages": {"generator": stage}, "metrics": unscored}
    run = registry.train(spec, "runs/steer")
    expected = registry.load(run).sample(2, text=SENTENCES)
    zoo("export", run.path, "--out", "first.safetensors")
    for folder in ("clip", "runs"):
        shutil.rmtree(folder)
    text_models.load_text_model.cache_clear()

    zoo("export", "first.safetensors", "--out", "second.safetensors")
    for file in ("first.safetensors", "second.safetensors"):
        assert str(tmp_path).encode() not in Path(file).read_bytes()
        assert torch.equal(registry.load(file).sample(2, text=SENTENCES), expected)


def test_a_sentence_encoder_reads_the_same_once_packed(minilm):
    original, copy = PretrainedText(model=minilm), PretrainedText(model="nowhere")
    copy.unpack(original.pack())
    sentences = [*SENTENCES, "Ça va? 你好 [MASK]", "word " * 600]
    assert torch.equal(copy.read(sentences), original.read(sentences))
    assert all(map(torch.equal, copy.words(sentences), original.words(sentences)))
    assert copy.remarks(sentences) == original.remarks(sentences) != []


def test_words_need_no_model_in_a_dry_run():
    with torch.device("meta"):
        features, mask = PretrainedText(model="nowhere", width=8).words(SENTENCES)
    assert (features.shape, mask.dtype) == ((*mask.shape, 8), torch.bool)


def test_a_hub_folder_has_a_card_and_loads(zoo, tmp_path):
    description = "<script>x</script>\n# [a](b) *c*"
    run = registry.train(tiny("ogan"), "run", {"description": description})
    zoo("export", run.path, "--format", "hub")
    files = {file.name: file.read_bytes() for file in Path("run-hub").iterdir()}
    assert files.keys() == {"README.md", "model.safetensors", "samples.png", "spec.json"}
    assert not any(str(tmp_path).encode() in content for content in files.values())
    assert torch.equal(registry.load("run-hub").sample(2), registry.load(run).sample(2))
    assert registry.resolve("run-hub/spec.json").train.steps == FEW_STEPS["steps"]

    card = ModelCard.load("run-hub/README.md")
    (rho,) = (row["value"] for row in run.metrics if row.get("name") == "latent_correlation")
    assert (card.data.library_name, card.data.tags) == ("speczoo", ["speczoo", "ogan"])
    assert f"latent_correlation {rho:.4g}" in card.text
    assert r"\<script\>x\</script\> # [a]\(b) \*c\*" in card.text
    assert "already exists" in zoo("export", run.path, "--format", "hub", status=2)
    zoo("export", "run-hub/model.safetensors", "--format", "hub", "--out", "again")
    assert "Scores" not in Path("again/README.md").read_text()


def test_a_hub_folder_loads_by_its_name_and_a_failed_download_is_explained(zoo, monkeypatch):
    def download(repository, *, revision, allow_patterns):
        if repository != "owner/name":
            raise RuntimeError("the proxy refused")
        files = [file for file in Path("run-hub").iterdir() if any(map(file.match, allow_patterns))]
        assert files, "the hub's client warns when nothing matches"
        Path("snapshot").mkdir(exist_ok=True)
        for file in files:
            shutil.copy(file, "snapshot")
        return "snapshot"

    zoo("export", registry.train(TINY_DDPM, "run").path, "--format", "hub")
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert torch.equal(registry.load("hf:owner/name").sample(1), registry.load("run").sample(1))
    assert "could not be downloaded: the proxy refused" in zoo("sample", "hf:owner/other", status=2)


@pytest.mark.parametrize("header", ["{", "{}", "[]", '{"format": 1}', '{"format": 1, "plugins": [1]}'])
def test_a_damaged_header_is_refused(header, zoo):
    save_file({}, "model.safetensors", {"speczoo": header})
    assert "damaged header" in zoo("sample", "model.safetensors", status=2)


def test_weights_name_the_plugin_that_they_need_and_do_without_the_rest(zoo, write, own_modules):
    write("extras.py", PLUGIN)
    changes = ["system.schedule.type=mine", "system.losses.extra.type=absolute", "system.optimizer.type=plain"]
    changes += ["train.rate.type=half", "data.type=private", "data.size=8"]
    settings = [part for change in changes for part in ("--set", change)]
    zoo("train", write("spec.json", TINY_DDPM), "--out", "run", "--plugin", "extras.py", *settings)
    expected = registry.load("run").sample(1)
    for kind, name in {"rate": "half", "dataset": "private", "loss": "absolute", "optimizer": "plain"}.items():
        forget(kind, name)
    zoo("export", "run", "--format", "hub")
    assert Path("run-hub/README.md").read_text().count("add --plugin extras.py") == 1
    assert json.loads(Path("run-hub/spec.json").read_text()) == registry.Run(Path("run")).record["spec"]
    for source in ("run", "run-hub"):
        assert torch.equal(registry.load(source).sample(1), expected)
    forget("schedule", "mine")
    assert 'The schedule "mine": add --plugin extras.py' in zoo("sample", "run-hub", status=2)


def test_weights_open_without_their_only_loss_but_a_spec_needs_one(zoo, write):
    registry.register("loss", "absolute")(lambda noise, predicted_noise: (noise - predicted_noise).abs().mean())
    expected = registry.load(registry.train(TINY_DDPM, "run", {"system.losses.denoise.type": "absolute"})).sample(1)
    forget("loss", "absolute")
    for form, export in {"safetensors": "run.safetensors", "hub": "run-hub"}.items():
        zoo("export", "run", "--format", form)
        assert torch.equal(registry.load(export).sample(1), expected)
    for command in ("check", "train"):
        removed = ["--set", "system.losses.denoise=$remove"]
        assert "nothing would be trained" in zoo(command, write("spec.json", TINY_DDPM), *removed, status=2)


def test_a_stage_opens_without_the_plugins_that_trained_it(zoo):
    registry.register("loss", "dim")(lambda fake: fake.mean())
    registry.register("optimizer", "plain")(lambda parameters: torch.optim.SGD(parameters, 0.01))
    changes = {"losses.dim": {"type": "dim"}, "discriminator_optimizer": {"type": "plain"}}
    changes = {f"stages.generator.system.{path}": entry for path, entry in changes.items()}
    expected = registry.load(registry.train(tiny("latent_directions"), "run", changes)).sample(2)
    zoo("export", "run")
    forget("loss", "dim")
    forget("optimizer", "plain")
    assert torch.equal(registry.load("run.safetensors").sample(2), expected)
    registry.train(tiny("latent_directions"), "again", {"stages.generator": "run.safetensors"})


def test_an_export_leaves_out_private_state_and_opens_without_it(zoo, monkeypatch):
    toys.register()
    monkeypatch.setattr(toys.Fit, "private_state", lambda self: [*System.private_state(self), "line.bias"])
    run = registry.train(toys.LINE | {"stages": {"before": toys.LINE}}, "run")
    assert {"line.bias", "before.line.bias"} <= load_file(run.weights).keys()
    zoo("export", "run", "--out", "exports/")
    zoo("export", "run", "--format", "hub")
    for file in ("exports/run.safetensors", "run-hub/model.safetensors"):
        assert load_file(file).keys() == {"line.weight", "before.line.weight"}
        assert torch.equal(registry.load(file).line.weight, registry.load(run).line.weight)


def test_a_card_shows_no_preview_of_the_run_and_no_folder(zoo, monkeypatch):
    monkeypatch.setattr(DDPM, "preview", lambda self, batch: {"samples": batch["image"]})
    run = registry.train(TINY_DDPM, "run", {"description": "On /home/ann/scans, as in https://example.org/a/b"})
    zoo("export", "run", "--format", "hub")
    colours = [len(Image.open(file).convert("RGB").getcolors(10**6)) for file in ("run-hub/samples.png", *run.previews)]
    assert colours[0] <= 2 < colours[1]
    assert "On scans, as in https" in (card := Path("run-hub/README.md").read_text())
    assert "example.org/a/b" in card


def test_a_loss_and_a_schedule_work_in_a_loop_of_ones_own():
    from zoo.losses import NoiseMSE
    from zoo.schedules import Cosine

    schedule, loss, gain = Cosine(steps=100), NoiseMSE(), torch.zeros((), requires_grad=True)
    x0, noise = normal(2, 20_000, 1)
    optimizer = torch.optim.SGD([gain], 0.3)
    for _ in range(20):
        optimizer.zero_grad()
        loss(gain * schedule.diffuse(x0, 50, noise), noise).backward()
        optimizer.step()
    assert_close(gain.item(), schedule.noise[50].item(), atol=0.02, rtol=0)  # the best linear guess on white data


@pytest.mark.parametrize("name", ["spec.json", "README.md"])
def test_what_is_not_weights_is_refused(name, zoo, write):
    assert "not a whole safetensors file" in zoo("export", write(name, "{}"), status=2)
    assert not list(Path().glob("*.safetensors"))


@pytest.mark.parametrize(("kind", "built_in"), [("augment", "ada"), ("times", "logit_normal")])
def test_weights_open_without_the_augment_or_the_times_that_trained_them(kind, built_in):
    registry.register(kind, "mine")(type("Mine", (components(kind)[built_in].target,), {"__module__": "mine"}))
    spec = tiny("ogan", "ogan_hinge") if kind == "augment" else TINY_DDPM
    expected = registry.load(registry.train(spec, "run", {f"system.{kind}.type": "mine"})).sample(2)
    forget(kind, "mine")
    assert torch.equal(registry.load("run").sample(2), expected)
