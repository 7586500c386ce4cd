"""Bring an inbox's verdicts into the file that `score` wrote."""

import csv
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from howsure.evals.data import read_records, write_rows
from howsure.evals.data.files.delimited import read_exactly
from howsure.evals.runs.queueing import REVIEWED, verdict_columns

if TYPE_CHECKING:
    from howsure.review import Inbox

_ID = "review_id"


def merge_verdicts(path: str | os.PathLike[str], inbox: "Inbox") -> dict[str, int]:
    """Update the queued rows in the output of `score`, and count the rows by their `outcome`.

    Rows are found by `review_id`, so the file may have been sorted, cut or given more columns.
    It needs no model and no run, and may be repeated.

    Raises:
        ValueError: If the file was not written with an inbox.
        LookupError: If this inbox lacks a row's review. The file is then left as it is.
    """
    path = Path(path).expanduser()
    if not hasattr(inbox, "pending"):
        raise TypeError(f"inbox must be an Inbox, not {type(inbox).__name__}")
    columns = dict.fromkeys(name for row in _rows(path) for name in row)
    if lacking := [name for name in REVIEWED if name not in columns]:
        raise ValueError(
            f"{path} has no column {lacking[0]!r}, so its rows were not queued; score with an inbox"
        )
    merged = (
        {**row, **verdict_columns(inbox.get(str(row[_ID])))} if row.get(_ID) else row
        for row in _rows(path)
    )
    write_rows(path, list(columns), merged)
    return count_outcomes(path)


def count_outcomes(path: Path) -> dict[str, int]:
    """Count a file's rows by their outcome, the commonest first."""
    return dict(Counter(row.get("outcome") or "not scored" for row in _rows(path)).most_common())


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file at {path} to merge the verdicts into")
    try:
        if path.suffix.lower() == ".csv":
            yield from read_exactly(path, _ID)
        else:
            yield from (row for _, row in read_records(path, _ID))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
