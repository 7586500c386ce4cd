"""Read CSV and TSV, whatever the separator."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

from howsure.evals.data.files.entries import Entries
from howsure.evals.data.files.roles import Anchor, Roles
from howsure.evals.data.files.tables import HEAD, TableRow, filled, read_table
from howsure.evals.data.files.text import find_encoding, open_text

_SEPARATORS = (",", "\t", ";", "|")
_NO_SEPARATOR = "\x1f"
_LONGEST_CELL = 2**31 - 1


def find_separator(file: TextIO, roles: Roles) -> str:
    """Return the separator that makes the best header."""
    heads = {separator: _head(file, separator) for separator in _SEPARATORS}
    ranks = {
        separator: max(((roles.fit(cells), len(cells)) for _, cells in head), default=(0, 0))
        for separator, head in heads.items()
    }
    best = max(ranks, key=ranks.__getitem__)
    # In a list of questions with no other column, a comma is part of the question.
    return _NO_SEPARATOR if ranks[best][1] == 1 else best


def read_delimited(path: Path, encoding: str, roles: Roles, separator: str) -> Entries:
    """Yield the entries of a file."""
    with open_text(path, encoding) as file:
        quoted = separator not in ("\t", _NO_SEPARATOR) or _uses_quoting(file, separator)
        yield from read_table(split_lines(file, separator, quoted=quoted), roles)


def read_exactly(path: Path, column: str) -> Iterator[dict[str, str]]:
    """Yield rows with every space and line end of their cells, for a file that is written back."""
    with open_text(path, find_encoding(path)) as file:
        separator = find_separator(file, Anchor(column))
        with path.open(encoding=file.encoding, newline="") as exact:
            reader = csv.DictReader(exact, delimiter=separator, restval="", strict=True)
            if len(headers := reader.fieldnames or []) > len({*headers}):
                raise ValueError("two of its columns have the same header")
            for row in reader:
                if None in row:
                    raise ValueError(f"line {reader.line_num} has more cells than the header")
                yield row


def split_lines(
    file: TextIO, separator: str, *, quoted: bool, strict: bool = True
) -> Iterator[TableRow]:
    """Yield each row's cells, with the line that it starts on."""
    file.seek(0)
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    reader = csv.reader(
        file,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    start = 1
    try:
        for cells in reader:
            yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {start}: a quote is not closed, or is not doubled inside a cell ({error})"
        ) from None


def _head(file: TextIO, separator: str) -> list[TableRow]:
    return list(islice(filled(split_lines(file, separator, quoted=True, strict=False)), HEAD))


def _uses_quoting(file: TextIO, separator: str) -> bool:
    """Tell a spreadsheet's TSV from a program's, where a quote is text and must not join rows."""
    with suppress(ValueError):
        rows = sum(1 for _ in filled(split_lines(file, separator, quoted=True)))
        widths, lines = set(), 0
        for _, cells in filled(split_lines(file, separator, quoted=False)):
            widths.add(len(cells))
            lines += 1
        return rows == lines or len(widths) > 1 or widths == {1}
    return False
