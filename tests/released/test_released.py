"""What users wrote from the first release's templates and manual keeps working.

`plugins/` holds what its `zoo new` wrote and its example, and `programs/` the Python blocks of its pages. They stand
for users' files, so never edit them, nor `outcomes.json`.
"""

import json
import runpy
import shutil
from pathlib import Path

import pytest
import torch

import registry
from tests.contributing.files import write_photos
from tests.released.hosts import FOLDER, HOSTS, M2DM, load_plugins, outcome
from tests.training import stored
from zoo.contracts import cases


@pytest.fixture
def plugins(own_modules, tmp_path, capsys):
    shutil.copytree(FOLDER / "plugins", tmp_path, dirs_exist_ok=True)
    load_plugins()
    assert "left out" not in capsys.readouterr().err


def run_program(name, **given):
    return runpy.run_path(str(FOLDER / "programs" / f"{name}.py"), given)


def system_in(archive):
    stored.unpack(stored.FOLDER / f"{archive}-format1.tar.xz")
    return registry.load("run", device="cpu")


def test_what_zoo_new_wrote_passes_its_own_tests(plugins):
    assert pytest.main([*map(str, Path().glob("test_*.py")), "-q", "-p", "no:cacheprovider"]) == 0


@pytest.mark.parametrize("module", ["flow_matching", "log_cosh"])
def test_a_plugin_keeps_the_contracts(module, plugins):
    for case in cases(module):
        case()


@pytest.mark.parametrize("host", HOSTS)
def test_plugins_train_and_draw_as_they_did(host, plugins):
    expected, found = json.loads((FOLDER / "outcomes.json").read_text())[host], outcome(host)
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, rel=2e-3, abs=2e-3)


def test_the_example_takes_other_steps_on_the_command_line(plugins, zoo):
    system_in("flow_matching")
    zoo("sample", "run", "--plugin", "flow_matching.py", "--steps", 2, "-n", 2, "--out", "drawn")
    assert list(Path("drawn").glob("*.png"))


def test_the_programs_on_components(plugins):
    assert run_program("huber")["system"].terms["denoise"].needs
    loss = runpy.run_module("log_cosh", run_name="log_cosh")["LogCosh"]
    run_program("log_cosh", LogCosh=loss)["test_it_matches_the_definition_and_does_not_overflow"]()
    assert run_program("parts_alone")["network"].weight.grad.any()

    Path("robust.py").write_text(Path("my_loss.py").read_text().replace("my_loss", "robust"))
    registry.load_plugin("robust.py")
    write_photos()
    run_program("contracts")


def test_the_programs_on_images():
    assert run_program("ddpm", system=system_in("ddpm_labels"))["images"].shape == (16, 3, 8, 8)
    assert run_program("latent_directions", system=system_in("latent_directions"))["z"].shape == (4, 4)
    run_program("mi_stackgan", system=system_in("mi_stackgan"))


def test_the_programs_on_motion():
    made = run_program("m2dm", system=registry.load(registry.train(M2DM, "run"), device="cpu"))
    assert made["walk"].shape == made["again"].shape == made["filled"].shape == (60, 22, 3)
    joints = run_program("gaits")["joints"]
    again = run_program("bvh", joints=joints)["again"]
    torch.testing.assert_close(again[0], joints[0], atol=0.05, rtol=0)
