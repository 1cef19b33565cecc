"""Version 0.1 wrote the archive, with a holdout by position or by name. Never make it again."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import registry
from tests.datasets.photos import save_photos
from zoo.datasets.seen import UNSURE


@pytest.fixture(autouse=True)
def fingerprints():
    with tarfile.open(Path(__file__).with_name("former-splits.tar.xz")) as tar:
        tar.extractall(filter="data")
    return json.loads(Path("fingerprints.json").read_text())


def scored(source, data=None):
    score, *_ = registry.evaluate(source, ["reconstruction"], data=data)
    return score


@pytest.mark.parametrize("name", ["flat", "named", "takes"])
def test_a_run_stays_finished_and_resumes_on_the_split_that_it_began_with(name, fingerprints, capsys):
    registry.train(f"runs/{name}")
    assert "already finished" in capsys.readouterr().err
    run = registry.train(f"runs/{name}", overrides={"train.steps": 3})
    assert (run.last_step, run.record["fingerprints"]["data"]) == (3, fingerprints[name]["train"])


@pytest.mark.parametrize("name", ["flat", "named"])
def test_a_run_and_its_weights_alone_are_scored_on_that_split(name, fingerprints):
    shutil.copy(f"runs/{name}/model.safetensors", ".")
    for score in (scored(f"runs/{name}"), scored("model.safetensors", f"data/{name}")):
        assert score.protocol["data"] == fingerprints[name]["test"][:16]
        assert UNSURE not in score.caveats


def test_its_training_images_are_known_for_as_long_as_its_folder_is_unchanged():
    save_photos("more", range(35))
    assert scored("runs/flat", "more").protocol["samples"] == 3 + 5
    save_photos("data/flat", [40])
    assert UNSURE in scored("runs/flat", "more").caveats
    with pytest.raises(registry.ZooError, match="changed since training"):
        scored("runs/flat")


def test_a_study_keeps_its_runs_and_gives_new_seeds_their_split(fingerprints):
    (stored,) = Path("study/runs").iterdir()
    weights = (stored / "model.safetensors").stat().st_mtime_ns
    registry.study(json.loads(Path("study.json").read_text()) | {"seeds": [0, 1]}, "study")
    records = [json.loads(path.read_text()) for path in Path("study/runs").glob("*/run.json")]
    assert [record["fingerprints"]["data"] for record in records] == [fingerprints["flat"]["train"]] * 2
    assert (stored / "model.safetensors").stat().st_mtime_ns == weights
