import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import registry
from tests.training.stored import FLOW_MATCHING, FOLDER, RECIPES, drawn, name_of, resumed, sequel_of, unpack
from zoo.core.specs.stored import FORMAT

ARCHIVES = sorted(FOLDER.glob("*.tar.xz"))


def test_every_recipe_has_a_stored_run_of_this_format():
    assert {FOLDER / f"{name}-format{FORMAT}.tar.xz" for name in RECIPES} <= set(ARCHIVES)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def test_a_stored_run_draws_what_it_drew_stays_finished_and_goes_on_as_it_would_have(archive, capsys, own_modules):
    name = name_of(archive)
    if name == "flow_matching":
        registry.load_plugin(FLOW_MATCHING)
    unpack(archive)
    np.testing.assert_allclose(drawn("run", name), np.load("sample.npy"), atol=1e-3)
    if name != "ogan_unfinished":
        registry.train("run")
        assert "already finished" in capsys.readouterr().err

    found, expected = resumed(name), json.loads(sequel_of(archive).read_text())
    for row, then in zip(found["log"], expected["log"], strict=True):
        assert {key: row.get(key) for key in then} == pytest.approx(then, rel=2e-3, abs=1e-5)
    np.testing.assert_allclose(found["sample"], expected["sample"], atol=5e-3)


def test_a_stored_export_draws_what_it_drew_without_its_text_model():
    unpack(FOLDER / "mi_stackgan_bert-format1.tar.xz")
    shutil.rmtree("bert")
    np.testing.assert_allclose(drawn("export.safetensors", "mi_stackgan_bert"), np.load("sample.npy"), atol=1e-3)


def test_stored_stages_serve_a_new_run(capsys):
    unpack(FOLDER / "m2dm_stages-format1.tar.xz")
    stages = sorted(Path("stages").iterdir())
    again = registry.train("run/spec.json", "again")
    assert sorted(Path("stages").iterdir()) == stages
    assert capsys.readouterr().err.count("Reusing") >= len(stages) == 2
    np.testing.assert_allclose(drawn(again, "m2dm_stages"), np.load("sample.npy"), atol=5e-3)
