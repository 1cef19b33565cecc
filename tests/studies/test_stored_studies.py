"""Studies that release 0.1 made. The archive is never made again."""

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


def test_an_edit_after_the_upgrade_shows(stored):
    registry.study("toy.json")
    edit(stored, "TARGET = 1.0", "TARGET = 2.0")
    assert all(row.stale for row in registry.study("toy.json").rows)
