"""Open a file of questions, or of inputs for the user's own chain."""

import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from howsure._core.serialise import load_instance
from howsure._model.chain.inspect import Signature
from howsure._question import ChainQuestion, check_answer_type, explain
from howsure.evals.data._dataset import Dataset, Row, select
from howsure.evals.data.files.cells import Entries, Entry, decimal_marks, is_blank
from howsure.evals.data.files.columns import (
    NAMES,
    PERHAPS_GOLD,
    Anchor,
    Roles,
    Unanchored,
    fold,
    settle,
)
from howsure.evals.data.files.exports import unpacked
from howsure.evals.data.files.read import (
    Spool,
    find_encoding,
    find_separator,
    open_text,
    read_delimited,
    read_json,
)
from howsure.evals.data.files.rows import Layout, checked
from howsure.evals.data.files.xlsx import read_workbook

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
_WHOLE = "input"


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


def open_inputs(
    path: Path,
    signature: Signature,
    *,
    needs_gold: bool,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """As `open_file`. `columns` gives the header for a variable of the chain, `gold` or `id`."""
    path, named = path.expanduser(), dict(columns or {})
    anchors = [*filter(None, named.values()), *(signature.required or ())]
    try:
        records = read_records(path, anchors[0] if anchors else None, encoding=encoding)
        spool, headers, total = keep(records)
        layout = _Layout.of(signature, headers, named, needs_gold)
        ids = set()
        for place, entry in spool:
            try:
                layout.row("", entry)
            except ValueError as error:
                raise ValueError(f"{place}: {explain(error)}") from None
            ids.add(str(entry.get(layout.id or "") or ""))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    has_ids = len(ids - {""}) == total

    def rows() -> Iterator[Row]:
        for number, (_, entry) in enumerate(spool, start=1):
            yield layout.row(str(entry[layout.id or ""] if has_ids else number), entry)

    used = ", ".join(map(repr, layout.inputs.values()))
    gold = f"; gold {layout.gold!r}" if layout.gold else ""
    _log.info("%s", reading := f"Columns of {path.name}: input {used}{gold}")
    scored = select(total, limit, seed)
    return Dataset(path.name, headers, "accuracy", rows, scored, seed or 0, reading=reading)


@dataclass(frozen=True)
class _Layout:
    signature: Signature
    inputs: dict[str, str]
    gold: str | None
    id: str | None
    needs_gold: bool

    @classmethod
    def of(
        cls, signature: Signature, headers: Sequence[str], named: dict[str, str], needs_gold: bool
    ) -> "_Layout":
        def find(name: str) -> str | None:
            return (
                name
                if name in headers
                else next((h for h in headers if fold(h) == fold(name)), None)
            )

        def header(role: str) -> str:
            if (found := find(name := named.get(role, role))) is None:
                raise ValueError(
                    f"there is no column {name!r}; found {', '.join(map(repr, headers)):.300}. "
                    f"Name it, as in columns={{{role!r}: 'Header'}}"
                )
            return found

        variables = signature.required or [role for role in named if role not in ("gold", "id")]
        if unknown := set(named) - {*variables, *signature.optional, "gold", "id"}:
            raise ValueError(f"the chain has no variable {min(unknown)!r}")
        inputs = {name: header(name) for name in variables}
        inputs |= {name: header(name) for name in signature.optional if find(named.get(name, name))}
        free = [each for each in headers if each not in inputs.values()]
        gold = header("gold") if named.get("gold") else None
        if "gold" not in named:
            gold = _gold_among(free, needs_gold)
        if needs_gold and gold is None:
            header("gold")
        if gold in inputs.values():
            raise ValueError(f"the column {gold!r} cannot be the gold, as the chain would see it")
        id = header("id") if named.get("id") else find("id")
        if signature.required is None:  # so the chain may use any column
            rest = [
                each for each in free if each not in (gold, id if signature.takes_text else None)
            ]
            inputs = inputs if signature.takes_text and inputs else {h: h for h in rest} | inputs
        if signature.takes_text and len(inputs) != 1:
            raise ValueError(
                f"the chain takes one text, which could be in {' or '.join(map(repr, inputs))}. "
                f"Name it, as in columns={{{_WHOLE!r}: 'Header'}}"
            )
        return cls(signature, inputs, gold, id, needs_gold)

    def row(self, id: str, entry: Entry) -> Row:
        cells = {name: entry.get(header) for name, header in self.inputs.items()}
        if cells and all(map(is_blank, cells.values())):
            raise ValueError("the chain's input is empty")
        given = {
            name: "" if cell is None else cell
            for name, cell in cells.items()
            if cell is not None or name not in self.signature.optional
        }
        value = given.popitem()[1] if self.signature.takes_text else given
        question = ChainQuestion.of(value, self.signature.output)
        try:
            return Row(id, question, (self._gold(entry),), entry)
        except ValueError:
            if self.needs_gold:
                raise
            return Row(id, question, (), entry)

    def _gold(self, entry: Entry) -> Any:
        if is_blank(cell := entry.get(self.gold or "")) and cell not in ([], {}):
            raise ValueError("the gold answer is empty")
        gold = checked(cell, "gold answer")
        return gold if self.signature.output is None else _record(self.signature.output, gold)


def _gold_among(headers: Sequence[str], needs_gold: bool) -> str | None:
    claims = [header for header in headers if fold(header) in NAMES["gold"]]
    if needs_gold and not claims:
        claims = [header for header in headers if fold(header) in ("answer", *PERHAPS_GOLD)]
    if len(claims) > 1:
        raise ValueError(f"the gold could be in {' or '.join(map(repr, claims))}; name it")
    return claims[0] if claims else None


def _record(kind: type[BaseModel], gold: Any) -> Any:
    """Check gold against the chain's class. It may leave out fields, such as those ignored."""
    try:
        data = json.loads(gold) if isinstance(gold, str) else gold
        load_instance(kind, data)
    except ValidationError as error:
        if any(problem["type"] != "missing" for problem in error.errors()):
            raise ValueError(f"the gold answer is no {kind.__name__}: {explain(error)}") from None
    except ValueError as error:
        raise ValueError(f"the gold answer is not JSON ({error})") from None
    return data
