"""What a run keeps through stops, tidied folders and edited code."""

import shutil
import signal
import sys
from pathlib import Path

import pytest

import registry
from tests.training import toys
from tests.training.systems import at_step, untimed
from zoo.core import catalogue

PLUGIN = """
import registry
from zoo.metrics import Metric, Score

@registry.register("loss", "scaled")
def scaled(product):
    return 2.0 * product

@registry.register("metric", "bias")
class Bias(Metric):
    def __call__(self, subject):
        return [Score("bias", subject.system.line.bias.item(), {})]
"""
METRIC = """
import registry
from zoo.metrics import Metric, Score

@registry.register("metric", "number")
class Number(Metric):
    def __call__(self, subject):
        return [Score("number", 1.0, {})]
"""
SPARSE = {"train.steps": 7, "train.log_every": 5, "train.checkpoint_every": 100}
SCALED = {"system.losses.error.type": "scaled"}


@pytest.fixture(autouse=True)
def _toys():
    toys.register()


@pytest.fixture
def plugin(write, monkeypatch):
    """Loads a text as a new process would load an edited file."""
    known, modules = {kind: dict(table) for kind, table in catalogue._components.items()}, set(sys.modules)

    def load(text):
        monkeypatch.setattr(catalogue, "_components", {kind: dict(table) for kind, table in known.items()})
        folder = f"plugin{len(list(Path().glob('plugin*')))}"
        registry.load_plugin(write(f"{folder}/edited.py", text))

    yield load
    for name in [name for name in sys.modules.keys() - modules if "edited" in name]:
        del sys.modules[name]


def train(overrides=None, out="run"):
    return registry.train(toys.LINE, out, overrides)


def stop_at(monkeypatch, step):
    at_step(monkeypatch, step, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        train(SPARSE)


def test_rows_are_the_means_of_the_same_steps_after_stops(monkeypatch):
    for step in (2, 3, 6):
        stop_at(monkeypatch, step)
    assert untimed(train(SPARSE)) == untimed(train(SPARSE, "straight"))
    errors = [row["error"] for row in train({"train.steps": 7}, "dense").metrics]
    means = [sum(errors[:5]) / 5, sum(errors[5:]) / 2]
    assert [row["error"] for row in train(SPARSE).metrics] == pytest.approx(means)


def test_a_run_that_ends_where_it_was_stopped_or_is_extended_has_the_last_row_of_an_unbroken_one(monkeypatch):
    stop_at(monkeypatch, 2)
    for steps in (2, 4):
        changes = SPARSE | {"train.steps": steps}
        assert untimed(train(changes))[-1] == untimed(train(changes, f"straight{steps}"))[-1]


@pytest.mark.parametrize(("changes", "refusal"), [({"seed": 1}, "different run"), ({}, "Put model.safetensors back")])
def test_a_run_whose_weights_were_moved_is_not_replaced(changes, refusal):
    run = train()
    log = run.metrics
    shutil.rmtree("run/checkpoints")
    run.weights.rename("moved")
    with pytest.raises(registry.ZooError, match=refusal):
        train(changes)
    assert (run.status, run.metrics) == ("finished", log)


def test_weights_alone_are_enough_for_new_metrics(plugin):
    plugin(PLUGIN)
    run, averaged = train({"train.ema": 0.9}), {"train.ema": 0.9, "metrics": {"bias": {"type": "bias"}}}
    shutil.rmtree("run/checkpoints")
    assert untimed(train(averaged)) == untimed(train(averaged, "straight"))
    assert (run.status, run.weights.read_bytes()) == ("finished", Path("straight/model.safetensors").read_bytes())


def test_an_edited_plugin_is_refused_until_it_is_accepted(plugin, zoo):
    plugin(PLUGIN)
    weights = train(SCALED).weights.read_bytes()
    plugin(PLUGIN + "# A comment.\n")
    train(SCALED)
    plugin(PLUGIN.replace("2.0", "2"))
    for steps in (4, 6):
        with pytest.raises(registry.ZooError, match='(?s)the loss "scaled" has changed.*zoo accept run'):
            train(SCALED | {"train.steps": steps})
    assert Path("run/model.safetensors").read_bytes() == weights
    assert "loss/scaled" in zoo("accept", "run")
    assert train(SCALED | {"train.steps": 6}).record["step"] == 6
    assert "not the folder of a run" in zoo("accept", "nowhere", status=2)


def test_a_stage_that_older_code_trained_is_not_reused(plugin):
    staged = {"stages": {"before": toys.LINE}, "stages.before.system.losses.error.type": "scaled"}
    plugin(PLUGIN)
    train(staged)
    plugin(PLUGIN.replace("2.0", "3.0"))
    with pytest.raises(registry.ZooError, match="has changed since it trained stages.before-"):
        train(staged, "other")


def test_an_edited_metric_scores_again(plugin):
    for number in ("1.0", "2.0"):
        plugin(METRIC.replace("1.0", number))
        assert [score.value for _, score in train({"metrics": {"n": {"type": "number"}}}).scores] == [float(number)]


def test_a_change_to_built_in_code_strands_no_run(capsys):
    run = train()
    recorded = run.record["sources"]
    recorded["trained"]["optimizer/sgd"] = [recorded["trained"]["optimizer/sgd"][0] + "0"]
    run.update(sources=recorded)
    train()
    assert "already finished" in capsys.readouterr().err
    assert train({"train.steps": 5}).record["step"] == 5
