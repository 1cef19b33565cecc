import csv
import io
import json
import re
from html import unescape

import pytest
from markdown_it import MarkdownIt

import registry
from zoo.studies.results import _verdict
from zoo.studies.statistics import estimate

NAMES = ["<script>alert(1)</script>", "=1+1", "a_b & 5%", r"[x](y) | *λ* \input{z} $", "../up"]


def cells(page):
    return [unescape(cell) for cell in re.findall(r"<td>([^<]*)</td>", page)]


def test_names_stay_text_in_every_format(zoo, study):
    variants = {name: {"train.clip": 0.01 * number} for number, name in enumerate(NAMES, start=1)}
    metrics = {"m": {"type": "bias", "name": "@sum<b>"}}
    file = study(variants=variants, seeds=[0], metrics=metrics, description=NAMES[0])
    results = registry.study(file)
    assert len(list(results.path.glob("runs/*/run.json"))) == 6

    page = (results.path / "report.html").read_text(encoding="utf-8")
    assert not re.search("<script|<b>", page)
    assert set(NAMES) <= set(cells(page))
    assert set(NAMES) <= set(cells(MarkdownIt("gfm-like", {"linkify": False}).render(results.table("markdown"))))
    assert all(name in zoo("study", file) for name in NAMES)
    assert [row["variant"] for row in json.loads(results.table("json"))["rows"]] == ["base", *NAMES]

    rows = list(csv.DictReader(io.StringIO(zoo("study", file, "--format", "csv"))))
    assert [row["variant"] for row in rows[1:4]] == [NAMES[0], "'=1+1", NAMES[2]]
    assert (rows[0]["score"], float(rows[0]["seed_0"])) == ("'@sum<b>", results.rows[0].values[0])

    latex = results.table("latex")
    assert latex.isascii()
    assert r"a\_b \& 5\%" in latex
    assert r"$\lambda${*} \textbackslash{}input\{z\} \$" in latex
    assert {len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith(r"\\")} == {5}


def test_scores_choose_and_order_the_table(study):
    metrics = {name: {"type": "bias", "name": name} for name in ("a", "b[x]", "b[y]", "c", "c[real]")}
    results = registry.study(study(variants={}, seeds=[0], metrics=metrics, scores=["c", "b"]))
    assert [row.score for row in results.rows] == ["c", "b[x]", "b[y]"]
    with pytest.raises(registry.ZooError, match='Did you mean "latex"'):
        results.table("tex")


def test_a_sampled_score_that_differs_equally_under_every_seed_gets_no_verdict():
    tied = estimate([0.125, 0.125])
    assert [_verdict(tied, is_sampled) for is_sampled in (True, False)] == ["tied seeds", "higher"]
