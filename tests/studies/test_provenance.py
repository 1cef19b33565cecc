import sys

import pytest

import registry
from tests.studies.conftest import LINE, edit
from zoo.core.catalogue import components
from zoo.core.specs.code import code_of
from zoo.core.specs.provenance import changed_sources, sources
from zoo.core.specs.resolving import resolve

LOSS = '''
import importlib
import registry
from torch import Tensor
{top}

@registry.register("loss", "scaled")
def scaled(output: Tensor) -> Tensor:
    """A power of the output."""
    {inner}
    return output.abs().pow({power}).mean()

@registry.register("loss", "other")
def other(output: Tensor) -> Tensor:
    return output.sum() * 7
'''
USES = {
    "an entry of a dict": ("mine.py", "OPTIONS = {}\nOPTIONS['power'] = 2.0", "", "OPTIONS['power']"),
    "a call that sets it": ("mine.py", "OPTIONS = {}\nOPTIONS.update(power=2.0)", "", "OPTIONS['power']"),
    "an import in a function": ("powers.py", "", "from powers import POWER", "POWER"),
    "a helper's helper": ("powers.py", "", "import os, relay as r", "r.POWER"),
    "a relative import": ("kit/deep/values.py", "", "from kit import front", "front.POWER"),
    "a folder with no __init__": ("kit/deep/values.py", "", "import kit.deep.values", "kit.deep.values.POWER"),
    "a computed name": ("powers.py", "", "found = importlib.import_module('pow' + 'ers')", "found.POWER"),
}


@pytest.fixture
def recorded(plugin, write):
    """Loads a loss that is filled in so, and gives its file and the record of a run that uses it."""
    write("powers.py", "POWER = 2.0\n")
    write("relay.py", "from powers import *\n")
    write("kit/front.py", "from .deep.values import POWER\n")
    write("kit/deep/values.py", "POWER = 2.0\n")

    def load(top="", inner="", power="2.0"):
        registry.load_plugin(file := write("mine.py", LOSS.format(top=top, inner=inner, power=power)))
        return file, {"sources": sources(resolve(LINE, {"system.losses.pull.type": "scaled"}).spec)}

    yield load
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("use", USES)
def test_an_edit_to_what_a_plugin_uses_shows(recorded, tmp_path, use):
    name, *parts = USES[use]
    file, record = recorded(*parts)
    edit(file, "2.0", "(  # the same\n2.00)", tmp_path / name)
    assert changed_sources(record) == []
    edit(file, "2.0", "1.25", tmp_path / name)
    assert changed_sources(record) == ["loss/scaled"]


def test_words_other_components_and_unused_files_do_not_count(recorded, tmp_path):
    file, record = recorded()
    edit(file, "A power of the output.", "Other words.")
    edit(file, "* 7", "* 8")
    edit(file, "2.0", "3.0", tmp_path / "powers.py")
    assert changed_sources(record) == []


def test_a_component_that_another_calls_counts(recorded):
    file, record = recorded(power="other(output)")
    edit(file, "* 7", "* 8")
    assert changed_sources(record) == ["loss/scaled"]


def test_a_built_in_component_has_its_layers_and_not_the_whole_zoo():
    code = "\n".join(code_of(components("architecture")["unet"]))
    assert "class GroupNorm" in code
    assert "class StudyFolder" not in code


@pytest.mark.parametrize("earlier", ["0123456789ab", "speczoo 0.0.1:0123456789ab"])
def test_an_upgrade_is_no_edit_and_mends_none(earlier):
    spec = resolve("specs/quick/ddpm.json").spec
    record = {"sources": {"trained": {"system/ddpm": [earlier], "loss/renamed": [earlier]}}}
    assert changed_sources(record) == []
    assert sources(spec, [record]) == sources(spec)
    record["sources"]["trained"]["system/ddpm"].append(earlier + "c")
    assert changed_sources({"sources": sources(spec, [record])}) == ["system/ddpm"]
