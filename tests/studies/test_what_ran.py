"""A table says what really ran, and work that was done is kept."""

import csv
import io
import shutil
from pathlib import Path

import pytest

import registry
from tests.studies.conftest import LINE
from tests.support import TINY_DDPM, same_weights, tiny
from zoo.training.run import Run

STAGED = {"extends": "line.json", "stages": {"before": "line.json"}}
SEEDS = [0, 1, 2]


def values(results):
    return {(row.score, row.variant): row.values for row in results.rows}


def collapse(run):
    run.update(status="collapsed", collapse={"step": 5, "kept": 3})


def collapse_formerly(run):
    run.log({"step": 5, "warning": "The generator has collapsed: its samples vary 1.0% as much as real images."})


def diverge(run):
    run.update(status="diverged", error="Training diverged: pull stopped being finite at step 5.")


@pytest.mark.parametrize("variant", ["base", "slow"])
@pytest.mark.parametrize(
    ("spoil", "state"), [(collapse, "collapsed"), (collapse_formerly, "collapsed"), (diverge, "diverged")]
)
def test_survivors_get_no_verdict(study, steps, variant, spoil, state):
    before = registry.study(file := study(seeds=SEEDS))
    assert before.rows[1].verdict == "lower"
    spoil(before.outcomes[variant][1].run)
    steps.clear()
    results = registry.study(file)
    (row,) = [row for row in results.rows if row.variant == variant]
    assert (list(row.values), row.lost, results.rows[1].verdict) == ([0, 2], {1: state}, "survivors only")
    assert not steps
    for file in [*results.path.glob("results.*"), results.path / "report.html"]:
        text = file.read_text(encoding="utf-8")
        assert f"2 of 3, 1 {state}" in text
        assert "survivors only" in text


def test_a_former_collapse_that_passed_does_not_count(study):
    run = registry.study(file := study()).outcomes["slow"][1].run
    collapse_formerly(run)
    run.log({"step": 6, "variety": 0.8})
    assert registry.study(file).rows[1].status == "2"


def test_a_collapsed_stage_counts_even_once_it_is_deleted(study):
    first = registry.study(file := study(base=STAGED, variants={}))
    collapse_formerly(Run(Path("runs/stages", *first.outcomes["base"][1].trial.stages)))
    results = registry.study(file := study(base=STAGED))
    assert [row.status for row in results.rows] == ["1 of 2, 1 collapsed"] * 2
    assert 'in the stage "before", its generator collapsed by step 5' in " ".join(results.notes)
    shutil.rmtree("runs/stages")
    assert registry.study(file).rows == results.rows


def test_a_study_that_is_under_way_gives_no_verdict(study):
    for shard in range(5):
        results = registry.study(study(seeds=SEEDS), shard=f"{shard}/6")
    assert (results.rows[1].status, results.rows[1].verdict) == ("2 of 3, 1 unfinished", "incomplete")


def test_a_run_that_was_extended_by_hand_is_not_averaged_in(study, steps):
    before = registry.study(file := study())
    run = before.outcomes["slow"][1].run
    registry.train(run.spec_file, overrides={"train.steps": 9})
    registry.report(before)
    row = list(csv.DictReader(io.StringIO((before.path / "results.csv").read_text())))[1]
    assert (row["status"], row["seed_1"], row["verdict"]) == ("1 of 2, 1 extended", "", "incomplete")
    assert values(registry.study(file)) == values(before)
    assert run.record["step"] == 9
    steps.clear()
    assert registry.study(file, overrides={"train.steps": 9}).outcomes["slow"][1].run == run
    assert len(steps) == 3 * 3


def test_more_steps_extend_the_runs_and_keep_the_shorter_results(study, steps):
    short = registry.study(file := study(base=STAGED, logged=["pull"]))
    steps.clear()
    long = registry.study(file, overrides={"train.steps": 8})
    assert len(steps) == 4 * 2
    assert values(registry.study(file)) == values(short)
    assert len(steps) == 4 * 2
    assert values(registry.study(file, "afresh", {"train.steps": 8})) == values(long) != values(short)


def test_a_rate_that_follows_the_length_trains_afresh_and_says_so(study, capsys):
    base = {"extends": "line.json", "train.rate": {"type": "cosine_decay"}}
    registry.study(file := study(base=base, variants={}, seeds=[0]))
    run = registry.study(file, overrides={"train.steps": 8}).outcomes["base"][0].run
    assert "its rate schedule was made for its own length" in capsys.readouterr().err
    alone = registry.train("line.json", overrides={"train.steps": 8, "train.rate": {"type": "cosine_decay"}})
    assert same_weights(registry.load(run), registry.load(alone))


def test_a_variant_that_changes_only_a_metric_shows_its_own_value(steps):
    metrics = {"m": {"type": "latent_correlation", "samples": 8}}
    study = {"base": tiny("ogan"), "variants": {"more": {"metrics.m.samples": 16}}, "seeds": [0], "metrics": metrics}
    results = registry.study(study)
    base, more = results.rows
    (alone,) = registry.evaluate(results.outcomes["base"][0].run, samples=16, precision="fp32", device="cpu")
    assert more.values[0] == pytest.approx(alone.value) != base.values[0]
    assert more.verdict == "protocols differ"
    assert (registry.study(study).rows, len(steps)) == (results.rows, 3)


def test_scores_on_different_data_get_no_verdict():
    variants = {"fewer": {"data.count": 20}, "clipped": {"train.clip": 0.1}}
    results = registry.study({"base": TINY_DDPM, "variants": variants, "seeds": [0], "logged": ["denoise"]})
    assert [row.verdict for row in results.rows] == ["baseline", "data differs", "one seed"]
    assert results.rows[1].difference is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scores": ["bais"]}, 'no metric gives "bais". Did you mean "bias"'),
        ({"scores": ["bias[x]"]}, 'no metric gives "bias[x]"'),
        ({"logged": ["pull.line"]}, 'no variant logs "pull.line"'),
        ({"logged": ["gradient/lien"]}, 'Did you mean "gradient/line"'),
        ({"logged": ["rate/multiplier"]}, "no variant logs"),
        ({"base": tiny("ogan"), "variants": {}, "logged": ["adversarial"]}, "Choose from: adversarial."),
    ],
)
def test_a_name_that_would_give_no_row_fails_preflight(zoo, study, steps, keys, message):
    assert message in zoo("study", study(**keys), status=2)
    assert not steps


def test_every_logged_name_gives_a_row(study):
    logged = ["pull", "gradient/line", "seconds/step"]
    results = registry.study(study(variants={}, seeds=[0], logged=logged, scores=["bias"]))
    assert [row.score for row in results.rows] == ["bias", *logged]


def test_a_study_outlives_its_checkpoints_and_then_its_weights(study, steps):
    before = registry.study(file := study())
    for folder in before.path.glob("runs/*/checkpoints"):
        shutil.rmtree(folder)
    steps.clear()
    metrics = LINE["metrics"] | {"new": {"type": "bias", "name": "other"}}
    more = study(metrics=metrics, variants={"slow": {"system.optimizer.lr": 0.01}, "m": {"metrics.new.samples": 2}})
    found = values(registry.study(more))
    assert found["other", "slow"] == values(before)["bias", "slow"]
    assert found["other", "m"] == values(before)["bias", "base"]
    file = study()
    assert values(registry.study(file)) == values(before)
    for weights in before.path.glob("runs/*/*.safetensors"):
        weights.unlink()
    with pytest.raises(registry.ZooError, match="weights and checkpoints are gone"):
        registry.study(file, overrides={"metrics.bias.samples": 3})
    assert values(registry.study(file)) == values(before)
    assert not steps


def test_two_files_of_one_name_get_a_folder_each(plugin, write, steps):
    files = [
        write(f"{name}/study.json", {"base": LINE, "seeds": [0], "variants": {"v": {"train.clip": clip}}})
        for name, clip in {"a": 0.1, "b": 0.2}.items()
    ]
    assert [registry.study(file).path.name for file in files * 2] == ["study-study", "study-b-study"] * 2
    assert len(steps) == 4 * 6
    with pytest.raises(registry.ZooError, match="Choose another --out"):
        registry.study(files[1], "runs/study-study")


@pytest.mark.parametrize("out", [None, "out"])
def test_a_moved_edited_or_renamed_study_keeps_its_folder(plugin, write, steps, out):
    content = {"base": LINE, "seeds": [0], "variants": {"v": {"train.clip": 0.1}}}
    path = registry.study(first := write("a/study.json", content), out).path
    assert registry.study(write("copy/study.json", content), out).path == path
    first.unlink()
    moved = write("b/study.json", content | {"variants": {"v": {"train.clip": 0.1}, "w": {}}})
    assert registry.study(moved, out).path == path
    assert registry.study(moved.rename("renamed.json"), out).path == path
    assert len(steps) == 2 * 6


def test_logged_means_of_other_steps_get_no_verdict(study):
    variants = {"rare": {"train.log_every": 6, "train.clip": 1000}, "longer": {"train.steps": 9}}
    results = registry.study(study(variants=variants, logged=["pull"], scores=["pull"]))
    _, rare, longer = results.rows
    assert [row.protocol["steps"] for row in results.rows] == ["6 to 6", "4 to 6", "9 to 9"]
    assert rare.verdict == "protocols differ"
    assert longer.difference is not None


def test_a_run_that_was_scored_with_another_sampler_is_scored_again():
    study = {"base": TINY_DDPM | {"train.steps": 1}, "seeds": [0]}
    run = registry.study(study, "study").outcomes["base"][0].run
    sampler = run.record["spec"]["system"]["sampler"]
    registry.train(run.spec_file, overrides={"system.sampler": {"type": "ddim", "steps": 3}})
    assert run.record["spec"]["system"]["sampler"] != sampler
    assert registry.study(study, "study").outcomes["base"][0].state == "finished"
    assert run.record["spec"]["system"]["sampler"] == sampler
