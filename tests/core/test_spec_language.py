import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import registry
from tests.support import TINY_DDPM
from zoo.core.specs.describing import bundled
from zoo.core.specs.layers import bundled_specs, locate
from zoo.core.specs.schema import spec_schema


def problems(spec, overrides=None):
    with pytest.raises(registry.SpecError) as refusal:
        registry.build(spec, overrides)
    return [str(problem) for problem in refusal.value.problems]


def test_a_shared_ancestor_applies_once():
    spec = registry.resolve({"extends": ["specs/quick/ddpm.json", "specs/ablations/ddpm_cosine.json"]})
    assert (spec.data.type, spec.system.schedule.type) == ("shapes", "cosine")
    assert spec.system.denoiser.width < 128


def test_references_copy_defaults_and_see_overrides():
    overrides = {"train.steps": "${data.seed}", "data.seed": 7, "seed": "${system.denoiser.frequency_shift}"}
    spec = registry.resolve(TINY_DDPM, overrides | {"system.denoiser.blocks": "${system.denoiser.multipliers.1}"})
    assert (spec.train.steps, spec.seed, spec.system.denoiser.blocks) == (7, 1, 2)


def test_arguments_alone_change_the_default_component():
    spec = TINY_DDPM | {"system": {key: value for key, value in TINY_DDPM["system"].items() if key != "optimizer"}}
    optimizer = registry.resolve(spec, {"system.optimizer.eps": 1e-4}).system.optimizer
    assert (optimizer.type, optimizer.lr, optimizer.eps) == ("adam", 2e-4, 1e-4)


def test_paths_start_from_the_file_that_wrote_them(write, tmp_path):
    write("lab/base.json", TINY_DDPM | {"data": {"type": "image_folder", "root": "../photos", "size": 8}})
    child = write("other/deep/child.json", {"extends": "../../lab/base.json", "train": {"init": "run"}})
    spec = registry.resolve(child)
    assert (spec.data.root, Path(spec.train.init)) == (tmp_path / "photos", tmp_path / "other/deep/run")
    assert registry.resolve(child, {"data.root": "mine"}).data.root == tmp_path / "mine"


def test_a_local_spec_wins_over_the_bundled_one(write):
    write("specs/ddpm.json", TINY_DDPM)
    assert registry.resolve("specs/ddpm.json").data.type == "shapes"


def test_data_swaps_the_set_and_keeps_what_both_take(tmp_path):
    data = registry.resolve(TINY_DDPM, data="mnist:digits").data
    assert (data.type, data.size, data.channels, data.root) == ("mnist", 8, 3, tmp_path / "digits")
    assert registry.resolve("specs/ddpm.json", data="here").data.root == tmp_path / "here"
    with pytest.raises(registry.ZooError, match="--data image_folder:photos"):
        registry.resolve(TINY_DDPM, data="photos")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_specs_as_editors_save_them(write, encoding):
    text = json.dumps(TINY_DDPM | {"description": "扩散"}, indent=2, ensure_ascii=False)
    saved = text.replace('"count": 40', '"count": 4e1').replace("\n", "\r\n\r\n").encode(encoding)
    assert registry.resolve(write("spec.json", saved)) == registry.resolve(json.loads(text))


def test_numpy_values_from_a_sweep():
    assert registry.resolve(TINY_DDPM, {"seed": np.int64(3)}).seed == 3


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"system.denoiser.widht": 8}, 'system.denoiser.widht = 8: unknown key. Did you mean "width"?'),
        ({"steps": 8}, 'Did you mean "train.steps"?'),
        ({"train.device": "gpu"}, '"cuda:N" or "mps"'),
        ({"trian.steps": 8}, 'trian: unknown key. Did you mean "train"?'),
        (
            {"system.schedule.type": "cosin"},
            'type = "cosin": no schedule has this name. Did you mean "cosine"?',
        ),
        (
            {"system.schedule.type": "noise_mse"},
            "this is a loss, but a schedule belongs here. Choose from: cos",
        ),
        ({"system.schedule": "cosine"}, 'Write {"type": "cosine"}'),
        ({"system.losses.denoise": None}, '"$remove" to drop it'),
        (
            {"train.steps": "100"},
            'train.steps = "100": it should be a valid integer. Write 100 without quotes.',
        ),
        ({"train.steps": True}, "train.steps = true: it should be a valid integer"),
        ({"train.steps": 1.5}, "train.steps = 1.5: it should be a valid integer"),
        ({"train.clip": float("nan")}, "train.clip = NaN"),
        ({"train.accumulate": 3}, "it must divide batch_size, which is 4"),
        ({"system.denoiser.multipliers": [1, 0]}, "multipliers.1 = 0: it should be greater than 0"),
        ({"system.denoiser": "$remove"}, "system.denoiser: this is required"),
        ({"train.emma": "$remove"}, 'nothing here to remove. Did you mean "ema"?'),
        ({"seed": "${data.sise}"}, 'there is no data.sise to copy. Did you mean "size"?'),
        ({"seed": "${train.steps}", "train.steps": "${seed}"}, "cycle: "),
        ({"data.size": 9}, "data.size = 9: the denoiser halves images until they are 1/2 of the size"),
        ({"system.size": 16}, "system: its size is 16, but the data has 8"),
        ({"system.sampler.steps": 51}, "the schedule has only 50"),
        ({"system.denoiser.width": 10}, "cannot be split into 4 groups"),
        ({"system.losses.a": {"type": "v_mse", "updates": ["denoser"]}}, 'Did you mean "denoiser"?'),
        ({"system.losses.denoise.weight": 0}, "nothing would be trained"),
        ({"stages.first": TINY_DDPM}, "stages.first: the system takes no such stage"),
    ],
)
def test_a_mistake_gets_its_place_and_its_fix(overrides, expected):
    (problem,) = problems(TINY_DDPM, overrides)
    assert expected in problem


def test_all_problems_come_at_once_each_with_its_file(write):
    write("base.json", TINY_DDPM | {"sed": 1})
    child = '{"extends": "base.json", "train": {"steps": 1, "steps": "${x}"}, "data": {"size": "big"}}'
    found = problems(write("child.json", child), {"system.sampler.type": "ddin"})
    assert {tuple(problem.replace(" =", ":").split(": ")[:2]) for problem in found} == {
        ("base.json", "sed"),
        ("child.json", "train.steps"),
        ("child.json", "data.size"),
        ("override", "system.sampler.type"),
    }
    assert sum("written 2 times" in problem or "there is no x" in problem for problem in found) == 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{\r\n  "seed": 1,\r\n}', "line 2, column 12: a trailing comma"),
        ('{"data": {"root": "C:\\Users"}}', "Write paths with /"),
        ('{"description": "\\ud800"}', "not text"),
        ('{"extends": "~no-such-user/a.json"}', "there is no spec file"),
        (f'{{"seed": {"1" * 5000}}}', "thousands of digits"),
        ({"a": "x" * 60_000, "b": ["${a}"] * 2}, "references copy over"),
        ({"0": 1} | {str(i): [f"${{{i - 1}}}"] for i in range(1, 40)}, "nest at most"),
        ('{\n  // note\n  "seed": 1}', "line 2, column 3"),
        ("[]", "should be a JSON object"),
        (b'{"description": "caf\xe9"}', "Save the file as UTF-8"),
        ('{"extends": "spec.json"}', "cycle: spec.json → spec.json"),
        ('{"extends": "spek.json"}', 'Did you mean "spec.json"?'),
        ('{"stages": {"a": {"extends": "spec.json"}}}', "stages contain themselves"),
        ("[" * 5000, "nest at most"),
        (" " * 1_000_001, "at most 1,000,000 bytes"),
        ({"0": [1, 1]} | {str(i): [f"${{{i - 1}}}"] * 2 for i in range(1, 31)}, "references copy over"),
    ],
    ids=range(16),
)
def test_a_broken_file_names_the_cause(write, content, expected):
    assert expected in problems(write("spec.json", content))[0]


def test_the_schema_file_is_fresh():
    assert json.loads((bundled_specs() / "schema.json").read_text()) == spec_schema(), "run `make schema`"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads((bundled_specs() / "schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("name", bundled())
def test_every_spec_fits_the_schema_as_written_and_as_resolved(validator, name):
    validator.validate(json.loads(locate(name).read_bytes()))
    validator.validate(registry.resolve(name).model_dump(mode="json"))


@pytest.mark.parametrize(
    "wrong",
    [
        {"sed": 1},
        {"train": {"steps": "many"}},
        {"system": {"type": "ddpm", "denoiser": {"type": "unet", "widht": 1}}},
        {"system": {"type": "ddpm", "schedule": {"type": "noise_mse"}}},
    ],
)
def test_the_schema_rejects_mistakes(validator, wrong):
    assert not validator.is_valid(wrong)
