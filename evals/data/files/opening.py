"""`open_file`."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from howsure._question import check_answer_type, explain
from howsure.evals.data._dataset import Dataset, Row, select
from howsure.evals.data.files.cells import Layout
from howsure.evals.data.files.columns import settle
from howsure.evals.data.files.decimals import decimal_marks
from howsure.evals.data.files.delimited import find_separator, read_delimited
from howsure.evals.data.files.entries import Entries, Entry, read_json
from howsure.evals.data.files.exports import unpacked
from howsure.evals.data.files.headers import fold
from howsure.evals.data.files.roles import Anchor, Roles, Unanchored
from howsure.evals.data.files.spool import Spool
from howsure.evals.data.files.text import find_encoding, open_text
from howsure.evals.data.files.workbook import read_workbook

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "compressed",
    b"%PDF": "a PDF",
}
_JSON = (".json", ".jsonl", ".ndjson")
_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale", "totaal")
_Unpack = Callable[[Entry], Entry]

_log = logging.getLogger("howsure")


def open_file(
    path: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    answer_type: str | type[BaseModel] | None = None,
    choices: Sequence[Any] | None = None,
    needs_gold: bool = False,
    limit: int | None = None,
    seed: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Check the whole of a CSV, TSV, JSON, JSON Lines or xlsx file, and return its rows.

    Args:
        path: The file.
        columns: The header for any of the roles `question`, `choices`, `answer_type`, `context`,
            `answer`, `gold`, `correct` and `id`. An empty header turns a role off.
        answer_type: The answer type of rows that name none.
        choices: The choices of rows that give none.
        needs_gold: Whether every row must have gold, or a verdict on its existing answer. If so,
            and no column is named for either, the column `answer` is the gold, unless the other
            columns put that in doubt.
        limit: How many rows to take: the first ones, or with `seed` a sample.
        seed: Seeds that sample, and the order of the exemplars.
        encoding: That of a text file. By default Unicode or Windows-1252 is detected.

    Raises:
        ValueError: If the file or one of its rows cannot be read. It names the row and the cause.
        OSError: If the file cannot be opened.
    """
    path, roles = Path(path).expanduser(), Roles(columns)
    kind = check_answer_type(answer_type) if answer_type else None
    defaults = {"answer_type": kind, "choices": choices}
    defaults = {name: value for name, value in defaults.items() if value is not None}
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    try:
        entries, is_table, usual_mark = _read(path, roles, encoding)
        spool, own_columns, total = keep(entries)
        unpack = partial(unpacked, is_table=is_table, whole=roles.named.values())

        def cells() -> Iterator[Entry]:
            return (unpack(entry) for _, entry in spool)

        found, reading = settle(roles, cells, needs_gold=needs_gold)
        layout = Layout(found, defaults, _mark(cells(), found, usual_mark), needs_gold, is_table)
        has_ids = _check(spool, unpack, layout, ids_required=bool(roles.named.get("id")))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    _log.info("%s", reading := f"Columns of {path.name}: {reading}")
    source = partial(_rows, spool, unpack, layout, has_ids=has_ids)
    scored = select(total, limit, seed)
    return Dataset(path.name, own_columns, "accuracy", source, scored, seed or 0, reading=reading)


def read_records(path: Path, column: str | None, *, encoding: str | None = None) -> Entries:
    """Return the entries of a file that holds no questions. Its header is found by `column`."""
    return _read(path, Anchor(column) if column else Unanchored(), encoding)[0]


def _read(path: Path, roles: Roles, encoding: str | None) -> tuple[Entries, bool, str | None]:
    """Return the entries, whether they are a table's, and the decimal mark to presume."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        return read_workbook(path, roles), True, "."
    for start, kind in _OTHER_FORMATS.items():
        if magic.startswith(start):
            raise ValueError(f"it is {kind}; save it as CSV, TSV, JSON, JSON Lines or xlsx")
    with open_text(path, encoding := encoding or find_encoding(path)) as text:
        opening = "".join(text.read(4096).split())
        if opening.startswith(('{"', "[{")) or path.suffix.lower() in _JSON:
            return _unwrap(read_json(path, encoding), roles), False, "."
        separator = find_separator(text, roles)
    return read_delimited(path, encoding, roles, separator), True, None if separator == ";" else "."


def _unwrap(entries: Entries, roles: Roles) -> Entries:
    """Look inside a wrapper such as {"data": [...]}."""
    for place, entry in entries:
        lists = [
            value
            for value in entry.values()
            if isinstance(value, list) and value and isinstance(value[0], dict)
            if roles.fit(value[0])
        ]
        own = (key for key, value in entry.items() if not any(value is held for held in lists))
        if len(lists) != 1 or roles.fit(own):
            yield place, entry
            continue
        for number, item in enumerate(lists[0], start=1):
            if not isinstance(item, dict):
                raise ValueError(f"record {number}: expected a JSON object, not {item!r:.60}")
            yield f"record {number}", item


def keep(entries: Entries) -> tuple[Spool, list[str], int]:
    """Spool the entries, and return their headers and their number too."""
    spool, headers, total = Spool(), dict[str, None](), 0
    for place, entry in entries:
        spool.append(place, entry)
        headers |= dict.fromkeys(entry)
        total += 1
    if not total:
        raise ValueError("it has no rows")
    return spool, list(headers), total


def _mark(
    entries: Iterable[Entry], found: Mapping[str, list[str]], usual: str | None
) -> str | None:
    """Return the decimal mark that the answers show, or else the usual one."""
    names, marks = found["gold"] + found["answer"], set[str]()
    for entry in entries if names else ():
        marks |= decimal_marks(map(entry.get, names))
    return None if len(marks) > 1 else next(iter(marks), usual)


def _check(spool: Spool, unpack: _Unpack, layout: Layout, *, ids_required: bool) -> bool:
    """Read every row, and say whether each has an id of its own."""
    has_ids, have_tools = bool(layout.headers["id"]), set[bool]()
    with closing(sqlite3.connect("")) as seen:  # a set that overflows to disk
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY)")
        for place, saved in spool:
            try:
                entry = unpack(saved)
                question = layout.row(place, entry, saved).question
                if len(have_tools := have_tools | {bool(question.tools)}) > 1:
                    raise ValueError("put tool calls and other answers in files of their own")
                name = layout.cell(entry, "id") if has_ids else None
                insert = "INSERT OR IGNORE INTO ids VALUES (?)"
                has_ids = name is not None and bool(seen.execute(insert, [str(name)]).rowcount)
                if ids_required and not has_ids:
                    fault = "is empty" if name is None else f"{name!r} is used by an earlier row"
                    raise ValueError(f"the id {fault}")
            except (ValueError, TypeError) as error:
                raise ValueError(f"{place}: {explain(error)}") from None
    if fold(question.text) in _TOTALS:
        raise ValueError(f"{place}: {question.text!r} looks like a row of totals; delete it")
    return has_ids


def _rows(spool: Spool, unpack: _Unpack, layout: Layout, *, has_ids: bool) -> Iterator[Row]:
    for number, (_, saved) in enumerate(spool, start=1):
        entry = unpack(saved)
        name = layout.cell(entry, "id") if has_ids else number
        yield layout.row(str(name), entry, saved)
