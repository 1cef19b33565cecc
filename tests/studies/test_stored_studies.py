"""Studies that release 0.1 made. The archive is never made again."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import registry
from tests.studies.conftest import edit

ARCHIVE = Path(__file__).parent / "stored" / "studies-format1.tar.xz"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Unpacks them, and loads their plugin."""
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    registry.load_plugin(plugin := tmp_path / "toy_plugin.py")
    yield plugin
    sys.modules.pop(plugin.stem, None)


@pytest.mark.parametrize("name", ["toy", "photos"])
def test_a_stored_study_gives_its_table_without_training(stored, steps, name):
    table = Path(f"runs/study-{name}/results.csv")
    before = table.read_text(encoding="utf-8")
    registry.report(table.parent)
    assert table.read_text(encoding="utf-8") == before
    assert registry.study(f"{name}.json", refresh=True).table("csv") == before
    assert not steps


def test_a_new_variant_of_a_stored_study_divides_the_data_as_the_others_did(stored, write, steps):
    content = json.loads(Path("photos.json").read_text()) | {"variants": {"clipped": {"train.clip": 0.1}}}
    results = registry.study(write("photos.json", content))
    assert ([row.verdict for row in results.rows[:2]], len(steps)) == (["baseline", "one seed"], 2)


def test_a_stored_study_is_extended(stored, steps):
    registry.study("toy.json", overrides={"train.steps": 7})
    assert len(steps) == 4


def test_an_edit_after_the_upgrade_shows(stored):
    registry.study("toy.json")
    edit(stored, "TARGET = 1.0", "TARGET = 2.0")
    assert all(row.stale for row in registry.study("toy.json").rows)
