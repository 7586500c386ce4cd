"""Open a file of questions, or of inputs for the user's own chain."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from howsure._model.chain.inspect import Signature
from howsure._question import check_answer_type, explain
from howsure.evals.data._dataset import Dataset, Row, select
from howsure.evals.data.files.cells import Entry, decimal_mark
from howsure.evals.data.files.columns import Roles, choose_columns, choose_inputs, fold
from howsure.evals.data.files.exports import unpacked
from howsure.evals.data.files.read import Contents, Spool, read_file
from howsure.evals.data.files.rows import Layout

_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "totale", "totaal")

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
        columns: The header for any of the roles `question`, `system`, `choices`, `answer_type`,
            `context`, `answer`, `gold`, `correct` and `id`. An empty header turns a role off.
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
    roles = Roles(columns)
    kind = check_answer_type(answer_type) if answer_type else None
    defaults = {"answer_type": kind, "choices": choices}
    defaults = {name: value for name, value in defaults.items() if value is not None}

    def lay_out(spool: Spool, contents: Contents) -> Layout:
        def unpack(entry: Entry) -> Entry:
            return unpacked(entry, is_table=contents.is_table, whole=roles.named.values())

        def entries() -> Iterator[Entry]:
            return (unpack(entry) for _, entry in spool)

        found, reading = choose_columns(roles, entries, needs_gold=needs_gold)
        answers = (entry.get(h) for entry in entries() for h in found["gold"] + found["answer"])
        mark = decimal_mark(answers, contents.decimal_mark)
        return Layout(found, reading, needs_gold, unpack, defaults, mark, contents.is_table)

    return _open(Path(path), roles, lay_out, limit, seed, encoding)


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
    named = columns or {}
    known = next(filter(None, [*named.values(), *(signature.required or ())]), "")

    def lay_out(spool: Spool, _: Contents) -> Layout:
        inputs, found = choose_inputs(signature, list(spool.headers), named, needs_gold=needs_gold)
        reading = f"input {', '.join(map(repr, inputs.values()))}"
        reading += "".join(f"; gold {header!r}" for header in found["gold"])
        return Layout(found, reading, needs_gold, chain=signature, inputs=inputs)

    return _open(path, Roles({"question": known}), lay_out, limit, seed, encoding)


def _open(
    path: Path,
    roles: Roles,
    lay_out: Callable[[Spool, Contents], Layout],
    limit: int | None,
    seed: int | None,
    encoding: str | None,
) -> Dataset:
    if (path := path.expanduser()).exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    try:
        contents = read_file(path, roles, encoding)
        layout = lay_out(spool := Spool(contents.entries), contents)
        has_ids = _check(spool, layout, ids_required=bool(roles.named.get("id")))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None

    def rows() -> Iterator[Row]:
        for number, (_, entry) in enumerate(spool, start=1):
            yield layout.row(entry, None if has_ids else str(number))

    _log.info("%s", reading := f"Columns of {path.name}: {layout.reading}")
    headers, scored = list(spool.headers), select(spool.size, limit, seed)
    return Dataset(path.name, headers, "accuracy", rows, scored, seed or 0, reading=reading)


def _check(spool: Spool, layout: Layout, *, ids_required: bool) -> bool:
    """Read every row, and say whether each has an id of its own."""
    has_ids, have_tools = True, set[bool]()
    for place, entry in spool:
        try:
            row = layout.row(entry, None if has_ids else "")
            if len(have_tools := have_tools | {bool(row.question.tools)}) > 1:
                raise ValueError("put tool calls and other answers in files of their own")
            has_ids = bool(row.id) and spool.add_id(row.id)
            if ids_required and not has_ids:
                fault = f"{row.id!r} is used by an earlier row" if row.id else "is empty"
                raise ValueError(f"the id {fault}")
        except (ValueError, TypeError) as error:
            raise ValueError(f"{place}: {explain(error)}") from None
    if fold(row.question.text) in _TOTALS:
        raise ValueError(f"{place}: {row.question.text!r} looks like a row of totals; delete it")
    return has_ids
