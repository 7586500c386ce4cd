"""Write rows as JSON Lines or CSV."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from howsure._core.serialise import replacing

_FORMULA = re.compile(r"[\t\r\n]|[\s\ufeff\0]*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?")
# Where the list separator is ";", a spreadsheet starts a cell there, even in this file's quotes.
_INNER_FORMULA = re.compile(r"(?<=[;\t])(?=\"?(?:[=@]|[-+][^;\t]*[(|!]))")


def write_rows(path: str | Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write rows to a `.jsonl` or `.csv` file, which appears only once it is whole.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe, and lists and
    objects are written as JSON. In JSON Lines, a row leaves out the columns that it lacks.

    Raises:
        ValueError: If the path has another ending. No row is taken in that case.
    """
    path = Path(path).expanduser()
    kind = path.suffix.lower()
    if kind not in (".jsonl", ".csv"):
        raise ValueError(f"cannot write {path}: the name must end in .jsonl or .csv")
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        if kind == ".jsonl":
            for row in rows:
                file.write(_json({name: row[name] for name in columns if name in row}) + "\n")
        else:
            writer = csv.writer(file)
            writer.writerow(map(_cell, columns))
            writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def unguarded(cell: str) -> str:
    """Return a cell's text without the apostrophes that `write_rows` put before formulas."""
    text = re.sub(r"(?:^|(?<=[;\t]))'", "", cell)
    return text if _cell(text) == cell else cell


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=to_jsonable_python)
    # Some readers of JSON Lines would end a line at these.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else _json(value)
    if _NUMBER.fullmatch(text):
        return text
    text = _INNER_FORMULA.sub("'", text)
    return f"'{text}" if _FORMULA.match(text) else text
