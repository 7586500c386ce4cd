"""The file that `score` writes, and how an inbox's verdicts get into it."""

import csv
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from howsure._core.estimate import every_call
from howsure._policy import Policy
from howsure.evals.data import read_records, write_rows
from howsure.evals.data.files.read import read_exactly
from howsure.evals.runs.queueing import REVIEWED, RowQueue, verdict_columns
from howsure.evals.runs.run import UNFINISHED, Result
from howsure.evals.runs.store import as_json

if TYPE_CHECKING:
    from howsure.review import Inbox

_ADDED = ("answer", "confidence", "status", "call_error")
_JUDGED = ("calibrated_confidence", "accepted")

_logger = logging.getLogger("howsure")

_ID = "review_id"


def check_target(out: Path, source: Path | None) -> None:
    """Refuse, before any call is paid for, an output that could not or must not be written."""
    if source and source.exists() and out.exists() and out.samefile(source):
        raise ValueError(f"{out} is the input; write the results to another file")
    if out.suffix.lower() not in (".jsonl", ".csv"):
        raise ValueError(f"the results go to a .jsonl or a .csv file, not to {out.name}")
    if out.is_dir():
        raise ValueError(f"{out} is a folder, but the results go to a file")


def run_of(out: Path) -> Path:
    """Return the folder of the run that is kept beside an output."""
    return out.with_name(f"{out.name}.run")


def write_scores(
    out: Path,
    columns: Sequence[str],
    results: Iterable[Result],
    policy: Policy | None,
    queue: RowQueue | None,
    *,
    has_claims: bool,
) -> None:
    """Write each row's own columns, and then its result. A queue takes the unsure rows."""
    added = _ADDED + ("claims",) * has_claims + (_JUDGED if policy else ())
    added += REVIEWED if queue else ()
    names = _keep_apart(columns, added)
    lines = (
        {
            **{names.get(k, k): value for k, value in result.row.columns.items()},
            **_fields(result),
            **({"claims": _claims(result)} if has_claims else {}),
            **(_judged(result, policy) if policy else {}),
            **(queue.take(result) if queue else {}),
        }
        for result in results
    )
    write_rows(out, [*names.values(), *added], lines)


def _keep_apart(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """Return each column's name in the output."""
    names = {column: column for column in columns}
    for column in [column for column in columns if column in added]:
        taken = set(names.values())
        while names[column] in taken:
            names[column] = f"input_{names[column]}"
        _logger.warning("the input's column %r is written as %r", column, names[column])
    return names


def _judged(result: Result, policy: Policy) -> dict[str, Any]:
    if (estimate := result.estimate) is None:
        return {"calibrated_confidence": 0.0, "accepted": False}
    chance = policy.apply(estimate).calibrated_confidence
    return {"calibrated_confidence": chance, "accepted": policy.passes(estimate)}


def _claims(result: Result) -> list[dict[str, Any]]:
    """Leave out the sources, which would repeat whole passages in one cell."""
    claims = result.estimate.claims if result.estimate else []
    return [claim.model_dump(exclude={"source"}) for claim in claims]


def _fields(result: Result) -> dict[str, Any]:
    if (estimate := result.estimate) is None:
        status = "unfinished" if result.error == UNFINISHED else "failed"
        return {"answer": None, "confidence": 0.0, "status": status, "call_error": result.error}
    calls = every_call(estimate.samples, estimate.calls)
    return {
        "answer": as_json(estimate.answer),
        "confidence": estimate.confidence,
        "status": estimate.status,
        "call_error": next((call.error for call in calls if call.error), None),
    }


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
