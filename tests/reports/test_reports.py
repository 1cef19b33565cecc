import base64
import math
import re
from pathlib import Path

import pytest
from PIL import Image

import registry
from tests.support import TINY_DDPM
from zoo.reports import charts


def embedded(page):
    return [base64.b64decode(data) for data in re.findall(r'src="data:image/\w+;base64,([^"]+)"', page)]


def test_a_report_holds_its_runs_latest_previews_and_differences_and_fetches_nothing(zoo, write):
    a = registry.train(TINY_DDPM, "a", {"train.preview_every": 2, "description": "<script>"})
    b = registry.train(TINY_DDPM, "b", {"system.optimizer.lr": 0.02})
    own = (a.path / "report.html").read_text(encoding="utf-8")
    assert "<p>&lt;script&gt;</p>" in own
    assert embedded(own) == [file.read_bytes() for file in sorted(a.samples.glob("*4.png"))] != []

    Image.new("P", (4, 4)).save(animation := b.samples / "walk-0000004.gif")
    before = {file: file.stat().st_mtime_ns for run in (a, b) for file in run.path.rglob("*")}
    zoo("report", "a", "b")
    page = Path("report.html").read_text(encoding="utf-8")
    assert before == {file: file.stat().st_mtime_ns for file in before}
    assert "<td>b</td><td>system.optimizer.lr</td><td>0.01</td><td>0.02</td>" in page
    assert animation.read_bytes() in embedded(page)
    assert len(embedded(page)) == 2 * len(embedded(own)) + 1
    assert page.count("<polyline") == 2 * own.count("<polyline") > 0
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<script" not in page

    assert "is not a report" in zoo("report", "a", "--out", write("mine.html", "<p>mine</p>"), status=2)
    assert "not the folder of a run" in zoo("report", "a", "typo", status=2)


@pytest.mark.parametrize(
    "values", [[0.3, -2, 17], [0.002, 0.9], [1e-4, 1, 30], [5, 5], [0, 0], [1e30, -1e30], [2, math.nan]]
)
def test_points_can_be_read_back_from_the_ticks(values):
    chart = charts.chart("loss", {0: [list(enumerate(values, start=1))]})
    scale = math.log10 if "log" in chart.title else float
    (bottom, low), (top, high) = ((y, scale(float(label))) for y, label in (chart.y_ticks[0], chart.y_ticks[-1]))
    read = [low + (y - bottom) / (top - bottom) * (high - low) for _, y in chart.lines[0][1]]
    assert read == pytest.approx([scale(v) for v in values if math.isfinite(v)], abs=(high - low) / 1000)
    assert 2 <= len(chart.y_ticks) <= 8


def test_a_long_log_is_thinned_and_an_empty_one_is_not_drawn():
    assert len(charts.chart("loss", {0: [[(step, 1.0) for step in range(9999)]]}).lines[0][1]) == charts.MOST_POINTS
    assert charts.chart("loss", {0: [[(1, math.inf)]]}) is None
