"""Tables as spreadsheets and scripts save them: rows by column name, each with its line for messages."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.runtime.reading import read_text


@contextmanager
def at_line(table: Path, line: int) -> Iterator[None]:
    """Puts the file and the line before the message of an error about a row."""
    try:
        yield
    except ZooError as error:
        raise ZooError(f"{table}, line {line}: {error}") from error


def csv_rows(table: Path, column: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not blank, with its line. Names are in lower case, and cells are stripped.

    Args:
        table: Separated by commas, semicolons, tabs or bars.
        column: One that the table must have. It finds the header below any title, and with it the separator.
    """
    text = read_text(table)
    header = re.search(rf'(?im)^(?=.*?([,;\t|]))(?:.*\1)? *"?{re.escape(column)}"? *(?:\1.*)?$', text)
    if not header:
        raise ZooError(f'{table} has no header with a "{column}" column and a column of captions.')
    separator, above = header[1], text.count("\n", 0, header.start())
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        columns = [name.strip().lower() for name in next(reader)]
        if any(name and columns.count(name) > 1 for name in columns):
            raise ZooError(f"{table}, line {line}: two columns have the same name. Rename one.")
        line = above + reader.line_num + 1
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(columns) :]):
                raise csv.Error("more cells than columns")
            if any(cells):
                yield line, dict(zip(columns, cells + [""] * len(columns), strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        fix = f'Put a caption that holds "{separator}" or a quote between quotes, and double its own.'
        raise ZooError(f"{table}, line {line}: {error}. {fix}") from error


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
