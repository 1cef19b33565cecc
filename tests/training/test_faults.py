"""Faults in each system and each of its stages. benchmarks/kills.py kills them many more times."""

import random
import shutil
import signal
from functools import cache
from pathlib import Path

import pytest
import torch

import registry
from tests.training import forking
from tests.training.killing import die_in_checkpoint, kill_after
from tests.training.systems import SYSTEMS, at_step, full_disk, outcome, runs_in, spec_of, types_in
from zoo.training import batches

SETTINGS = {"steps": 4, "log_every": 1, "checkpoint_every": 2}


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    """The folder of a system's uninterrupted run."""

    @cache
    def folder(name):
        return registry.train(spec_of(name, **SETTINGS), tmp_path_factory.mktemp(name) / "run").path.parent

    return folder


@pytest.fixture(autouse=True)
def _one_thread():
    """As in the killed processes, since bits depend on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def train(name, overrides=None):
    return registry.train(spec_of(name, **SETTINGS), "runs/run", overrides)


def run_of(stage):
    return next(run for run in runs_in("runs").values() if run.record["spec"]["system"]["type"] == stage)


@pytest.mark.parametrize("name", SYSTEMS)
def test_killed_runs_end_as_if_they_had_not_been(straight, name):
    spec = spec_of(name, **SETTINGS)
    (process := forking.start(die_in_checkpoint, spec, "runs", 4)).join()
    assert process.exitcode == -signal.SIGKILL
    assert list(Path("runs").rglob("checkpoints/.partial*"))
    kill_after(random.Random(name).uniform(0.05, 0.3), spec, "runs", in_checkpoint=False)
    train(name)
    assert outcome("runs") == outcome(straight(name))


@pytest.mark.parametrize("name", SYSTEMS)
def test_signals_save_and_divergence_and_a_full_disk_keep_the_checkpoint(straight, name, monkeypatch):
    def poison(learner):
        next(iter(learner.objectives[0].networks.values()))[-1].data.fill_(torch.nan)

    def stopped(stage, step, action, error, match=None):
        at_step(monkeypatch, step, action, stage)
        with pytest.raises(error, match=match):
            train(name)
        return run_of(stage).status, run_of(stage).last_step

    for stage in types_in(spec_of(name)):
        assert stopped(stage, 1, lambda _: signal.raise_signal(signal.SIGTERM), SystemExit) == ("interrupted", 1)
        assert stopped(stage, 2, lambda _: signal.raise_signal(signal.SIGINT), KeyboardInterrupt) == ("interrupted", 2)
        terms = "|".join(run_of(stage).record["spec"]["system"]["losses"])
        named = f"diverged: .*({terms}).* at step 3.*The checkpoint of step 2 is kept"
        assert stopped(stage, 3, poison, registry.ZooError, named) == ("diverged", 2)
        with full_disk() as fill:
            unwritten = "4.pt could not be written. Is the disk full.*intact"
            assert stopped(stage, 3, lambda _: fill(), registry.ZooError, unwritten)[1] == 2
    train(name)
    assert outcome("runs") == outcome(straight(name))


@pytest.mark.parametrize("name", SYSTEMS)
def test_damaged_checkpoints_and_weights_are_made_again(straight, name, capsys):
    shutil.copytree(straight(name), "runs")
    runs = runs_in("runs")
    for run in runs.values():
        newest = run.path / "checkpoints/000000004.pt"
        newest.write_bytes(newest.read_bytes()[:-100])
        run.weights.write_bytes(run.weights.read_bytes()[:-100])
    train(name)
    assert outcome("runs")["run"] == outcome(straight(name))["run"]
    shutil.rmtree("runs/run")  # so that its stages are needed again
    train(name)
    assert outcome("runs") == outcome(straight(name))
    assert capsys.readouterr().err.count("000000004.pt is damaged") == len(runs)


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_run_extends_without_replaying_its_data_but_does_not_change(straight, name, monkeypatch):
    shutil.copytree(straight(name), "runs")
    with pytest.raises(registry.ZooError, match=r"different run:\n.*seed: 0 → 1"):
        train(name, {"seed": 1})
    loaded, draws = [], batches.Draws
    monkeypatch.setattr(batches, "Draws", lambda seed, step, *rest: loaded.append(step) or draws(seed, step, *rest))
    extended = train(name, {"train.steps": 5})
    assert loaded == [5]
    whole = registry.train(spec_of(name, **SETTINGS), "runs/whole", {"train.steps": 5})
    assert extended.weights.read_bytes() == whole.weights.read_bytes()
