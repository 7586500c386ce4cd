"""Erase what users, models and reviewers have said, on request or by age.

A row stays, with nothing in it but ids, times and a bare verdict. So counts and certificates do
not change, a thread that pauses on it again cannot queue it anew, and no call runs a second time.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, false, func, select

from howsure._core.policy import digest
from howsure._gate.case import Case, CaseData
from howsure._gate.decisions import CLOSED, check_decision
from howsure._question import Question
from howsure.review._clock import now
from howsure.review._database import Database
from howsure.review._review import WAITING, Review, final_status, second_id
from howsure.review._rows import COLUMNS, count_move, insert_into, to_review
from howsure.review._schema import (
    AGED,
    calls,
    deletions,
    events,
    leases,
    reviews,
    samples,
    tags,
    walks,
)

ERASED = "(erased)"
WITH_THREAD = "with_thread"
"""The note on a case that was erased with all of its thread."""

_c = reviews.c
_BATCH = 200
_NO_RESULT = "This call has started before, and its record has been deleted. Do not repeat it."
_KEPT = ("threshold", "max_error", "batch", WITH_THREAD)
_WAITS = _c.status.in_(WAITING)
_CLEARED = (
    *("decided_by", "draft", "drafted_by", "search_text"),
    *("error", "dismissed_error", "failed_at", "expires_at", "undo_until"),
)


def erase_review(database: Database, queue: str, review: Review) -> int:
    """Erase a review, its copy for labelling, and its calls. Returns how many reviews it erased."""
    own_calls = (calls.c.review_id == review.id) | (calls.c.batch == review.case.get("batch"))
    return _erase(database, queue, _c.id.in_([review.id, second_id(review.id)]), own_calls)


def erase_thread(database: Database, queue: str, thread_id: str) -> int:
    """Erase a thread's reviews and calls. Returns how many reviews it erased."""
    with database.transaction() as connection:  # first, so that no late case slips between
        noted = insert_into(connection, deletions).on_conflict_do_nothing()
        connection.execute(noted.values(thread=digest([queue, thread_id]), deleted_at=now()))
    own, own_calls = _c.thread_id == thread_id, calls.c.thread_id == thread_id
    return _erase(database, queue, own, own_calls, **{WITH_THREAD: True})


def erase_if_late(database: Database, queue: str, id: str, thread_id: str, age: float) -> None:
    """Erase a case that has just been stored, if its thread was deleted in the last seconds."""
    is_recent = deletions.c.deleted_at >= now() - timedelta(seconds=age)
    own = select(deletions).filter_by(thread=digest([queue, thread_id])).where(is_recent)
    if database.scalar(select(own.exists())):
        _erase(database, queue, _c.id == id, false())


def erase_older(database: Database, queue: str, age: timedelta) -> int:
    """Erase what is older and no longer waits. Returns how many reviews it erased."""
    old, old_calls = _older(queue, now() - age)
    # The walk would count each of these as wrong, so a later one has to begin after them.
    last = select(func.max(samples.c.number)).join(reviews, _c.id == samples.c.id)
    with database.transaction(f"samples:{queue}") as connection:
        if number := connection.scalar(last.where(_c.queue == queue, old, ~samples.c.is_live)):
            mark = insert_into(connection, walks).values(queue=queue, key=AGED, last=number)
            connection.execute(mark.on_conflict_do_nothing())
    return _erase(database, queue, old, old_calls)


def has_older(database: Database, queue: str, age: timedelta) -> bool:
    """Say whether `erase_older` would find anything."""
    return any(
        database.scalar(select(select(table).filter_by(queue=queue).where(old).exists()))
        for table, old in zip((reviews, calls), _older(queue, now() - age), strict=True)
    )


def _older(queue: str, time: datetime) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """A thread that waits may yet need the results of its calls."""
    waits = select(_c.id).where(_c.queue == queue, _c.thread_id == calls.c.thread_id, _WAITS)
    return (
        _c.erased.is_(False) & (_c.created_at < time) & ~_WAITS,
        calls.c.erased.is_(False) & (calls.c.started_at < time) & ~waits.exists(),
    )


def _erase(
    database: Database,
    queue: str,
    which: ColumnElement[bool],
    which_calls: ColumnElement[bool],
    **notes: Any,
) -> int:
    ids = [row.id for row in database.rows(select(_c.id).where(_c.queue == queue, which))]
    count = 0
    for at in range(0, len(ids), _BATCH):  # in short transactions, so that the agent goes on
        batch = select(*COLUMNS).where(_c.id.in_(ids[at : at + _BATCH]), which).with_for_update()
        with database.transaction() as connection:
            found = list(map(to_review, connection.execute(batch)))
            _blank_reviews(connection, queue, found, notes)
        count += sum(not review.erased for review in found)
    own = select(calls.c.key, calls.c.call).where(calls.c.queue == queue, which_calls)
    with database.transaction() as connection:
        for key, call in connection.execute(own).all():
            bare = calls.update().where(calls.c.key == key).values(call={**call, "args": {}})
            connection.execute(
                bare.values(erased=True, thread_id=None, text=_NO_RESULT, result=None)
            )
    database.scrub()
    return count


def _blank_reviews(
    connection: Connection, queue: str, found: list[Review], notes: dict[str, Any]
) -> None:
    for review in found:
        is_undecided = review.status in ("open", "undoable", "unlabelled")
        status = final_status(review) if is_undecided else review.status
        rejection = check_decision(review.case, {"type": "reject", "message": CLOSED})
        blank: dict[str, Any] = dict.fromkeys(_CLEARED) | {
            "erased": True,
            "status": status,
            "case_data": _bare(review.case, notes),
            "decision": review.decision if review.erased else rejection,
            "expired": True,  # which says that the decision is no person's
            "decided_at": review.decided_at or now(),
            "thread_id": review.thread_id if status == "decided" else None,
            "metadata": {},
            "results": [],
        }
        connection.execute(reviews.update().where(_c.id == review.id).values(blank))
        if review.status == "open":
            count_move(connection, queue, replace(review, status=status), "open", (None, None))
    ids = [review.id for review in found]
    for table in (tags, leases, events):
        connection.execute(table.delete().where(table.c.id.in_(ids)))
    connection.execute(
        samples.update().where(samples.c.id.in_(ids)).values(content=None, history=None)
    )


def _bare(case: CaseData, notes: dict[str, Any]) -> CaseData:
    """Return a case that says only which policy had it, and what that promised."""
    notes = {key: value for key, value in case.items() if key in _KEPT} | notes
    question = Question(ERASED)
    estimate = Case.failed(question, ERASED).estimate
    estimate = estimate.model_copy(update={"policy_id": case["estimate"].get("policy_id")})
    return Case(question, estimate, case["id"], notes=notes).dump()
