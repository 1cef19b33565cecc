import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import registry
from tests.support import TINY_M2DM, normal
from zoo.architectures.evaluators import StandardEvaluator, TrainedEvaluator
from zoo.core.errors import ZooError
from zoo.metrics.base import Subject
from zoo.metrics.motion import roughness
from zoo.metrics.text_motion import cropped, pair_distance, r_precision
from zoo.motion.skeletons import HUMANML3D

WORDS = ["sos", "eos", "unk", "person", "walk", "left"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(tmp_path_factory.mktemp("cache")))
        data = registry.create("dataset", {"type": "gaits", "count": 128})
        data.split("train")
    return data


def published_checkpoint():
    """Random weights, under the names and shapes of `finest.tar`."""
    shapes = {"movement_encoder": {"main.0": (512, 259, 4), "main.3": (512, 512, 4), "out_net": (512, 512)}}
    for name, inputs, width in [("motion_encoder", 512, 1024), ("text_encoder", 300, 512)]:
        outputs = {"output_net.0": (width, 2 * width), "output_net.1": (width,), "output_net.3": (512, width)}
        shapes[name] = {"input_emb": (width, inputs), **outputs}
    shapes["text_encoder"]["pos_emb"] = (300, 15)
    state = {part: {} for part in shapes}
    for part, layers in shapes.items():
        for name, shape in layers.items():
            state[part] |= {f"{name}.weight": normal(*shape) / 20, f"{name}.bias": normal(shape[0], seed=1) / 20}
    for part, width in [("motion_encoder", 1024), ("text_encoder", 512)]:
        gru = nn.GRU(width, width, bidirectional=True).state_dict()
        state[part] |= {"hidden": normal(2, 1, width)} | {f"gru.{name}": value for name, value in gru.items()}
    return state | {"epoch": 28}


def embed_plainly(weights, sequence):
    def linear(x, name):
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    finals, inputs = [], linear(sequence, "input_emb")
    for h, side, steps in zip(weights["hidden"], ["", "_reverse"], [inputs, inputs.flip(0)], strict=True):
        cell = [weights[f"gru.{name}_l0{side}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
        for x in steps:
            h = torch.gru_cell(x[None], h, *cell)
        finals.append(h[0])
    h = linear(torch.cat(finals), "output_net.0")
    h = F.layer_norm(h, h.shape, weights["output_net.1.weight"], weights["output_net.1.bias"])
    return linear(F.leaky_relu(h, 0.2), "output_net.3")


@torch.no_grad()
def test_the_standard_evaluator_reads_the_published_layout(data, monkeypatch):
    split, evaluator = data.split("train"), StandardEvaluator(root=Path("t2m"), glove=Path("glove"))
    with pytest.raises(ZooError, match="needs t2m/text_mot_match/model/finest.tar"):
        evaluator.check(split)
    state, vectors, mean, std = published_checkpoint(), normal(len(WORDS), 300), normal(263), normal(263).exp()
    for folder in ("t2m/text_mot_match/model", "t2m/Comp_v6_KLD01/meta", "glove"):
        Path(folder).mkdir(parents=True)
    torch.save(state, "t2m/text_mot_match/model/finest.tar")
    Path("glove/our_vab_idx.pkl").write_bytes(pickle.dumps({word: row for row, word in enumerate(WORDS)}))
    for name, array in {
        "glove/our_vab_data": vectors,
        "t2m/Comp_v6_KLD01/meta/mean": mean,
        "t2m/Comp_v6_KLD01/meta/std": std,
    }.items():
        np.save(name, array.double().numpy())
    with pytest.raises(ZooError, match="word/POS"):
        evaluator.check(split)
    monkeypatch.setattr(
        split, "tagged", {"s": ["person/NOUN", "walk/VERB", "up/ADP", "left/ADV"], "t": ["walk/X"] * 30}
    )
    evaluator.fetch(split)

    text = state["text_encoder"]
    tags = F.linear(
        F.one_hot(torch.tensor([14, 1, 12, 14, 9, 14]), 15).float(), text["pos_emb.weight"], text["pos_emb.bias"]
    )
    expected = embed_plainly(text, vectors[[0, 3, 4, 2, 5, 1]] + tags)
    torch.testing.assert_close(evaluator.texts(["s", "t"], split)[0], expected, atol=1e-3, rtol=1e-3)

    clip, movement = split.clip(0)[:24], state["movement_encoder"]
    h = F.pad((clip - mean) / std, (0, 0, 0, 196 - 24))[:, :-4].T
    for conv in ("main.0", "main.3"):
        h = F.leaky_relu(F.conv1d(h, movement[f"{conv}.weight"], movement[f"{conv}.bias"], 2, 1), 0.2)
    expected = embed_plainly(
        state["motion_encoder"], F.linear(h.T, movement["out_net.weight"], movement["out_net.bias"])[:6]
    )
    torch.testing.assert_close(evaluator.motions([clip[:8], clip])[1], expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_the_trained_evaluator_learns_to_match_and_is_cached(data, monkeypatch):
    split, evaluator = data.split("train"), TrainedEvaluator(width=16, steps=60)
    evaluator.fetch(split)
    texts = evaluator.texts([captions[0] for captions in split.captions], split)
    assert r_precision(texts, evaluator.motions([split.clip(i) for i in range(len(split))]))[2] > 2 * 3 / 32
    monkeypatch.setattr(TrainedEvaluator, "_fit", None)
    (again := TrainedEvaluator(width=16, steps=60)).fetch(split)
    assert again.protocol == evaluator.protocol


def test_scores_of_a_trained_evaluator_never_take_the_published_names(data):
    entry = {"type": "text_motion", "evaluator": {"width": 4, "steps": 1}, "split": "train"}
    metric = registry.create("metric", entry | {"samples": 32, "repeats": 2, "varied_texts": 1})
    scores = {score.name: score for score in metric(Subject(registry.build(TINY_M2DM), data))}
    assert all("[trained" in name for name in scores)
    assert {"frechet[trained]", "multimodality[trained]", "r_precision_3[trained, real]"} < scores.keys()
    assert scores["frechet[trained]"].error > 0
    assert scores["frechet[trained]"].caveats == ("only 32 clips",)


def test_r_precision_invariants():
    texts = normal(6410, 8)
    assert r_precision(texts, texts) == [1, 1, 1]
    assert r_precision(texts, normal(6410, 8, seed=1)) == pytest.approx([1 / 32, 2 / 32, 3 / 32], abs=0.01)
    assert r_precision(texts, torch.zeros(6410, 8)) == [0, 0, 0]  # a collapsed model ties everywhere


def test_pair_distance_and_crop_invariants():
    random = np.random.default_rng(0)
    assert pair_distance(normal(20_000, 1), 10_000, random) == pytest.approx(2 / np.pi**0.5, rel=0.03)
    lengths = [len(cropped(torch.zeros(43, 1), random)) for _ in range(900)]
    assert set(lengths) == {36, 40}
    assert lengths.count(36) == pytest.approx(300, abs=45)


def test_jitter_and_sliding_of_a_known_motion():
    features = torch.zeros(10, 263)
    features[:, 2] = 0.01 * torch.arange(10)  # the whole body glides, ever faster
    acceleration, frames, sliding, steps = roughness(features, HUMANML3D)
    assert float(acceleration / frames) == pytest.approx(0.01, rel=1e-4)
    assert float(sliding / steps) == pytest.approx(0.04, rel=1e-4)


def test_joint_error_is_the_distance_about_the_root(data, monkeypatch):
    tokenizer = registry.build(TINY_M2DM).tokenizer
    offset = F.pad(torch.tensor([0.03, 0, 0.04]).repeat(21), (4, 196))
    monkeypatch.setattr(tokenizer, "to_tokens", lambda features, frames: features)
    monkeypatch.setattr(tokenizer, "from_tokens", lambda features, frames: features + offset)
    scores = registry.create("metric", {"type": "joint_error", "split": "train"})(Subject(tokenizer, data))
    assert [score.value for score in scores] == pytest.approx([5, 5], rel=1e-4)


@pytest.mark.parametrize("conditioner", [{}, {"type": "none"}], ids=["text", "none"])
def test_any_generator_of_motions_is_scored_on_its_samples(data, conditioner):
    small = {"denoiser": {"width": 8, "layers": 1, "heads": 2}, "sampler": {"steps": 2}, "conditioner": conditioner}
    system = registry.build({"extends": "specs/quick/mdm.json", "system": small, "metrics": "$remove"})
    subject, entry = Subject(system, data), {"split": "train", "samples": 4}
    smoothness, obedience = (registry.create("metric", entry | {"type": t}) for t in ("smoothness", "gait_obedience"))
    split, rows = data.split("train"), smoothness.rows(subject)
    text = None if conditioner else [split.captions[row][0] for row in rows]
    motions = system.sample(text=text, frames=split.lengths[rows].tolist())
    jitter = 100 * torch.cat([each.diff(2, 0).norm(dim=-1) for each in motions]).mean()
    assert smoothness(subject)[0].value == pytest.approx(float(jitter), rel=1e-4)
    if text:
        assert obedience(subject)[0].name == "gait_obedience"
