"""Weights stay with the component that made them, when a plugin and a built-in have one name."""

import pytest
from torch.testing import assert_close

import registry
from tests.released.hosts import FOLDER
from tests.support import TINY_DDPM
from zoo.core import catalogue

CHANGES = {"system.schedule": {"type": "cosine", "steps": 50}, "train.steps": 1}
NAMES = {"schedule": "cosine", "optimizer": "adam"}


@pytest.fixture
def hide(own_modules, write):
    """Loads a plugin that takes a built-in's name, and returns what unloads it."""

    def hide(kind):
        source = (FOLDER / f"plugins/my_{kind}.py").read_text().replace(f'"my_{kind}"', f'"{NAMES[kind]}"')
        built_in = catalogue.components(kind)[NAMES[kind]]
        registry.load_plugin(write("mine.py", source))
        return lambda: catalogue._components[kind].update({NAMES[kind]: built_in})

    return hide


def assert_neither_resumed_nor_scored(advice):
    with pytest.raises(registry.ZooError, match=advice):
        registry.train("run", overrides={"train.steps": 2})
    with pytest.raises(registry.ZooError, match=advice):
        registry.evaluate("run", ["bits_per_dim"])


def test_weights_of_a_plugin_ask_for_it(hide):
    unload = hide("schedule")
    expected = registry.load(registry.train(TINY_DDPM, "run", CHANGES)).sample(1)
    unload()
    advice = '"cosine": it is not the built-in one, so add --plugin mine.py'
    with pytest.raises(registry.ZooError, match=advice):
        registry.load("run")
    assert_neither_resumed_nor_scored(advice)
    hide("schedule")
    assert_close(registry.load("run").sample(1), expected)


def test_weights_of_a_built_in_refuse_a_plugin(hide):
    registry.train(TINY_DDPM, "run", CHANGES)
    hide("schedule")
    with pytest.raises(registry.ZooError, match="which yours hides"):
        registry.load("run")
    assert_neither_resumed_nor_scored("which yours hides")


@pytest.mark.parametrize("is_plugins", [True, False])
def test_a_namesake_of_what_only_trained_them_stops_no_sample(is_plugins, hide):
    swap = hide("optimizer") if is_plugins else lambda: hide("optimizer")
    expected = registry.load(registry.train(TINY_DDPM, "run", CHANGES)).sample(1)
    swap()
    assert_close(registry.load("run").sample(1), expected)
    assert_neither_resumed_nor_scored('optimizer "adam"')


def test_damaged_weights_do_not_stop_a_run_from_resuming():
    registry.train(TINY_DDPM, "run", CHANGES).weights.write_bytes(b"cut")
    assert registry.train("run", overrides={"train.steps": 2}).last_step == 2


def test_a_namesake_that_does_not_fit_leaves_the_built_ins_runs_alone():
    registry.train(TINY_DDPM, "run", CHANGES)
    registry.register("sampler", "ddim")(lambda x: x)
    assert registry.train("run", overrides={"train.steps": 2}).last_step == 2
    assert len(registry.load("run").sample(1)) == 1
