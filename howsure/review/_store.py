"""The rows of one queue. Every change is a conditional UPDATE, so a race has one winner.

A decision that can be undone has a status of its own, which no worker, hook or export acts on.
Undoing it and making it final both change that status, so only one of them can happen.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, func, select

from howsure._gate.case import CaseData
from howsure._gate.decisions import EXPIRED, check_decision
from howsure.review._clock import now
from howsure.review._database import Database, InboxUnavailableError
from howsure.review._erase import erase_older, has_older
from howsure.review._events import Notice, Notifier, add_event, due_events, store_event, take_events
from howsure.review._review import AlreadyDecidedError, Kind, Review, Status, final_status
from howsure.review._rows import (
    COLUMNS,
    count_move,
    derived,
    insert_into,
    keep_in_step,
    note_drift,
    storable,
    to_review,
)
from howsure.review._schema import reviews, samples

Query = Select[*tuple[Any, ...]]
_c = reviews.c
_BATCH = 500
_GRACE = 1.01  # of the time that content is kept, so that it is erased in a few large steps
_EXPIRY = {"type": "reject", "message": EXPIRED}
UNDO_SECONDS = 6
UNDECIDED = ("open", "unlabelled")

_logger = logging.getLogger("howsure")


def unexpired(table: Table = reviews) -> ColumnElement[bool]:
    """Return the condition that a review's time has not run out."""
    return table.c.expires_at.is_(None) | (table.c.expires_at > now())


def reopened(review: Review, error: str | None) -> dict[str, Any]:
    """Return the changes that take a review's decision back, and keep it as the draft."""
    decision = ("decision", "decided_by", "decided_at", "undo_until")
    cleared = dict.fromkeys((*decision, "paused_checkpoint", "retry_at", "failed_at"))
    kept = {
        "draft": review.decision,
        "drafted_by": review.decided_by,
        "error": error and storable(error),
    }
    status = "unlabelled" if review.kind == "label" else "open"
    return {**cleared, **kept, "status": status, "attempts": 0, "expired": False}


@dataclass(frozen=True)
class ReviewStore:
    """The rows of one queue."""

    database: Database
    queue: str
    notifier: Notifier
    retain: timedelta | None = None

    def add(
        self,
        case: CaseData,
        kind: Kind,
        thread_id: str | None,
        *,
        priority: float = 0,
        metadata: Mapping[str, Any] | None = None,
        expires_in: float | None = None,
        pause: Any = None,
    ) -> bool:
        """Insert a review; returns whether it is new. The metadata must be JSON data."""
        created_at = now()
        values = {
            "id": case["id"],
            "queue": self.queue,
            "kind": kind,
            "status": "unlabelled" if kind == "label" else "open",
            "thread_id": thread_id,
            "created_at": created_at,
            "case_data": case,
            "rank": -priority,
            "metadata": dict(metadata or {}),
            "expires_at": None
            if expires_in is None
            else created_at + timedelta(seconds=expires_in),
            "pause": pause,
            "is_watched": self.notifier.hook is not None,
        }
        with self.database.transaction() as connection:
            insert = insert_into(connection, reviews).values(values).on_conflict_do_nothing()
            statement = insert.execution_options(preserve_rowcount=True)
            if connection.execute(statement).rowcount != 1:
                return False
            news = self._after_move(connection, case["id"], None)
        self.notifier.tell(news)
        self.forget_old()
        return True

    def change(self, id: str, was: Status, *only_if: ColumnElement[bool], **values: Any) -> bool:
        """Change a review if it still has a status; returns whether it did.

        A review whose time has run out takes no decision but its expiry. One that was erased
        only ever goes on to carry its rejection to its thread.
        """
        if was != "decided" or values.get("status") == "open":
            only_if = (*only_if, ~_c.erased)
        if was in UNDECIDED and values.get("status", was) != was:
            values = {"decided_at": now(), **values}
        if was == "open" and values.get("decision") and not values.get("expired"):
            only_if = (*only_if, unexpired())
        update = reviews.update().where(_c.id == id, _c.status == was, *only_if).values(values)
        with self.database.transaction() as connection:
            if connection.execute(update).rowcount != 1:
                return False
            is_moved = values.get("status", was) != was
            news = self._after_move(connection, id, was) if is_moved else []
        self.notifier.tell(news)
        return True

    def find(self, id: str) -> Review | None:
        """Return the review with an id, once any change that the clock owes it is made."""
        review = self._read(id)
        return self._read(id) if review and self._catch_up(review) else review

    def still(self, statuses: Sequence[Status], *conditions: ColumnElement[bool]) -> list[Review]:
        """Return the reviews that still have one of some statuses, now that time has passed."""
        found = self.fetch(self.select(_c.status.in_(statuses), *conditions))
        return [new for each in found if (new := self.find(each.id)) and new.status in statuses]

    def starting_with(self, prefix: str) -> list[Review]:
        """Return up to two reviews whose hexadecimal id has a prefix."""
        prefix = storable(prefix)
        near = self.fetch(self.select(_c.id.between(prefix, prefix + "z")).limit(2))
        return [self.find(review.id) or review for review in near if review.id.startswith(prefix)]

    def sweep(self) -> None:
        """Make the changes that the clock owes, and give the hook the events that are due."""
        expired = self.select(_c.status == "open", _c.expires_at <= now())
        final = self.select(_c.status == "undoable", _c.undo_until <= now())
        for query in (expired.order_by(_c.expires_at), final):
            while batch := self.fetch(query.limit(_BATCH)):
                for review in batch:
                    self._catch_up(review)
        if self.notifier.hook is not None:
            news = []
            for review in filter(None, map(self._read, due_events(self.database, self.queue))):
                with self.database.transaction() as connection:
                    news += take_events(connection, review)
            self.notifier.tell(news)
        self.forget_old()

    def forget_old(self) -> None:
        """Erase what has been kept long enough. Whoever happens to do so does not fail by it."""
        try:
            if self.retain and has_older(self.database, self.queue, self.retain * _GRACE):
                erase_older(self.database, self.queue, self.retain)
        except InboxUnavailableError as error:
            _logger.warning("old content could not be erased: %s", error)

    def confirm(self, review: Review) -> bool:
        """Make an undoable decision final; returns whether it was still there to be made so."""
        final = {"status": final_status(review), "undo_until": None}
        return self.change(review.id, "undoable", _c.undo_until == review.undo_until, **final)

    def copy_verdict(self, id: str) -> bool:
        """Put a review's verdict where it outlasts the review; returns whether it has one."""
        query = select(*COLUMNS, _c.correct).where(_c.id == id, ~_c.erased).with_for_update()
        with self.database.transaction() as connection:
            row = connection.execute(query).first()
            return row is not None and _copy_verdict(connection, to_review(row), row.correct)

    def expire(self, review: Review) -> bool:
        """Reject a review in nobody's name; returns whether it was still open."""
        expiry = {"decision": check_decision(review.case, _EXPIRY), "expired": True, "error": None}
        return self.change(review.id, "open", status=final_status(review), **expiry)

    @contextmanager
    def lock_thread(self, thread_id: str) -> Iterator[bool]:
        """Try for a thread's lock; yields whether it was had. Its events wait until it is freed."""
        with ExitStack() as afterwards, self.database.lock(f"thread:{thread_id}") as held:
            if held:
                afterwards.enter_context(self.notifier.deferring(thread_id))
            yield held

    def select(self, *conditions: ColumnElement[bool]) -> Query:
        """Return the query for this queue's reviews that meet some conditions, less the erased."""
        return select(*COLUMNS).where(_c.queue == self.queue, ~_c.erased, *conditions)

    def fetch(self, query: Query) -> list[Review]:
        """Return the reviews that a query finds."""
        return list(map(to_review, self.database.rows(query)))

    def count(self, query: Query, at_most: int) -> int:
        """Count the rows that a query finds, and stop at a bound."""
        some = query.limit(at_most).subquery()
        return self.database.scalar(select(func.count()).select_from(some)) or 0

    def _read(self, id: str) -> Review | None:
        # The queue is compared here, lest the planner prefer its index to the primary key.
        rows = self.database.rows(select(*COLUMNS, _c.queue).where(_c.id == storable(id)))
        return to_review(rows[0]) if rows and rows[0].queue == self.queue else None

    def _catch_up(self, review: Review) -> bool:
        """End a wait whose time is up; returns whether there was one."""
        if review.status == "undoable" and review.undo_until and review.undo_until <= now():
            self.confirm(review)
        elif review.status == "open" and review.expires_at and review.expires_at <= now():
            self.expire(review)
        else:
            return False
        return True

    def _after_move(self, connection: Connection, id: str, was: Status | None) -> list[Notice]:
        """Keep the other tables in step with a new status. Returns what to tell the hook."""
        query = select(*COLUMNS, _c.is_watched, _c.correct).where(_c.id == id)
        review = to_review(row := connection.execute(query).one())
        if review.erased:  # whose thread has had its rejection, or has gone on without
            last = dict.fromkeys(("thread_id", "error", "failed_at"))
            connection.execute(reviews.update().where(_c.id == id).values(last))
            return []
        keep_in_step(connection, self.queue, review, was)
        has_drifted = False
        if was != "decided" or review.status == "open":  # applying it changes no verdict
            columns = derived(review)
            connection.execute(reviews.update().where(_c.id == id).values(columns))
            count_move(connection, self.queue, review, was, (row.correct, columns["correct"]))
            if was:
                _copy_verdict(connection, review, columns["correct"])
            if review.kind == "audit" and row.correct != columns["correct"]:
                has_drifted = note_drift(connection, self.queue, review)
        has_hook = self.notifier.hook is not None
        if has_hook or row.is_watched:  # in which case the hook is in another process
            add_event(connection, self.queue, review, was)
            if has_drifted:
                store_event(connection, self.queue, review, "drifted")
        return take_events(connection, review) if has_hook else []


def _copy_verdict(connection: Connection, review: Review, correct: bool | None) -> bool:
    """A person who has said neither right nor wrong has skipped it, which counts as wrong."""
    is_said = review.decision is not None and not review.expired and review.status != "undoable"
    own = samples.update().where(samples.c.id == review.id)
    connection.execute(own.values(correct=bool(correct) if is_said else None))
    return is_said


def reviewer_name(by: str | None) -> str | None:
    """Return a name as it is stored."""
    if not isinstance(by, str | None):
        raise TypeError(f"by is the reviewer's name, not {type(by).__name__}")
    return storable(by or "").strip() or None


def decide(
    store: ReviewStore,
    review: Review,
    decision: Mapping[str, Any] | str,
    by: str | None,
    undo_for: float = 0,
) -> Review:
    """Do as `Inbox.decide` does, and leave some seconds in which to undo it."""
    name = reviewer_name(by)
    given = {"type": decision} if isinstance(decision, str) else decision
    while review.status in UNDECIDED:  # again only if the winner was refused or undone meanwhile
        won = store.change(
            review.id,
            review.status,
            status="undoable" if undo_for else final_status(review),
            decision=check_decision(review.case, given),
            decided_by=name,
            undo_until=now() + timedelta(seconds=undo_for) if undo_for else None,
            error=None,
        )
        review = store.find(review.id) or review
        if won:
            return review
    raise AlreadyDecidedError(review)


def undo(store: ReviewStore, review: Review) -> bool:
    """Open a review again; returns whether there was still time. For a verdict there always is."""
    if review.kind in ("audit", "label") and review.status == "recorded":
        changes = reopened(review, None) | ({"draft": None} if review.expired else {})
        return store.change(review.id, "recorded", **changes, expires_at=None)
    until = reviews.c.undo_until
    is_in_time = (until == review.undo_until) & (until > now())
    return store.change(review.id, "undoable", is_in_time, **reopened(review, None))


def confirm_all(store: ReviewStore) -> None:
    """End the time to undo, for every decision that still has some."""
    for review in store.fetch(store.select(reviews.c.status == "undoable")):
        store.confirm(review)
