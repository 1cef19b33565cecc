"""Faults of the run folder, which are the same whatever the system."""

import json
import random
import shutil
import signal
from pathlib import Path

import pytest
import torch

import registry
from tests.training import forking, killing, toys
from tests.training.systems import at_step, crash, full_disk, outcome, spec_of, untimed
from zoo.metrics import Metric, Score
from zoo.training.run import Run


@pytest.fixture(autouse=True)
def _toys():
    toys.register()


def train(out="run", **overrides):
    return registry.train(toys.LINE, out, {path.replace("__", "."): value for path, value in overrides.items()})


def test_a_crash_goes_back_to_the_checkpoint_and_a_torn_row_is_dropped(monkeypatch):
    at_step(monkeypatch, 4, crash)
    with pytest.raises(MemoryError):
        train("crashed/run")
    run = Run(Path("crashed/run"))
    assert (run.status, run.last_step, len(run.metrics)) == ("failed", 2, 3)
    with (run.path / "metrics.jsonl").open("ab") as log:
        log.write(b'{"step": 4, "err\0\0')
    train("crashed/run")
    train("straight/run")
    assert outcome("crashed") == outcome("straight")


def test_the_log_may_pass_through_an_editor_and_a_damaged_row_is_named():
    log = train().path / "metrics.jsonl"
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    assert len(Run(log.parent).metrics) == 4
    log.write_bytes(log.read_bytes().replace(b'"step": 2', b"\xff"))
    with pytest.raises(registry.ZooError, match="Line 3 of .* is damaged"):
        train(train__steps=5)


@pytest.mark.parametrize("room", [0, 400])
def test_a_disk_that_is_full_from_the_start_is_reported_too(room):
    train("filled/run", train__steps=2)
    with full_disk(room) as fill:
        fill()
        with pytest.raises(registry.ZooError, match="Is the disk full"):
            train("filled/run")
    assert registry.load("filled/run")
    assert untimed(train("filled/run")) == untimed(train("straight/run"))


def test_invariants_a_changed_byte_never_loads_as_another_state(capsys):
    run = train()
    newest, chance = run.path / "checkpoints/000000004.pt", random.Random(0)
    whole, expected = newest.read_bytes(), repr(run.load_checkpoint())
    for place in [*chance.sample(range(len(whole)), 100), *range(len(whole) - 150, len(whole), 3)]:
        newest.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :])
        state = run.load_checkpoint()
        assert repr(state) == expected or (state["step"] == 2 and "is damaged" in capsys.readouterr().err)


def test_a_damaged_checkpoint_does_not_push_out_a_whole_one():
    (train().path / "checkpoints/000000004.pt").write_bytes(b"")
    folder = train(train__steps=5, train__checkpoint_every=5).path / "checkpoints"
    assert sorted(path.name for path in folder.glob("*.pt")) == ["000000002.pt", "000000005.pt"]


def test_without_a_whole_checkpoint_the_weights_are_left_alone():
    weights = train().weights.read_bytes()
    shutil.rmtree("run/checkpoints")
    with pytest.raises(registry.ZooError, match="no whole checkpoint"):
        train(train__steps=6)
    assert Path("run/model.safetensors").read_bytes() == weights


def test_a_checkpoint_ahead_of_the_record_is_not_cut_back():
    train().update(status="running", step=2)
    with pytest.raises(registry.ZooError, match="already past step 3"):
        train(train__steps=3)


def test_a_second_process_is_kept_out_until_the_first_dies():
    holder = forking.start(killing.hold, "run")
    while not Path("held").exists() and holder.is_alive():
        holder.join(0.01)
    with pytest.raises(registry.ZooError, match="Another process"):
        train()
    holder.kill()
    holder.join()
    assert train().status == "finished"


def test_a_gradient_alone_can_diverge():
    registry.register("loss", "root")(lambda product: (0 * product).sqrt())
    with pytest.raises(registry.ZooError, match="diverged: gradient/line stopped being finite at step 1"):
        train(system__losses__error__type="root")
    assert not Run(Path("run")).has_progress


def test_divergence_is_named_even_if_an_operation_fails_on_it_before_the_next_row(monkeypatch):
    at_step(monkeypatch, 1, lambda learner: learner.system.line.bias.data.fill_(torch.nan))
    at_step(monkeypatch, 2, lambda learner: torch.multinomial(learner.system.line.bias, 1))
    with pytest.raises(registry.ZooError, match="diverged: error, gradient/line stopped being finite at step 1"):
        train(train__log_every=10)


def test_a_signal_does_not_wait_for_an_evaluation_and_loses_no_step():
    signals = [signal.SIGTERM]

    @registry.register("metric", "slow")
    class Slow(Metric):
        def __call__(self, subject):
            if signals:
                signal.raise_signal(signals.pop())
            return [Score("slow", 1.0, {})]

    with pytest.raises(SystemExit):
        train(metrics={"slow": {"type": "slow"}}, train__evaluate_every=3)
    run = Run(Path("run"))
    assert (run.status, run.last_step, len(run.metrics)) == ("interrupted", 3, 3)
    train(metrics={"slow": {"type": "slow"}}, train__evaluate_every=3)
    assert [row["step"] for row in run.metrics if "metric" in row] == [3, 4]


def test_a_run_that_is_replaced_leaves_no_previews(monkeypatch):
    at_step(monkeypatch, 2, crash)
    with pytest.raises(MemoryError):
        registry.train(spec_of("ddpm", preview_every=1), "run")
    run = Run(Path("run"))
    first, previews = run.record["id"], run.previews
    assert previews
    assert (train().previews, run.record["id"] == first) == ([], False)


def test_newer_formats_are_refused():
    run = train()
    newest = run.path / "checkpoints/000000004.pt"
    torch.save(torch.load(newest) | {"format": 98}, newest)
    with pytest.raises(registry.ZooError, match="format 98.*Upgrade"):
        train(train__steps=5)
    (run.path / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(registry.ZooError, match="format 99.*Upgrade"):
        train()
    run.weights.write_bytes(run.weights.read_bytes().replace(b'{\\"format\\": 1', b'{\\"format\\": 9'))
    with pytest.raises(registry.ZooError, match="format 9,.*Upgrade"):
        registry.load(run.weights)
