import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from torch.testing import assert_close

import registry
from tests.support import TINY, TINY_DDPM, normal, same_weights, tiny
from zoo.core.runtime.randomness import Draws
from zoo.training.batches import batch_indices
from zoo.training.learner import Learner

ACCELERATOR = torch.accelerator.current_accelerator(check_available=True)


def train(out="run", data=None, init=None, **overrides):
    changes = {path.replace("__", "."): value for path, value in overrides.items()}
    return registry.train(TINY_DDPM, out, changes, data=data, init=init)


def curve(run):
    return [(row["step"], row["denoise"]) for row in run.metrics if "denoise" in row]


def photos(folder="photos"):
    for i in range(3):
        Path(folder, f"class{i}").mkdir(parents=True)
        Image.new("RGB", (8, 8), (80 * i, 0, 0)).save(f"{folder}/class{i}/a.png")
    return f"image_folder:{folder}"


@given(st.integers(0, 99), st.integers(1, 12), st.integers(1, 12))
def test_invariants_each_epoch_visits_each_example_once(seed, batch_size, count):
    order = np.concatenate([batch_indices(seed, step, batch_size, count) for step in range(1, count + 1)])
    assert (np.sort(order.reshape(batch_size, count)) == np.arange(count)).all()


@given(st.integers(0, 99), st.integers(1, 7))
def test_invariants_draws_depend_on_name_and_step_but_not_on_the_split(seed, cut):
    whole = Draws(seed, 1, 8).normal("a", 3)
    parts = [Draws(seed, 1, 8, rows).normal("a", 3) for rows in (slice(0, cut), slice(cut, 8))]
    assert torch.equal(whole, torch.cat(parts))
    others = [
        Draws(seed, 1, 8).normal("b", 3),
        Draws(seed, 2, 8).normal("a", 3),
        Draws(seed + 1, 1, 8).normal("a", 3),
    ]
    assert not any(torch.equal(whole, other) for other in others)


def test_a_run_learns_and_leaves_a_complete_folder():
    metrics = {"nll": {"type": "bits_per_dim", "samples": 4, "terms": 2}}
    run = train(train__steps=40, train__preview_every=30, train__evaluate_every=20, metrics=metrics)
    assert np.mean([loss for _, loss in curve(run)[-10:]]) < 0.6
    assert (run.status, run.record["step"], run.record["precision"]) == ("finished", 40, "fp32")
    assert sorted(path.name for path in run.samples.iterdir()) == [
        "samples-0000030.png",
        "samples-0000040.png",
    ]
    assert [(row["step"], row["protocol"]["samples"]) for row in run.metrics if "metric" in row] == [
        (20, 4),
        (40, 4),
    ]
    assert not registry.load(run).training
    assert same_weights(registry.load(registry.train(run.spec_file, "again")), registry.load(run))


def test_accumulation_gives_the_same_step():
    options = {"system__denoiser__dropout": 0, "system__optimizer": {"type": "sgd"}, "train__batch_size": 8}
    whole, split = train("a", **options), train("b", train__accumulate=4, **options)
    assert_close(registry.load(whole).denoiser.state_dict(), registry.load(split).denoiser.state_dict())


def test_raising_the_steps_extends_a_run_and_repeating_it_trains_nothing(monkeypatch):
    train(train__steps=2)
    assert same_weights(registry.load(train()), registry.load(train("straight")))
    monkeypatch.delattr(Learner, "take_step")
    assert train().status == "finished"
    assert registry.load(train(system__sampler__steps=2, description="new")).sampler.steps == 2
    with pytest.raises(registry.ZooError, match="already past step 3"):
        train(train__steps=3)


@pytest.mark.parametrize("optimizer", registry.names("optimizer"))
def test_every_optimiser_resumes_to_the_same_bits(optimizer):
    train(train__steps=2, system__optimizer__type=optimizer)
    assert same_weights(*(registry.load(train(out, system__optimizer__type=optimizer)) for out in ("run", "whole")))


def test_extending_a_run_keeps_its_earlier_scores():
    metrics = {"nll": {"type": "bits_per_dim", "samples": 2, "terms": 2}}
    train(train__steps=2, metrics=metrics)
    train(metrics=metrics)
    assert [row["step"] for row in train(metrics=metrics, description="again").metrics if "metric" in row] == [2, 4]


@pytest.mark.parametrize("name", TINY)
def test_every_system_trains_and_samples_in_bf16(name):
    half, full = (registry.train(tiny(name), each, {"train.precision": each}).metrics[0] for each in ("bf16", "fp32"))
    losses = [key for key in full if "/" not in key]
    assert [half[key] for key in losses] != [full[key] for key in losses]
    assert [half[key] for key in losses] == pytest.approx([full[key] for key in losses], rel=0.1, abs=0.05)
    images = [registry.load("bf16", precision=each).sample(2) for each in ("bf16", "fp32")]
    assert_close(*images, atol=0.1, rtol=0)


def test_editing_a_runs_own_spec_is_checked_like_any_other_change():
    run = train()
    run.spec_file.write_text(run.spec_file.read_text().replace('"steps": 4,\n    "batch', '"steps": 5,\n    "batch'))
    assert registry.train(run.path).record["step"] == 5
    run.spec_file.write_text(run.spec_file.read_text().replace('"lr": 0.01', '"lr": 0.5'))
    with pytest.raises(registry.ZooError, match="lr: 0.01 → 0.5"):
        registry.train(run.spec_file)


def test_fine_tuning_resumes_without_its_source():
    train(init=train("source"))
    shutil.rmtree("source")
    assert train(init="source", train__steps=5).record["step"] == 5


def test_a_run_inside_its_data_folder_is_not_data():
    data = photos()
    train("photos/runs/first", data)
    assert train("photos/runs/first", data, train__steps=5).record["step"] == 5


def test_a_different_run_or_a_strangers_folder_is_never_overwritten(write):
    weights = train().weights.read_bytes()
    with pytest.raises(registry.ZooError, match="system.optimizer.lr: 0.01 → 0.5"):
        train(system__optimizer__lr=0.5)
    assert Path("run/model.safetensors").read_bytes() == weights
    with pytest.raises(registry.ZooError, match="holds other files"):
        train(write("thesis/spec.json", "mine").parent)


def test_data_may_move_but_not_change():
    train(data=photos())
    Path("photos").rename("moved")
    assert train(data="image_folder:moved", train__steps=5).record["step"] == 5
    Image.new("RGB", (8, 8), "blue").save("moved/class0/a.png")
    with pytest.raises(registry.ZooError, match="data: the content differs"):
        train(data="image_folder:moved", train__steps=6)


def test_weights_carry_class_names_but_no_local_path(tmp_path):
    run = train(data=photos(), system__denoiser__classes=5)
    shutil.rmtree("photos")
    assert registry.load(run.weights).class_names == ["class0", "class1", "class2"]
    with safe_open(run.weights, "pt") as file:
        assert tmp_path.name not in str(file.metadata())


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 4), (4, 0), (4, 6)])
def test_fine_tuning_starts_from_what_the_checkpoint_draws(before, after):
    source = train("source", system__denoiser__classes=before)
    tuned = train(init=source, system__optimizer__lr=1e-12, system__denoiser__classes=after, seed=1)
    x, t = normal(2, 3, 8, 8), torch.tensor([1, 30])
    label = torch.tensor([0, 3]) if before and after else None
    assert_close(*(registry.load(run, device="cpu").denoiser(x, t, label) for run in (tuned, source)))


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        (
            {"system__schedule__type": "cosine"},
            """--set system.schedule='{"type":"linear_alpha","steps":50}'""",
        ),
        ({"system__prediction": "v"}, "--set system.prediction=noise"),
        ({"system__denoiser__groups": 2}, "--set system.denoiser.groups='4'"),
    ],
)
def test_fine_tuning_refuses_a_spec_that_would_misread_the_checkpoint(change, fix):
    with pytest.raises(registry.SpecError) as refusal:
        train(init=train("source"), **change)
    assert fix in str(refusal.value)
    assert not Path("run").exists()


def test_bf16_trains_with_float32_weights():
    half, full = train("half", train__precision="bf16"), train("full")
    assert curve(half) != curve(full)
    np.testing.assert_allclose(curve(half), curve(full), rtol=0.05)
    assert {p.dtype for p in registry.load(half).parameters()} == {torch.float32}


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_a_callers_autocast_changes_nothing(precision):
    spec, changes = tiny("mi_stackgan"), {"train.precision": precision, "metrics": "$remove"}
    with torch.autocast("cpu"):
        inside = registry.train(spec, "inside", changes)
    assert inside.weights.read_bytes() == registry.train(spec, "outside", changes).weights.read_bytes()


@pytest.mark.skipif(ACCELERATOR is None, reason="needs a CUDA or MPS device")
def test_an_accelerator_trains_resumes_and_samples_like_the_cpu():
    train(train__device="auto", train__steps=2, system__prediction="v")
    run = train(train__device="auto", system__prediction="v")
    assert run.record["device"] == str(ACCELERATOR)
    there, here = (registry.load(run, precision="fp32", device=device).sample(2) for device in ("auto", "cpu"))
    assert_close(there.cpu(), here, atol=0.02, rtol=0)
