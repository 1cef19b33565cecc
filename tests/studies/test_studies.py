import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

import registry
from tests.studies.conftest import edit
from tests.support import TINY_AGENT, TINY_DDPM, TINY_M2DM, same_weights, tiny
from zoo.training import loop
from zoo.training.learner import Learner

STAGED = {"extends": "line.json", "stages": {"before": "line.json"}}


def verdicts(results):
    return {row.variant: row.verdict for row in results.rows}


def tables(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("results.*")}


def test_variants_of_one_seed_share_initial_weights_batches_and_noise(monkeypatch):
    runs = []

    class Watched(Learner):
        def take_step(self, parts):
            if not self.step:
                runs.append(
                    {"start": {k: v.clone() for k, v in self.system.generator.state_dict().items()}, "seen": []}
                )
            ((batch, draws),) = parts
            runs[-1]["seen"] += [batch["image"], self.system.tensors(self.system, batch, draws).z]
            return super().take_step(parts)

    def equal(a, b):
        return [torch.equal(x, y) for x, y in zip(a, b, strict=True)]

    monkeypatch.setattr(loop, "Learner", Watched)
    wider = {"extends": "specs/ablations/ogan_learned_head.json", "system.encoder.width": 12}
    registry.study({"base": tiny("ogan"), "variants": {"wider": wider}, "seeds": [0, 1], "metrics": []})
    base, variant, other_seed, _ = runs
    assert all(equal(base["start"].values(), variant["start"].values()))
    assert all(equal(base["seen"], variant["seen"]))
    assert not all(equal(base["start"].values(), other_seed["start"].values()))
    assert not any(equal(base["seen"], other_seed["seen"]))


def test_a_run_of_a_study_is_the_run_that_train_makes(study):
    results = registry.study(study(logged=["pull"]))
    alone = registry.train("line.json", overrides={"seed": 1, "system.optimizer.lr": 0.01})
    assert same_weights(registry.load(alone), registry.load(results.outcomes["slow"][1].run))
    values = {row.score: row.values[1] for row in results.rows if row.variant == "slow"}
    assert values == {"bias": registry.load(alone).line.bias.item(), "pull": alone.metrics[-2]["pull"]}


def test_a_dry_run_shows_changes_costs_and_time_and_writes_nothing(zoo, study, steps):
    file = study(variants={"slow": {"system.optimizer.lr": 0.01}, "idle": {"train.steps": 6, "train.log_every": 2}})
    text = zoo("study", file, "--dry-run")
    assert "system.optimizer.lr: 0.1 → 0.01" in text
    assert 'changes nothing: it shares the runs of "base"' in text
    found = json.loads(zoo("study", file, "--dry-run", "--json"))
    assert (found["runs"], found["variants"]["slow"]["parameters"]) == (4, 2)
    assert found["seconds"] > 0
    assert not steps
    assert not Path("runs").exists()
    assert verdicts(registry.study(file))["idle"] == "same as base"
    assert len(steps) == 4 * 6


def test_a_dry_run_does_without_data_that_no_one_named(zoo, write):
    file = write("s.json", {"base": TINY_DDPM | {"data": {"type": "image_folder", "size": 8}}})
    assert "the data is not at hand" in zoo("study", file, "--dry-run")
    assert "nowhere" in zoo("study", file, "--dry-run", "--data", "nowhere", status=2)
    zoo("study", file, status=2)


def test_only_what_is_new_runs(study, steps):
    def trained(**keys):
        steps.clear()
        return registry.study(study(**keys)), len(steps) / 6

    assert trained()[1] == 4
    before = tables("runs/study-toy")
    assert trained()[1] == 0
    assert tables("runs/study-toy") == before
    assert trained(seeds=[0, 1, 2])[1] == 2
    assert trained(variants={"renamed": {"system.optimizer.lr": 0.01}, "new": {"train.clip": 0.1}})[1] == 2
    results, count = trained(metrics={"m": {"type": "bias", "name": "other"}})
    assert (count, {row.score for row in results.rows}) == (0, {"other"})


def test_a_shared_stage_trains_once_for_each_seed(study, steps):
    registry.study(study(base=STAGED))
    assert len(steps) == (4 + 2) * 6
    assert len(list(Path("runs/stages").glob("before-*"))) == 2


def test_a_variant_that_only_samples_differently_is_scored_without_training(steps):
    metrics = {"bound": {"type": "bits_per_dim", "samples": 2, "terms": 2}}
    variants = {"two": {"system.sampler.steps": 2}}
    results = registry.study({"base": TINY_DDPM, "variants": variants, "seeds": [0], "metrics": metrics})
    runs = [results.outcomes[name][0].run for name in ("base", "two")]
    assert len(steps) == 4
    assert [registry.load(run).sampler.steps for run in runs] == [4, 2]
    assert runs[0].record["id"] != runs[1].record["id"]
    assert (results.rows[1].verdict, results.rows[1].difference.mean) == ("one seed", 0)


@pytest.mark.parametrize("path", ["system.losses.pull.weight", "stages.before.system.losses.pull.weight"])
def test_a_run_that_diverges_stays_in_the_table_and_stops_nothing(zoo, study, steps, path):
    file = study(base=STAGED, variants={"wild": {path: 1e300}, "slow": {"system.optimizer.lr": 0.01}}, seeds=[0])
    rows = {row["variant"]: row for row in json.loads(zoo("study", file, "--json"))["rows"]}
    assert (rows["wild"]["status"], rows["wild"]["verdict"]) == ("0 of 1, 1 diverged", "failed")
    assert (rows["slow"]["verdict"], rows["slow"]["difference_low"]) == ("one seed", None)
    steps.clear()
    assert "stopped being finite" in zoo("study", file)
    assert not steps


def test_a_killed_study_ends_with_the_same_tables(study, plugin, steps):
    registry.study(file := study(), "whole")
    command = [sys.executable, "-m", "zoo", "study", file, "--out", "killed", "--plugin", plugin]
    environment = os.environ | {"DIE_AT": "1/5", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run(command, env=environment, capture_output=True).returncode == -9
    assert "1 of 2, 1 unfinished" in registry.report("killed").read_text(encoding="utf-8")
    steps.clear()
    registry.study(file, "killed")
    assert len(steps) == 3 + 6  # from the checkpoint, past the dead process's locks
    assert len(tables("killed")) == 4
    assert tables("killed") == tables("whole")


def test_jobs_get_the_plugin_and_one_that_dies_takes_no_other_with_it(zoo, study, steps, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DIE_AT", "1/5")
        zoo("study", file := study(variants={}), "--jobs", 2, "--out", "jobs", status=1)
    assert "1 of 2, 1 failed" in tables("jobs")["results.md"].decode()
    registry.study(file, "jobs")
    assert len(steps) == 3
    registry.study(file, "here")
    assert tables("jobs") == tables("here")


def test_shards_share_the_runs_out(zoo, study, steps):
    for shard, runs in [("2/3", 1), ("0/3", 3), ("0/3", 3), ("1/3", 4)]:
        zoo("study", file := study(), "--out", "shared", "--shard", shard)
        assert len(steps) == 6 * runs
    registry.study(file, "whole")
    assert tables("shared") == tables("whole")
    assert "from 0 to N − 1" in zoo("study", file, "--shard", "3/3", status=2)


def test_a_folder_of_anything_else_is_refused(zoo, study, write):
    write("mine/results.csv", "precious")
    file = study(seeds=[0])
    assert "is not a study" in zoo("study", file, "--out", "mine", status=2)
    registry.study(file, "out")
    assert 'holds the study "toy"' in zoo("study", write("other.json", file.read_text()), "--out", "out", status=2)


def test_changed_data_makes_a_new_run(steps):
    def run(shade):
        Path("photos").mkdir(exist_ok=True)
        for number in range(3):
            Image.new("RGB", (8, 8), (shade, 80 * number, 0)).save(f"photos/{number}.png")
        return registry.study({"base": TINY_DDPM, "seeds": [0]}, data="image_folder:photos").outcomes["base"][0].run

    first, second = run(0), run(255)
    assert first != second
    assert run(0) == first
    assert len(steps) == 2 * 4


def test_changed_code_marks_results_stale_until_they_are_renewed(study, plugin, steps):
    before = registry.study(file := study())
    edit(plugin, "Pulls the output to the target.", "Words, like comments, change no result.")
    assert not any(row.stale for row in registry.study(file).rows)

    edit(plugin, "TARGET = 1.0", "TARGET = -5.0")  # the loss reaches it through a helper
    steps.clear()
    run = before.outcomes["base"][0].run
    for folder in (before, run):
        assert "used other code for loss/pull" in registry.report(folder).read_text(encoding="utf-8")
    assert all(b"stale" in text and b"includes zero" not in text for text in tables(before).values())
    assert verdicts(registry.study(file)) == {"base": "stale", "slow": "stale"}
    assert registry.load(run).line.bias.item() == before.rows[0].values[0]
    assert not steps

    after = registry.study(file, refresh=True)
    assert not any(row.stale for row in after.rows)
    assert after.rows[0].mean.mean < before.rows[0].mean.mean
    assert len(list(before.path.glob("runs/stale/*/model.safetensors"))) == 4


def test_a_changed_metric_needs_only_scoring(study, plugin, steps):
    before = registry.study(file := study(seeds=[0]))
    edit(plugin, "bias.item(),", "bias.item() + 1,")
    assert registry.study(file).rows[0].stale
    after = registry.study(file, refresh=True).rows[0]
    assert (after.stale, after.values[0], len(steps)) == (False, before.rows[0].values[0] + 1, 2 * 6)


def test_runs_on_reused_stages_remember_the_older_code(study, plugin):
    registry.study(study(base=STAGED, variants={}, seeds=[0]))
    edit(plugin, "TARGET = 1.0", "TARGET = 2.0")
    file = study(base=STAGED, seeds=[0])
    assert registry.study(file).outcomes["slow"][0].stale == ["loss/pull", "system/line"]
    assert not any(row.stale for row in registry.study(file, refresh=True).rows)


def test_scores_of_different_protocols_are_not_compared(study):
    results = registry.study(study(variants={"slow": {"system.optimizer.lr": 0.01, "metrics.bias.samples": 2}}))
    assert (results.rows[1].verdict, results.rows[1].difference) == ("protocols differ", None)


def test_a_study_of_motion_shares_its_tokenizer_compares_samplers_and_shows_animations():
    dynamic = {"extends": "specs/ablations/m2dm_dynamic.json", **TINY_AGENT}
    variants = {"dynamic": dynamic, "short": {"system.sampler.steps": 2}}
    metrics = {"obedience": {"type": "gait_obedience", "samples": 4}}
    results = registry.study({"base": TINY_M2DM, "variants": variants, "seeds": [0], "metrics": metrics})
    assert verdicts(results) == {"base": "baseline", "dynamic": "one seed", "short": "one seed"}
    assert results.rows[0].protocol != results.rows[2].protocol
    assert len(list(Path("runs/stages").glob("tokenizer-*"))) == 1
    assert (results.path / "report.html").read_text(encoding="utf-8").count("data:image/gif") >= 3
