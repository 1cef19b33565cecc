import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ImageOps

import registry
from tests.datasets.photos import numbers_in, save_photos
from tests.training.systems import spec_of
from zoo.datasets import ImageDataset, ImageFolder, Images
from zoo.datasets.seen import UNSURE, Seen
from zoo.metrics.base import Subject
from zoo.training.lineage import seen_by_run


def train(out="run", data="photos", overrides=None, **options):
    return registry.train(spec_of("ogan", steps=1), out, overrides, data=f"image_folder:{data}", **options)


def scored(source="run", data=None):
    """How many test examples are scored, and whether they are sure to be new."""
    score, *_ = registry.evaluate(source, ["reconstruction"], data=data)
    return score.protocol["samples"], UNSURE not in score.caveats


def test_no_change_to_the_folder_makes_a_training_image_a_test_image(zoo):
    save_photos("photos", range(40))
    run = train()
    zoo("export", "run", "--out", "model.safetensors")
    assert scored() == scored(run.weights, "photos") == scored("model.safetensors", "photos") == (4, True)

    save_photos("superset", range(50), "{}.bmp", ImageOps.mirror)
    assert scored(data="superset") == (4 + 10, True)
    assert scored("model.safetensors", "superset") == (50, False)

    trained = numbers_in(ImageFolder(root=Path("photos"), size=8).split("train"))
    shutil.rmtree("photos")
    save_photos("photos/train", [100])
    save_photos("photos/test", trained)
    with pytest.raises(registry.ZooError, match="trained on every test example"):
        scored()
    save_photos("photos/test", [101, 102])
    assert scored() == (2, True)


def test_what_a_parent_was_trained_on_is_not_scored_during_or_after_fine_tuning():
    save_photos("photos", range(5))
    train("parent")
    save_photos("new/train", range(10, 15))
    save_photos("new/test", [0, 1, 10, 20, 21, 22])
    metrics = {"metrics": {"error": {"type": "reconstruction"}}}
    train(data="new", overrides=metrics, init="parent")
    shutil.rmtree("parent")
    run = registry.train("run", overrides={"train.steps": 2})
    assert {row["protocol"]["samples"] for row in run.metrics if row.get("metric") == "error"} == {3}
    assert scored() == (3, True)


@pytest.mark.parametrize("is_ready", [False, True])
def test_a_run_knows_what_its_stage_was_trained_on(is_ready):
    save_photos("photos", range(5))
    spec = spec_of("latent_directions", steps=1)
    stage = spec["stages"]["generator"]
    stage["data"] = {"type": "image_folder", "root": "photos", "size": stage["data"]["size"]}
    if is_ready:
        spec["stages"]["generator"] = str(registry.train(stage, "generator").path)
    (keys,) = seen_by_run(registry.train(spec, "run")).known.values()
    assert np.array_equal(keys, ImageFolder(root=Path("photos")).split("train").keys)


def test_a_benchmark_s_test_split_stays_whole_and_says_what_it_repeats():
    class Benchmark(ImageDataset):
        def read(self, split):
            return Images.in_memory(np.uint8([1, 2] if split == "train" else [2, 3, 4]).reshape(-1, 1, 1, 1), None, ())

    data = Benchmark(size=4, channels=3)
    test, caveats = Seen.of(data.split("train")).sift(data.split("test"), is_own=True, is_fixed=data.test_is_fixed)
    assert (len(test), caveats) == (3, ["1 of the 3 test examples were trained on"])
    system = SimpleNamespace(trained_on=None)
    assert len(Subject(system, data, replaced=True, seen=Seen.of(data.split("train"))).split("test")) == 2


def test_an_export_of_a_fine_tuned_model_says_that_its_parent_may_have_seen_the_test_images(zoo):
    save_photos("photos", range(5))
    train("parent")
    save_photos("new/train", range(10, 15))
    save_photos("new/test", [0, 1, 20, 21])
    train(data="new", init="parent")
    zoo("export", "run", "--out", "model.safetensors")
    assert scored("model.safetensors", "new") == (4, False)
