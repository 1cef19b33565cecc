import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import registry
from tests.support import TINY_DDPM, same_weights
from zoo.core.specs.describing import bundled
from zoo.datasets.images import to_bytes


@pytest.fixture
def run(write, zoo):
    zoo("train", write("tiny.json", TINY_DDPM), "--set", "system.denoiser.classes=4")
    return "runs/tiny"


def test_help_does_not_import_torch():
    program = "import sys, zoo.cli; assert 'torch' not in sys.modules; zoo.cli.main(['--help'])"
    assert "interpolate" in subprocess.check_output([sys.executable, "-c", program], text=True)


def test_list(zoo):
    assert list(json.loads(zoo("list", "schedules", "--json"))["schedule"]) == registry.names("schedule")
    assert "specs/quick/ddpm.json" in zoo("list")
    assert 'Did you mean "loss"' in zoo("list", "los", status=2)


def test_show_a_component(zoo):
    assert json.loads(zoo("show", "ddim", "--json"))["parameters"]["steps"]["default"] == 50
    assert "predicted_noise" in zoo("show", "ddpm")
    assert 'Did you mean "unet"' in zoo("show", "unte", status=2)


def test_show_says_who_set_each_value_and_keeps_text_as_text(zoo):
    origins = json.loads(zoo("show", "specs/quick/ddpm.json", "--set", "seed=1", "--json"))["origins"]
    assert [origins[path] for path in ("seed", "train.clip", "data.size", "train.accumulate")] == [
        *("override", "specs/ddpm.json", "specs/quick/ddpm.json", "default")
    ]
    assert "[red]x[/] :cat:" in zoo("show", "specs/ddpm.json", "--set", 'description="[red]x[/] :cat:"')


@pytest.mark.parametrize("spec", bundled())
def test_every_bundled_spec_passes_a_dry_run(zoo, spec):
    assert json.loads(zoo("check", spec, "--json"))[spec]["flops"] > 0


@pytest.mark.parametrize(("typed", "value"), [(".5", 0.5), ("5e-1", 0.5), ("None", None), ("null", None)])
def test_set_takes_values_as_people_type_them(zoo, typed, value):
    shown = json.loads(zoo("show", "specs/ddpm.json", "--set", f"train.ema={typed}", "--json"))
    assert shown["spec"]["train"]["ema"] == value


def test_diff_shows_the_change_and_its_cost(zoo, write):
    write("a.json", TINY_DDPM)
    write("b.json", {"extends": "a.json", "train": {"batch_size": 8}, "system": {"denoiser": {"classes": 2}}})
    found = json.loads(zoo("diff", "a.json", "b.json", "--json"))
    assert found["changes"] == {
        "system.denoiser.classes": {"a": 0, "b": 2},
        "train.batch_size": {"a": 4, "b": 8},
    }
    assert found["parameters"]["b"] - found["parameters"]["a"] == 3 * 32
    assert found["flops"]["b"] == pytest.approx(2 * found["flops"]["a"], rel=0.01)  # folding weights is done once
    assert "(+96)" in zoo("diff", "a.json", "b.json")


def test_sample_writes_what_python_gives(zoo, run):
    zoo(
        "sample",
        run,
        "-n",
        3,
        "--seed",
        2,
        "--label",
        "square",
        "--guidance",
        3,
        "--steps",
        2,
        "--trajectory",
    )
    options = {"seed": 2, "label": "square", "guidance": 3, "sampler": {"type": "ddim", "steps": 2}}
    expected = to_bytes(registry.load(run).sample(3, **options))[2].permute(1, 2, 0).cpu()
    np.testing.assert_array_equal(Image.open("samples/tiny/00002.png"), expected)
    assert {"grid.png", "trajectory.png"} < {path.name for path in Path("samples/tiny").iterdir()}
    assert json.loads(zoo("sample", run, "-n", 1, "--json"))["path"] == str(Path("samples/tiny-2"))
    assert "already holds pictures" in zoo("sample", run, "--out", "samples/tiny", status=2)


def test_interpolate_files_or_samples(zoo, run):
    for name in ("red", "blue"):
        Image.new("RGB", (30, 20), name).save(f"{name}.png")
    zoo("interpolate", run, "red.png", "blue.png", "-n", 3, "--start", 1, "--out", "blend")
    red, _, blue = np.asarray(Image.open("blend/frame-000.png")).mean((0, 1))
    assert red > 200 > 50 > blue
    assert json.loads(zoo("interpolate", run, "--json"))["images"] == 8


def test_export_never_overwrites(zoo, run):
    zoo("export", run)
    assert same_weights(registry.load("tiny.safetensors"), registry.load(run))
    assert "already exists" in zoo("export", run, status=2)


def test_fetch_opens_the_data_and_makes_no_run(zoo, write):
    assert json.loads(zoo("fetch", write("tiny.json", TINY_DDPM), "--json"))["examples"] == 40
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--set", "train.stpes=1"], ["train.stpes", 'Did you mean "steps"']),
        (["--set", "system.sampler.type=dim"], ["system.sampler.type", 'Did you mean "ddim"']),
        (["--set", "train.steps=many"], ["train.steps", "valid integer"]),
        (["--set", "system.schedule.type=noise_mse"], ["system.schedule.type", "a schedule belongs here"]),
        (["--set", "seed=${seed}"], ["seed → seed", "Give one a value"]),
        (["--set", "data.size=30"], ["data.size = 30", "Use "]),
        (["--data", "image_folder:emty"], ["data.root", 'does not exist. Did you mean "empty"']),
        (["--data", "image_folder:empty"], ["data.root", "has no images", "Give a folder"]),
        (["--data", "cifar10:empty"], ["data.root", "has no data_batch_1"]),
        (["--set", "system.denoiser.classes=2"], ["system.denoiser.classes", "Set this to 4"]),
        (["--init", "nowhere"], ["train.init", "does not exist"]),
        (["--device", "cuda:99"], ["train.device", "Choose from: auto, cpu"]),
        (["--set", "train.steps"], ["write PATH=VALUE"]),
    ],
)
def test_a_mistake_stops_before_training_and_leaves_no_folder(zoo, arguments, expected):
    Path("empty").mkdir()
    message = zoo("train", "specs/quick/ddpm.json", *arguments, status=2)
    assert all(part in message for part in expected), message
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["runs/tiny", "--label", "sqare"], 'Did you mean "square"'),
        (["runs/tiny", "--label", "square", "--guidance", "nan"], "finite"),
        (["runs/tiny", "--label", "square", "--label", "cross", "-n", 1], "undrawn"),
        (["runs/tiny", "--precision", "fp16"], 'no precision "fp16"'),
        (["tiny.json"], "A spec has no weights"),
        (["runs/tin"], "does not exist"),
        (["hf:not a name"], "could not be downloaded"),
    ],
)
def test_a_mistake_in_sampling_writes_nothing(zoo, run, arguments, expected):
    assert expected in zoo("sample", *arguments, status=2)
    assert not Path("samples").exists()


def test_inpaint_draws_only_where_the_mask_is_white(zoo, run):
    size = registry.load("runs/tiny").size
    Image.new("RGB", (size, size), (10, 200, 30)).save("a.png")
    Image.linear_gradient("L").save("mask.png")  # white below
    zoo("inpaint", "runs/tiny", "a.png", "--mask", "mask.png", "-n", 2, "--out", "filled")
    is_kept = (np.asarray(Image.open("filled/00001.png")) == (10, 200, 30)).all((1, 2))
    assert is_kept.tolist() == [True] * (size // 2) + [False] * (size // 2)
    assert "must be white where" in zoo("inpaint", "runs/tiny", "a.png", "--mask", "a.png", status=2)


def test_a_command_names_the_ability_that_a_model_lacks(zoo, run):
    assert "needs a system that can encode images" in zoo("encode", "runs/tiny", "a.png", status=2)
