"""The file that `score` writes: its results, its rows in an inbox, and what reviewers decided."""

import csv
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from howsure._core.estimate import every_call
from howsure._core.policy import digest
from howsure._estimate import Estimate
from howsure._gate.case import Case
from howsure._gate.decisions import result_of
from howsure._policy import Policy
from howsure._question import dump_question
from howsure.evals.data import Row, read_records, write_rows
from howsure.evals.data.files.read import read_exactly
from howsure.evals.runs.job import Job
from howsure.evals.runs.run import UNFINISHED, Result
from howsure.evals.runs.store import RunStore, as_json

if TYPE_CHECKING:
    from howsure.review import Inbox, Review

_ADDED = ("answer", "confidence", "status", "call_error")
_JUDGED = ("calibrated_confidence", "accepted")
_REVIEWED = ("outcome", "final_answer", "review_id", "review_message", "reviewed_by")
_ID = "review_id"

_logger = logging.getLogger("howsure")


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


class RowQueue:
    """The gate for a run's rows. A review's id follows from its row, so none is queued twice."""

    def __init__(
        self, job: Job, threshold: float | None, policy: Policy | None, inbox: "Inbox"
    ) -> None:
        from howsure._agent.gate import check_method, gate_of
        from howsure.review._inbox import store_of  # which loads SQLAlchemy

        self._gate = gate_of(threshold, policy, "queue", None, inbox)
        check_method(job.method(job.labels[0]), self._gate)
        self._job, self._reviews, self._key = job, store_of(inbox), ""

    def join(self, store: RunStore) -> None:
        """Take the key that sets this run's reviews apart from those of a run with equal rows."""
        self._key = store.facts().get("review_key") or uuid4().hex
        store.put_facts(review_key=self._key)

    def take(self, result: Result) -> dict[str, Any]:
        """Queue a row if it is unsure and new, and return its columns.

        A row that failed is not queued, since the same command scores it again.
        """
        known = self._columns(result.row, result.estimate) if result.estimate else {}
        return dict.fromkeys(_REVIEWED) | known

    def _columns(self, row: Row, estimate: Estimate) -> dict[str, Any]:
        given = None if row.question.answer is None else estimate.answer  # in its typed form
        question = row.question.model_copy(update={"answer": given})
        case = self._gate.open(Case.of(question, estimate))
        place = [self._key, self._reviews.queue, self._job.labels[0], row.id]
        case = replace(case, id=digest(place) + digest(dump_question(row.question)))
        if review := self._reviews.find(case.id):
            # Calls that had failed may have changed the answer, but the reviewer saw this one.
            seen = {"answer": review.answer, "confidence": review.confidence}
            is_same = review.erased or review.answer == case.answer
            return {**({} if is_same else seen), **_review_columns(review)}
        if self._gate.passes(case):
            return {"outcome": "accepted", "final_answer": case.answer}
        metadata = {"file": self._job.dataset.name, "row": row.id}
        self._reviews.add(case.dump(), "queued", None, metadata=metadata)
        return {"outcome": "queued", "review_id": case.id}


def _review_columns(review: "Review") -> dict[str, Any]:
    """Return the columns of a queued row. A decision that can still be undone is none yet."""
    columns: dict[str, Any] = dict.fromkeys(_REVIEWED) | {"review_id": review.id}
    if review.decision is None or review.status == "undoable":
        return {**columns, "outcome": "queued"}
    if review.erased:
        return {**columns, "outcome": "deleted"}
    ruling = result_of(review.case, review.decision)
    return {
        **columns,
        "outcome": ruling.outcome,
        "final_answer": ruling.answer,
        "review_message": ruling.message,
        "reviewed_by": review.decided_by,
    }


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
    added += _REVIEWED if queue else ()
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
    if lacking := [name for name in _REVIEWED if name not in columns]:
        raise ValueError(
            f"{path} has no column {lacking[0]!r}, so its rows were not queued; score with an inbox"
        )
    merged = (
        {**row, **_review_columns(inbox.get(str(row[_ID])))} if row.get(_ID) else row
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
