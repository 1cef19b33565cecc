"""A run outlives changes to what it only points at: a model on the hub, and the library that loads it."""

import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

import registry
from tests.oracles.biggan import saved_biggan
from tests.training.stored import FOLDER, drawn, unpack
from zoo.architectures.text_models import load_text_model
from zoo.training.weights import save_weights

FIRST, SECOND = "a" * 40, "b" * 40
NAME = "mi_stackgan_bert"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Moves a folder into an offline cache of the hub, as the head of "hf:someone/model"."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def publish(folder, revision):
        repository = tmp_path / "hub/models--someone--model"
        shutil.copytree(folder, repository / "snapshots" / revision)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(revision)
        load_text_model.cache_clear()

    return publish


@pytest.fixture
def rename(monkeypatch):
    """From then on, transformers gives the same weights other names, in another order."""
    load = transformers.PreTrainedModel.from_pretrained.__func__

    def renamed(cls, *arguments, **options):
        network, report = load(cls, *arguments, **options)
        vars(network).update(network._modules)
        network._modules = {f"text_{name}": module for name, module in reversed(network._modules.items())}
        return network, report

    def rename():
        monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", classmethod(renamed))
        load_text_model.cache_clear()

    yield rename
    load_text_model.cache_clear()


def retrain_bert():
    network = transformers.BertModel.from_pretrained("bert")
    with torch.no_grad():
        network.embeddings.word_embeddings.weight[5, 0] += 1
    network.save_pretrained("bert")
    load_text_model.cache_clear()


def test_a_run_keeps_to_the_biggan_that_it_began_with(publish):
    spec = {"extends": "specs/latent_directions.json", "metrics": "$remove"}
    changes = {
        "stages.generator.system.generator": {"weights": "hf:someone/model", "width": 4},
        "train": {"steps": 1, "batch_size": 1, "precision": "fp32", "device": "cpu"},
    }
    saved_biggan(Path("first"), width=4)
    publish("first", FIRST)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(registry.build(spec, changes)), "preview", lambda *_: {})  # which is slow
        run = registry.train(spec, "run", changes)
        Path("broken").mkdir()
        publish("broken", SECOND)
        registry.train(spec, "run", changes | {"train.steps": 2})
    assert (run.status, run.last_step) == ("finished", 2)
    assert registry.load(run).spec.stages["generator"].system.generator.weights == f"hf:someone/model@{FIRST}"


def test_a_run_loads_and_resumes_on_the_text_model_that_it_began_with(publish, capsys):
    unpack(FOLDER / f"{NAME}-format1.tar.xz")
    publish("bert", FIRST)
    changes = {"system.text_encoder.model": "hf:someone/model"}
    expected = drawn(registry.train("run/spec.json", "mine", changes), NAME)
    retrain_bert()
    publish("bert", SECOND)
    assert_close(drawn("mine", NAME), expected)
    registry.train("run/spec.json", "mine", changes)
    assert "already finished" in capsys.readouterr().err
    assert SECOND in registry.train("run/spec.json", "later", changes).spec_file.read_text()


def test_a_studys_run_loads_on_the_text_model_that_it_began_with(publish):
    unpack(FOLDER / f"{NAME}-format1.tar.xz")
    publish("bert", FIRST)
    study = {"base": {"extends": "run/spec.json", "system.text_encoder.model": "hf:someone/model"}, "seeds": [0]}
    run = registry.study(study, "study").outcomes["base"][0].run
    assert not registry.study(study, "study", dry_run=True).due
    expected = drawn(run, NAME)
    retrain_bert()
    publish("bert", SECOND)
    assert_close(drawn(run, NAME), expected)


def test_stored_weights_open_after_transformers_renames_those_of_their_text_model(rename):
    unpack(FOLDER / f"{NAME}-format1.tar.xz")
    save_weights(registry.load("run"), Path("again.safetensors"), whole=True)
    rename()
    for source in ("run", "export.safetensors", "again.safetensors"):
        np.testing.assert_allclose(drawn(source, NAME), np.load("sample.npy"), atol=1e-3)


def test_a_text_models_fingerprint_follows_its_values_alone(rename):
    unpack(FOLDER / f"{NAME}-format1.tar.xz")
    before = load_text_model(str(Path("bert").resolve())).fingerprint
    shutil.copytree("bert", "kept")
    retrain_bert()
    with pytest.raises(registry.ZooError, match="not the text model"):
        drawn("run", NAME)
    rename()
    assert load_text_model("kept").fingerprint == before != load_text_model("bert").fingerprint


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "new"])
def test_a_run_resumes_after_transformers_renames_the_weights_of_its_text_model(is_stored, rename):
    unpack(FOLDER / f"{NAME}-format1.tar.xz")
    run = registry.train("run/spec.json", "run" if is_stored else "new")
    is_by_values = run.record["fingerprints"]["pretrained"]["text_encoder"] == load_text_model("bert").fingerprint
    assert is_by_values != is_stored
    rename()
    assert registry.train(run.spec_file, overrides={"train.steps": 3}).last_step == 3
    assert drawn(run, NAME).isfinite().all()
