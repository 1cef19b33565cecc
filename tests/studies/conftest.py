import shutil
import sys
from pathlib import Path

import pytest

import registry
from zoo.core import catalogue
from zoo.training import loop
from zoo.training.learner import Learner

LINE = {
    "system": {"type": "line", "losses": {"pull": {"type": "pull"}}, "optimizer": {"type": "adam", "lr": 0.1}},
    "train": {"steps": 6, "batch_size": 4, "log_every": 1, "checkpoint_every": 3, "precision": "fp32", "device": "cpu"},
    "metrics": {"bias": {"type": "bias"}},
}


def edit(plugin, old, new, file=None):
    """Changes the plugin, or another file, and loads the plugin as a new process would."""
    file = file or plugin
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new) + "\n")
    for table in catalogue._components.values():
        for name in [name for name, component in table.items() if component.plugin == plugin]:
            del table[name]
    registry.load_plugin(plugin)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    file = Path(shutil.copy(Path(__file__).with_name("plugin.py"), tmp_path / "toy_plugin.py"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    registry.load_plugin(file)
    yield file
    sys.modules.pop(file.stem, None)


@pytest.fixture
def study(plugin, write):
    """Writes a study of the toy system, with the given keys in place of the usual ones."""
    write("line.json", LINE)
    usual = {"base": "line.json", "variants": {"slow": {"system.optimizer.lr": 0.01}}, "seeds": [0, 1]}
    return lambda **keys: write("toy.json", usual | keys)


@pytest.fixture
def steps(monkeypatch):
    """The batch of every step that a run takes, in order. The preflight's timed steps are not among them."""
    taken = []

    class Watched(Learner):
        def take_step(self, parts):
            taken.append(parts[0])
            return super().take_step(parts)

    monkeypatch.setattr(loop, "Learner", Watched)
    return taken
