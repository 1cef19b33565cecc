"""Tables as spreadsheets and scripts save them: rows by column name, each with its line for messages."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zoo.core.errors import ZooError
from zoo.core.runtime.reading import read_text

PUNCTUATION = ",;"
"""The separators that sentences hold too."""


class _Record(NamedTuple):
    line: int
    written: str
    cells: list[str]


@contextmanager
def at_line(table: Path, line: int) -> Iterator[None]:
    """Puts the file and the line before the message of an error about a row."""
    try:
        yield
    except ZooError as error:
        raise ZooError(f"{table}, line {line}: {error}") from error


def csv_rows(table: Path, column: str, captions: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not blank, with its line. Names are in lower case, and cells are stripped.

    Args:
        table: Separated by commas, semicolons, tabs or bars.
        column: One that the table must have. It finds the header below any title, and with it the separator.
        captions: The columns that hold sentences, which a separator without quotes must not cut short.
    """
    text = read_text(table)
    header = re.search(rf'(?im)^(?=.*?([,;\t|]))(?:.*\1)? *"?{re.escape(column)}"? *(?:\1.*)?$', text)
    if not header:
        raise ZooError(f'{table} has no header with a "{column}" column and a column of captions.')
    separator, first_line = header[1], text.count("\n", 0, header.start()) + 1
    names, *records = _records(table, text[header.start() :], separator, first_line)
    columns = [name.lower() for name in names.cells]
    if any(name and columns.count(name) > 1 for name in columns):
        raise ZooError(f"{table}, line {first_line}: two columns have the same name. Rename one.")
    # Some programs end every row with a separator.
    usual = min(len(record.cells) for record in records) if len(records) > 1 else 0
    places = [place for place, name in enumerate(columns) if name in captions]
    for record in records:
        if any(record.cells[len(columns) :]):
            raise _misquoted(table, record.line, "more cells than columns", separator)
        for place in places:
            if _spills(record, place, columns, separator, max(usual, len(columns))):
                start, rest = record.cells[place : place + 2]
                raise _misquoted(table, record.line, f'"{rest}" seems to be the rest of "{start}"', separator)
        yield record.line, dict(zip(columns, record.cells + [""] * len(columns), strict=False))


def _records(table: Path, text: str, separator: str, first_line: int) -> Iterator[_Record]:
    lines, done = io.StringIO(text).readlines(), 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield _Record(first_line + done, "".join(lines[done : reader.line_num]), cells)
            done = reader.line_num
    except csv.Error as error:
        raise _misquoted(table, first_line + done, str(error), separator) from error


def _spills(record: _Record, place: int, columns: list[str], separator: str, most_cells: int) -> bool:
    """Whether the caption at a place has no quotes, and seems to run on into the next cell."""
    if separator not in PUNCTUATION or place + 1 >= len(record.cells) or not all(record.cells[place : place + 2]):
        return False
    caption, rest = record.cells[place : place + 2]
    if f"{caption}{separator}" not in record.written:  # a quote closes it
        return False
    # A sentence has a space after its comma, where a row that has none before the caption would not.
    reads_on = f"{separator}{caption}{separator} {rest}" in record.written and any(map(str.isalpha, rest))
    return reads_on or len(record.cells) > most_cells or not columns[place + 1]


def _misquoted(table: Path, line: int, reason: str, separator: str) -> ZooError:
    fix = f'Put a caption that holds "{separator}" or a quote between quotes, and double its own.'
    return ZooError(f"{table}, line {line}: {reason}. {fix}")


def json_rows(table: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line. Names are in lower case."""
    for number, line in enumerate(read_text(table).split("\n"), start=1):
        try:
            row = json.loads(line) if line.strip() else None
        except json.JSONDecodeError as error:
            raise ZooError(
                f"{table}, line {number}, column {error.colno}: {error.msg}. Write one JSON object to a line."
            ) from error
        except (ValueError, RecursionError) as error:
            raise ZooError(f"{table}, line {number}: it nests too deep, or a number is too long.") from error
        if isinstance(row, dict):
            yield number, {key.strip().lower(): value for key, value in row.items()}
        elif line.strip():
            raise ZooError(f"{table}, line {number}: write one JSON object to a line.")
