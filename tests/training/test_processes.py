"""Training in two processes, over gloo on the loopback address."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import registry
from tests.training import pairs
from tests.training.systems import SYSTEMS, outcome, runs_in, spec_of, untimed
from zoo.core import distributed


@pytest.fixture(scope="module")
def pair():
    pair = pairs.Pair()
    yield pair
    pair.close()


def parameters(run):
    return dict(registry.load(run).named_parameters())


def agreed(results):
    first, second = results
    assert first == second
    return first


@pytest.mark.parametrize("name", SYSTEMS)
def test_replicas_stay_identical_and_learn_what_one_process_learns_from_two_parts(pair, name):
    hashes = agreed(pair(pairs.train, spec_of(name, steps=3), "two/run"))
    registry.train(spec_of(name, steps=3, accumulate=2), "one/run")
    two, one = runs_in("two"), runs_in("one")
    assert len(set(hashes)) == 3 * len(two), hashes
    assert not list(Path("second").iterdir())
    assert {run.record["processes"] for run in two.values()} == {2}
    if name == "m2dm":
        assert torch.equal(*(registry.load(runs["run"]).counts for runs in (two, one)))
    # Running statistics differ, as one process updates them for each part. So do the stages that use them.
    for stage in [stage for stage, run in two.items() if name != "latent_directions" or stage != "run"]:
        assert_close(parameters(two[stage]), parameters(one[stage]))
        for ours, theirs in zip(untimed(two[stage])[:3], untimed(one[stage]), strict=False):
            assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("ddpm", {"system.denoiser.dropout": 0, "system.optimizer": {"type": "sgd"}, "train.accumulate": 1}),
        ("latent_directions", {"stages.generator": "generator"}),
    ],
)
def test_without_batch_statistics_or_dropout_two_processes_match_one(pair, name, changes):
    if name == "latent_directions":
        registry.train(spec_of("ogan", steps=1), "generator")
    spec = registry.resolve(spec_of(name, batch_size=8), changes).model_dump(mode="json")
    one = registry.train(spec, "one")
    agreed(pair(pairs.train, spec | {"train": spec["train"] | {"accumulate": 2}}, "two"))
    assert_close(parameters("two"), parameters(one))


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_run_resumes_on_another_number_of_processes(pair, name):
    def until(step):
        return registry.resolve(spec_of(name, steps=1), {"train.steps": step}).model_dump(mode="json")

    registry.train(until(1), "run")
    assert len(agreed(pair(pairs.train, until(2), "run"))) == 1
    run = registry.train(until(3), "run")
    assert [row["step"] for row in run.metrics if "seconds/step" in row] == [1, 2, 3]
    assert (run.status, run.record["processes"]) == ("finished", 1)


def test_dead_codes_are_reset_from_the_whole_batch(pair):
    spec = spec_of("m2dm", steps=3, ema=None, batch_size=4)
    tokenizer = spec["stages"]["tokenizer"]
    tokenizer["system"]["codebook"]["codes"] = 64
    agreed(pair(pairs.train, tokenizer, "two"))
    one, two = (registry.load(run).codebook for run in (registry.train(tokenizer, "one"), "two"))
    assert torch.equal(one.idle, two.idle)
    assert_close(one.weight, two.weight, atol=1e-3, rtol=0)
    moved = (two.weight - registry.build(tokenizer).codebook.weight).norm(dim=1) > 0.1
    assert moved.sum() >= 4


def test_a_signal_to_one_process_stops_both_and_they_resume_to_the_same_bits(pair):
    spec = spec_of("ogan", steps=4)
    assert agreed(pair(pairs.train, spec, "stopped/run", fault=pairs.terminate, at=2)) == "SystemExit: 143"
    assert [runs_in("stopped")["run"].record[key] for key in ("status", "step")] == ["interrupted", 2]
    resumed, straight = (agreed(pair(pairs.train, spec, f"{folder}/run")) for folder in ("stopped", "straight"))
    assert resumed == straight[2:]
    assert outcome("stopped") == outcome("straight")


def test_divergence_in_one_process_stops_both(pair):
    error = agreed(pair(pairs.train, spec_of("ddpm", checkpoint_every=2), "run", fault=pairs.poison, at=3))
    assert error.startswith(
        "DivergedError: Training diverged: denoise, gradient/denoiser stopped being finite at step 3"
    )
    assert [registry.Run(Path("run")).record[key] for key in ("status", "step")] == ["diverged", 2]


def test_both_processes_score_the_healthy_weights_after_a_collapse(pair):
    assert len(agreed(pair(pairs.train_into_collapse, spec_of("ogan", steps=8, checkpoint_every=2), "run"))) == 8
    agreed(pair(pairs.train, spec_of("ogan", steps=2), "healthy"))
    run, healthy = registry.Run(Path("run")), registry.Run(Path("healthy"))
    assert (run.status, run.collapse) == ("collapsed", (4, 2))
    assert_close(parameters(run), parameters(healthy))
    assert [score.value for _, score in run.scores] == [score.value for _, score in healthy.scores]


def test_scores_count_each_sample_once(pair):
    entry = {"network": {"type": "corner"}, "samples": 1000}
    metrics = {"frechet": {"type": "frechet"} | entry, "kid": {"type": "kid", "subsets": 2} | entry}
    spec = spec_of("ogan", steps=1) | {"metrics": metrics}
    shares = pair(pairs.count_scored, spec, "run")
    together = [row for row in registry.Run(Path("run")).metrics if "metric" in row]
    alone = pairs.count_scored(spec | {"description": "scored again, by one process"}, "run")
    assert sum(shares) == alone
    assert min(shares) > alone / 4
    assert [row for row in registry.Run(Path("run")).metrics if "metric" in row] == together


def test_refusals_reach_both_processes(pair, write):
    assert "2 processes with accumulate 1 split" in agreed(pair(pairs.train, spec_of("ddpm", batch_size=5), "run"))
    assert "each of at least 2" in agreed(pair(pairs.train, spec_of("ogan", batch_size=2), "run"))
    assert "Process 1 has another spec" in agreed(pair(pairs.train_apart, spec_of("ddpm"), "run"))
    assert not Path("run").exists()
    write("thesis/chapter.txt", "mine")
    assert all("holds other files" in error for error in pair(pairs.train, spec_of("ddpm"), "thesis"))


def test_sums_and_gathers(pair):
    assert agreed(pair(pairs.exchange)) == ([1, 21], [0, 10, 1, 11], ["", "a"], True)
    assert pairs.exchange() == ([0, 10], [0, 10], [""], True)
    assert distributed.gathered(torch.ones(2, requires_grad=True)).grad_fn is None
