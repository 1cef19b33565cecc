"""A study's table in each format. A name stays text in all of them."""

import csv
import io
import json
import math
import unicodedata
from collections.abc import Callable
from dataclasses import asdict
from itertools import groupby
from typing import Any

from zoo.core.runtime.markdown import escaped
from zoo.studies.findings import Findings, Row
from zoo.studies.statistics import Estimate

HEADER = ("score", "variant", "runs", "mean", "difference from baseline", "verdict")

LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # these two would be read as arguments of the \\ before them
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\to$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
for _letter in GREEK:
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    LATEX[_letter] = f"$\\{_name.lower() if _letter.islower() else _name.title()}$"


def blocks(results: Findings) -> list[list[tuple[str, ...]]]:
    """The cells under `HEADER`, in a block for each score."""
    found = []
    for _, group in groupby(results.rows, key=lambda row: row.score):
        rows = list(group)
        places = _decimals([estimate for row in rows for estimate in (row.mean, row.difference) if estimate])
        found.append([_cells(row, places, first=row is rows[0]) for row in rows])
    return found


def to_markdown(results: Findings) -> str:
    def line(cells: tuple[str, ...]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    rows = [HEADER, ("---",) * len(HEADER), *(cells for block in blocks(results) for cells in block)]
    return "\n".join([*map(line, rows), "", *(f"- {escaped(note)}" for note in results.notes), ""])


def to_latex(results: Findings) -> str:
    """A table that needs the packages booktabs and graphicx."""

    def line(cells: tuple[str, ...]) -> str:
        return " & ".join(map(_latex, cells)) + r" \\"

    body = [text for block in blocks(results) for text in (r"\midrule", *map(line, block))]
    title = (results.manifest.description or results.manifest.name).rstrip(".")
    opening = [r"\begin{table}", r"\centering\footnotesize", rf"\caption{{{_latex(title)}.}}"]
    table = [r"\begin{tabular}{lllrrl}", r"\toprule", line(HEADER), *body, r"\bottomrule", r"\end{tabular}%"]
    notes = rf"\par\smallskip\raggedright {_latex(' '.join(results.notes))}"
    fitted = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *table, "}"]
    return "\n".join([*opening, *fitted, notes, r"\end{table}", ""])


def to_csv(results: Findings) -> str:
    records = [_record(row) for row in results.rows]
    for record, row in zip(records, results.rows, strict=True):
        record |= {f"seed_{seed}": row.values.get(seed) for seed in results.manifest.seeds}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(records[0]), *(map(_unevaluated, record.values()) for record in records)])
    return text.getvalue()


def to_json(results: Findings) -> str:
    manifest = results.manifest
    variants = {
        name: variant.model_dump(exclude={"trials"})
        | {
            "runs": {
                seed: {"folder": f"runs/{each.trial.folder}", "state": each.state, "stale": each.stale}
                for seed, each in results.outcomes[name].items()
            }
        }
        for name, variant in manifest.variants.items()
    }
    content = manifest.model_dump(include={"name", "description", "seeds"}) | {
        "baseline": manifest.baseline,
        "variants": variants,
        "comparisons": results.comparisons,
        "rows": [
            _record(row) | {key: asdict(row)[key] for key in ("values", "lost", "protocol")} for row in results.rows
        ],
        "notes": results.notes,
    }
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


FORMATS: dict[str, tuple[str, Callable[[Findings], str]]] = {
    "markdown": ("md", to_markdown),
    "latex": ("tex", to_latex),
    "csv": ("csv", to_csv),
    "json": ("json", to_json),
}
"""The suffix and the writer of each."""


def _cells(row: Row, places: int, *, first: bool) -> tuple[str, ...]:
    def number(value: float, sign: str = "") -> str:
        return f"{value:{sign}.{places}f}".replace("-", "−")

    mean = difference = ""
    if row.mean:
        mean = number(row.mean.mean) + ("" if row.mean.margin is None else f" ± {number(row.mean.margin)}")
    if row.difference:
        bounds = row.difference.bounds
        difference = number(row.difference.mean, "+") + (f" [{', '.join(map(number, bounds))}]" if bounds else "")
    return row.score if first else "", row.variant, row.status, mean, difference, row.verdict


def _decimals(estimates: list[Estimate]) -> int:
    """Enough for three digits of the largest mean, and for two of the narrowest interval, within five of the mean."""
    largest = math.floor(math.log10(max((abs(e.mean) for e in estimates), default=0) or 1))
    narrowest = math.floor(math.log10(min((e.margin for e in estimates if e.margin), default=10.0 ** (largest - 2))))
    return max(min(max(2 - largest, 1 - narrowest), 4 - largest), 0)


def _record(row: Row) -> dict[str, Any]:
    record: dict[str, Any] = {"score": row.score, "variant": row.variant, "runs": len(row.values), "status": row.status}
    for name, estimate in {"mean": row.mean, "difference": row.difference}.items():
        low, high = (estimate and estimate.bounds) or (None, None)
        record |= {name: estimate and estimate.mean, f"{name}_low": low, f"{name}_high": high}
    return record | {"verdict": row.verdict, "stale": row.stale}


def _latex(text: str) -> str:
    return "".join(LATEX.get(char, char) for char in " ".join(text.split())).replace("--", "-{}-")


def _unevaluated(cell: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
