"""The reference page: every component, from its signature and docstring."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from zoo.core.catalogue import KINDS, components
from zoo.core.specs.describing import describe

INTRODUCTION = """\
# Component reference

`make schema` generates this page from the code, and `zoo show NAME` prints any entry. A default such as
`"${data.size}"` [follows another value](specs.md) of the spec."""


def reference_page() -> str:
    tables = {kind: components(kind) for kind in KINDS}
    index = [
        (kind, ", ".join(f"[`{name}`](#{kind}-{name})" for name in table)) for kind, table in tables.items() if table
    ]
    sections = [INTRODUCTION, _table(["Kind", "Components"], index)]
    for table in tables.values():
        sections += [section for component in table.values() for section in _entry(describe(component))]
    return "\n\n".join(filter(None, sections)) + "\n"


def _entry(described: dict[str, Any]) -> list[str]:
    parameters = [
        (f"`{name}`", f"`{each['type']}`", _default(each), _prose(each["description"]))
        for name, each in described["parameters"].items()
    ]
    # An indented paragraph is a formula, which Markdown already shows as it stands.
    paragraphs = [text if text.startswith("    ") else _prose(text) for text in described["doc"].split("\n\n")]
    return [
        f"## {described['kind']} `{described['name']}`",
        *paragraphs,
        _table(["Parameter", "Type", "Default", "Meaning"], parameters),
        _table(["Stage", "Type"], [(f"`{name}`", f"`{kind}`") for name, kind in described["stages"].items()]),
        _table(["Tensor for losses", "Meaning"], [(f"`{k}`", _prose(v)) for k, v in described["tensors"].items()]),
    ]


def _default(parameter: dict[str, Any]) -> str:
    return f"`{json.dumps(parameter['default'], ensure_ascii=False)}`" if "default" in parameter else "required"


def _prose(text: str) -> str:
    """Keeps code spans, and escapes what Markdown would take for emphasis or a tag elsewhere."""
    return re.sub(r"(`[^`]*`)|[*<]|(?<!\w)_|_(?!\w)", lambda found: found[1] or f"\\{found[0]}", text)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(f"| {line} |" for line in lines) if len(lines) > 2 else ""
