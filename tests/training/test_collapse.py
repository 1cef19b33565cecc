import shutil
import signal
from pathlib import Path

import pytest
import torch

import registry
from tests.support import normal, same_weights, tiny
from tests.training.systems import at_step, crash, outcome
from zoo.systems.collapse import WARM_UP, Health, patch_distance

SETTINGS = {"train.steps": 10, "train.checkpoint_every": 2, "train.rate": {"type": "spike"}}


@pytest.fixture(autouse=True)
def _spike():
    registry.register("rate", "spike")(lambda step: 1000.0 if 5 <= step <= 7 else 1.0)


def train(out="runs/run", overrides=None, name="ogan"):
    return registry.train(tiny(name), out, SETTINGS | (overrides or {}))


def warnings_of(run):
    return [row["warning"] for row in run.metrics if "warning" in row]


def blobs(seed, contrast=1.0):
    """Smooth images. At a high contrast they are black and white."""
    return (contrast * torch.nn.functional.interpolate(normal(32, 3, 3, 3, seed=seed), 16, mode="bilinear")).tanh()


def test_invariants_the_patch_distance_ignores_order_and_grows_in_step_with_a_shift():
    images = blobs(0)
    assert patch_distance(images.flip(0), images) == pytest.approx(0, abs=1e-6)
    assert patch_distance(images + 0.4, images) == pytest.approx(2 * patch_distance(images + 0.2, images), rel=1e-4)


@pytest.mark.parametrize("contrast", [0.3, 1, 100])
def test_ruin_is_told_from_health_and_from_a_lack_of_training_whatever_the_data(contrast):
    real, untrained = blobs(0, contrast), 0.01 * normal(32, 3, 16, 16)
    health = Health()
    for step, fake in enumerate([untrained, blobs(1, contrast) / 2, blobs(1, contrast), blobs(2, contrast)]):
        health = health.after(step, [fake], real)
        assert health.collapsed_at is None
    ruins = {
        "noise": normal(32, 3, 16, 16).sign(),
        "vary": blobs(1, contrast)[:1].expand_as(real),
        "not finite": torch.nan * real,
        "likeness": blobs(1, contrast) / 4 + 0.7,
    }
    for symptom, fake in ruins.items():
        ruined = health.after(9, [blobs(1, contrast), fake], real).after(10, [fake], real)
        assert (ruined.collapsed_at, symptom in ruined.symptom) == (9, True)
        assert ruined.after(11, [blobs(2, contrast)], real).collapsed_at is None


def test_a_generator_that_starts_saturated_gets_time_to_learn():
    real, fake = blobs(0, 0.3), blobs(1, 100)
    health = Health().after(0, [fake], real).after(WARM_UP - 1, [fake], real)
    assert health.collapsed_at is None
    assert "saturated" in health.after(WARM_UP, [fake], real).symptom


@pytest.mark.parametrize("name", ["ogan", "mi_stackgan"])
def test_a_collapsed_run_hands_over_its_last_healthy_weights(name, zoo, capsys):
    scored = {"metrics": "$remove"} if name == "mi_stackgan" else {}
    healthy, run = train("healthy", scored | {"train.steps": 4}, name), train("run", scored, name)
    assert (healthy.status, warnings_of(healthy)) == ("finished", [])
    assert (run.status, run.record["collapse"]) == ("collapsed", {"step": 6, "kept": 4})
    (warning,) = warnings_of(run)
    assert "collapsed by step 6" in warning
    capsys.readouterr()
    assert same_weights(registry.load(run), registry.load(healthy))
    assert "healthy ones of step 4" in capsys.readouterr().err
    assert [path.read_bytes() for path in run.previews] == [path.read_bytes() for path in healthy.previews]
    assert [score.value for _, score in run.scores] == [score.value for _, score in healthy.scores]
    assert all("collapsed" in score.caveats[-1] for _, score in run.scores)
    log = run.metrics
    assert "healthy ones of step 4" in zoo("train", "run")
    assert (run.status, run.metrics) == ("collapsed", log)


def test_stops_crashes_and_lost_files_change_no_outcome(monkeypatch):
    train("straight/run")
    for step, action, error in [(5, signal.SIGTERM, SystemExit), (7, signal.SIGTERM, SystemExit), (10, 0, MemoryError)]:
        at_step(monkeypatch, step, (lambda _: signal.raise_signal(signal.SIGTERM)) if action else crash)
        with pytest.raises(error):
            train()
    train().weights.unlink()
    run = train()
    assert outcome("runs") == outcome("straight")
    shutil.rmtree(run.path / "checkpoints")
    scores = run.scores
    train(overrides={"metrics.again": {"type": "latent_correlation", "samples": 8}})
    assert (run.record["collapse"], run.status, run.scores[:-1]) == ({"step": 6, "kept": 4}, "collapsed", scores)


def test_a_run_that_recovers_is_finished(monkeypatch):
    def scale(factor):
        return lambda learner: [weight.data.mul_(factor) for weight in learner.system.generator.parameters()]

    at_step(monkeypatch, 3, scale(64))
    at_step(monkeypatch, 5, scale(1 / 64))
    run = train(overrides={"train.rate": None, "train.ema": None, "system.generator.momentum": 0.99})
    assert (run.status, run.collapse) == ("finished", None)
    assert ["recovered" in warning for warning in warnings_of(run)] == [False, True]
    assert not (run.path / "checkpoints/000000002.pt").exists()


def test_a_stage_gives_its_healthy_weights_or_is_refused():
    changes = {f"stages.generator.{path}": value for path, value in SETTINGS.items()}
    steered = registry.train(tiny("latent_directions"), "runs/steer", changes)
    (stage,) = Path("runs/stages").glob("generator-*")
    assert registry.Run(stage).collapse == (6, 4)
    assert same_weights(registry.load(steered).generator, registry.load(stage))
    changes["stages.generator.train.checkpoint_every"] = 50
    with pytest.raises(registry.ZooError, match="collapsed before its first checkpoint"):
        registry.train(tiny("latent_directions"), "other/run", changes)
