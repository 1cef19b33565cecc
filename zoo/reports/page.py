"""One self-contained HTML page: no scripts, and nothing to fetch."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from zoo.core.runtime.files import write_text
from zoo.reports import charts
from zoo.reports.charts import Chart

SIGNATURE = '<meta name="generator" content="speczoo">'


@dataclass(frozen=True)
class Table:
    """Rows of text, in blocks that a rule separates."""

    title: str
    header: Sequence[str]
    blocks: Sequence[Sequence[Sequence[str]]]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    """What a report shows.

    Args:
        alerts: What a reader must see before any figure.
        tables: Those that come before the curves.
        legend: The name of each colour of the charts.
        galleries: By title, PNG or GIF files with their captions, side by side.
        details: The tables that come last.
    """

    title: str
    description: str = ""
    alerts: Sequence[str] = ()
    tables: Sequence[Table] = ()
    legend: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    galleries: dict[str, list[tuple[str, Path]]] = field(default_factory=dict)
    details: Sequence[Table] = ()

    def save(self, path: Path) -> None:
        write_text(path, _template().render(page=self, frame=charts))


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("zoo.reports", "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["embedded"] = _embedded
    return environment.get_template("page.html")


def _embedded(picture: Path) -> str:
    return f"data:image/{picture.suffix[1:]};base64,{base64.b64encode(picture.read_bytes()).decode()}"
