import json
from pathlib import Path

import bvhio
import numpy as np
import pytest
import torch
from PIL import Image

import registry
from tests.support import TINY_AGENT, TINY_M2DM, same_weights, tiny
from zoo.architectures.sequences import Layout
from zoo.architectures.text import tokenize
from zoo.conditioners.guidance import Guidance
from zoo.core.errors import SpecError, ZooError
from zoo.motion.features import to_joints

DYNAMIC = tiny("m2dm", "m2dm_dynamic")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        return registry.train(DYNAMIC, tmp_path_factory.mktemp("m2dm") / "dynamic", TINY_AGENT)


@pytest.fixture(scope="module")
def system(run):
    return registry.load(run)


@pytest.fixture(scope="module")
def walk(system):
    return to_joints(registry.create("dataset", {"type": "gaits", "count": 32}).split("train").clip(0), system.skeleton)


def test_one_command_trains_three_stages_and_variants_share_the_tokeniser(run, system):
    other = registry.load(registry.train(tiny("m2dm", "m2dm_no_priority"), run.path.parent / "plain"))
    assert sorted(path.name.split("-")[0] for path in (run.path.parent / "stages").iterdir()) == ["agent", "tokenizer"]
    assert same_weights(other.tokenizer, system.tokenizer)
    assert same_weights(system.agent.tokenizer, system.tokenizer)
    assert system.agent.ranker.logit.weight.abs().sum() > 0
    assert Image.open(run.samples / "samples-0000003.gif").n_frames > 20


def test_the_counts_are_those_of_the_training_split(system):
    split = registry.create("dataset", {"type": "gaits", "count": 32}).split("train")
    batch = split.batch(np.arange(len(split)))
    tokens = system.tokenizer.to_tokens(batch["features"], Layout(batch["frames"], system.device))
    assert torch.equal(system.counts, tokens.bincount(minlength=16))


def test_samples_have_the_lengths_asked_for_and_repeat(system):
    motions = system.sample(text=["a person runs", "a person jumps"], frames=[41, 1], seed=1)
    assert [tuple(each.shape) for each in motions] == [(41, 22, 3), (1, 22, 3)]
    assert [len(each) for each in system.sample(text="a person runs", frames=[8, 4, 12])] == [8, 4, 12]
    assert motions[0].dtype == torch.float32
    assert motions[0][0, 0, ::2].tolist() == [0, 0]
    assert torch.equal(motions[0], system.sample(text=["a person runs", "a person jumps"], frames=[41, 1], seed=1)[0])
    assert not torch.equal(motions[0], system.sample(text="a person runs", frames=41, seed=2)[0])


def test_the_text_is_read_once_for_a_sample(system):
    calls = []
    with system.denoiser.transformer.blocks[0].pairs.register_forward_hook(lambda *_: calls.append(1)):
        system.sample(text=["a person runs"] * 3)
    assert len(calls) == 1


def test_tokens_ignore_where_a_motion_stands(system, walk):
    here, there = system.tokenize([walk, walk + 3])
    assert len(here) == -(-len(walk) // system.tokenizer.stride)
    assert (here == there).float().mean() > 0.9
    assert len(system.detokenize(here)[0]) == len(here) * system.tokenizer.stride


def test_infill_keeps_the_given_frames_and_never_reads_the_others(system, walk):
    given, keep = walk + torch.tensor([5.0, 0, -2]), [range(10), slice(-9, None)]
    holed = given.clone()
    holed[10:-9] = torch.nan
    (filled,), (again,) = (system.infill(each, keep, text="a person runs") for each in (given, holed))
    assert torch.equal(filled, again)
    assert torch.equal(filled[:10], given[:10])
    assert torch.equal(filled[-9:], given[-9:])
    assert not torch.allclose(filled, given, atol=1e-2)
    assert filled[:, 0].diff(dim=0).norm(dim=1).max() < 0.3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, _: s.sample("a person runs"), "text=\\[...\\]"),
        (lambda s, _: s.sample(text=[" "]), "none of them empty"),
        (lambda s, _: s.sample(frames=500), "1 to 80 frames, not 500"),
        (lambda s, _: s.sample(frames=2.5), "not 2.5"),
        (lambda s, _: s.sample(guidance=float("nan")), "Guidance"),
        (lambda s, _: s.sample(sampler={"type": "ddim"}), "token_ancestral"),
        (lambda s, _: s.tokenize(torch.zeros(9, 263)), "but got \\(9, 263\\)"),
        (lambda s, walk: s.tokenize(walk / 0), "NaN"),
        (lambda s, _: s.detokenize([torch.tensor([16])]), "0 to 15"),
        (lambda s, walk: s.infill(walk, [0]), "one whole token"),
        (lambda s, walk: s.infill(walk, range(999)), "do not fit"),
        (lambda s, walk: s.infill(walk, slice(None)), "nothing to generate"),
        (lambda s, walk: s.infill(walk, [range(8), slice(500, 600)]), "holds none"),
    ],
)
def test_bad_calls_name_their_cause(system, walk, call, message):
    with pytest.raises(ZooError, match=message):
        call(system, walk)


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        (DYNAMIC, {"system.losses.denoise.type": "variational_bound"}, "give the clean tokens away"),
        (TINY_M2DM, {"system.scorer.type": "dynamic"}, 'needs the stage "agent"'),
        (DYNAMIC, {"system.scorer.type": "static"}, "does not use the stage"),
        (TINY_M2DM, {"system.text_encoder": {"type": "precomputed_text"}}, "attends to words"),
        (TINY_M2DM, {"system.denoiser.heads": 3}, "even share"),
        (TINY_M2DM, {"system.schedule.type": "cosine"}, "linear_mask, sine_priority"),
    ],
)
def test_mismatches_are_refused_before_training(spec, overrides, message):
    with pytest.raises(SpecError, match=message):
        registry.build(spec, overrides)


def test_fine_tuning_an_export_keeps_its_tokeniser_and_learns_new_words(run, system, walk, zoo, write):
    zoo("export", run.path, "--out", "model.safetensors")
    for name in "ab":
        write(f"clips/{name}.txt", "a person strolls")
        np.save(f"clips/{name}.npy", walk)
    spec = TINY_M2DM | {"data": {"type": "motion_folder", "root": "clips", "max_frames": 80}}
    with pytest.raises(SpecError, match="--set stages.tokenizer=.*model.safetensors"):
        registry.train(spec, "tuned", init="model.safetensors")
    assert not Path("stages").exists()

    keep = {"stages.tokenizer": "model.safetensors"}
    tuned = registry.load(registry.train(spec, "tuned", keep, init="model.safetensors"))
    assert same_weights(tuned.tokenizer, system.tokenizer)
    assert list(tuned.text_encoder.numbers) == [*system.text_encoder.numbers, "strolls"]


def test_a_chosen_precision_reaches_every_stage():
    spec = {"extends": ["specs/m2dm.json", "specs/ablations/m2dm_dynamic.json"]}
    stages = registry.resolve(spec, {"train.precision": "fp32"}).stages
    assert {each.train.precision for each in [*stages.values(), stages["agent"].stages["tokenizer"]]} == {"fp32"}


def test_words_keep_their_vowel_marks():
    assert tokenize("একজন ব্যক্তি, ஒரு நபர்!") == ["একজন", "ব্যক্তি", "ஒரு", "நபர்"]


def test_the_commands_write_joints_bvh_and_an_animation(run, zoo):
    report = json.loads(zoo("sample", run.path, "--text", "a person runs", "--frames", 21, "--fps", 30, "--json"))
    folder = Path(report["path"])
    assert np.load(folder / "00000.npy").shape == (31, 22, 3)
    take = bvhio.readAsBvh(str(folder / "00000.bvh"))
    assert (take.FrameCount, take.FrameTime) == (31, pytest.approx(1 / 30, abs=1e-5))
    assert (folder / "00000.txt").read_text() == "a person runs\n"
    assert Image.open(folder / "motions.gif").n_frames > 1

    zoo("infill", run.path, folder / "00000.npy", "--keep", "0:0.5", "--keep", "-0.25:", "-n", 2, "--out", "filled")
    given, first, second = (np.load(path) for path in (folder / "00000.npy", "filled/00000.npy", "filled/00001.npy"))
    assert np.array_equal(first[:10], second[:10])
    assert not np.array_equal(first, second)
    assert (len(given), len(first)) == (31, 21)  # read at the rate that it was written at
    assert "not within" in zoo("infill", run.path, folder / "00000.bvh", "--keep", "0:20", status=2)
    assert "FROM:TO" in zoo("infill", run.path, folder / "00000.npy", "--keep", "start", status=2)
    assert "mixamo" in zoo("sample", run.path, "--joint-map", "[1]", status=2)
    assert "missing.bvh" in zoo("sample", run.path, "--rig", "missing.bvh", status=2)
    assert "takes no labels" in zoo("sample", run.path, "--label", "cat", status=2)


def test_it_trains_with_a_pretrained_text_encoder(minilm):
    run = registry.train(TINY_M2DM, "run", {"system.text_encoder": {"type": "pretrained_text", "model": minilm}})
    system, layout = registry.load(run), Layout([2], torch.device("cpu"))
    with system.inference():
        predictors = [system.predictor({"caption": [text]}, layout, Guidance(1)) for text in ("a stroll", "a sprint")]
        a, b = (predict(torch.tensor([16, 16]), 5) for predict in predictors)
    assert not torch.equal(a, b)
