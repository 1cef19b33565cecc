"""Prints results. Users' text is never read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

UNWRAPPED_WIDTH = 1000


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, ensure_ascii=False, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], *, stderr: bool = False) -> None:
    """Wraps on a terminal only, so that a pipe gets one row to a line."""
    table = Table(*(Column(Text(title), overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(stderr=stderr)
    if console.is_terminal:
        console.print(table)
        return
    for line in console.render_lines(table, console.options.update_width(UNWRAPPED_WIDTH), pad=False):
        print("".join(segment.text for segment in line).rstrip(), file=sys.stderr if stderr else sys.stdout)


def flops_text(flops: float, sign: str = "") -> str:
    unit, scale = ("TFLOP", 1e12) if abs(flops) >= 1e12 else ("GFLOP", 1e9)
    return f"{flops / scale:{sign},.2f} {unit}"
