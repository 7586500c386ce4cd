"""The rows of one queue. Every change is a conditional UPDATE, so a race has one winner."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, literal, select, tuple_
from sqlalchemy.dialects import postgresql, sqlite

from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.decisions import check_decision
from howsure.nodes.gate.review import EXPIRED
from howsure.review._database import Database
from howsure.review._events import Event, Notifier, event_of
from howsure.review._review import Kind, Review, Status
from howsure.review._rows import COLUMNS, derived, tags_of, to_review
from howsure.review._rows import storable as storable
from howsure.review._tables import claims, events, reviews, tags

Query = Select[*tuple[Any, ...]]
_c = reviews.c
_BATCH = 500
_EXPIRY = {"type": "reject", "message": EXPIRED}


def now() -> datetime:
    """Return the time in UTC."""
    return datetime.now(UTC)


def unexpired(table: Table = reviews) -> ColumnElement[bool]:
    """Return the condition that a review's time has not run out."""
    return table.c.expires_at.is_(None) | (table.c.expires_at > now())


def final_status(review: Review) -> Status:
    """Return the status that a decision gives a review. Only one kind has a thread to resume."""
    return "decided" if review.kind == "review" else "recorded"


def reopened(review: Review, error: str | None) -> dict[str, Any]:
    """Return the changes that take a review's decision back, and keep it as the draft."""
    decision = ("decision", "decided_by", "decided_at", "undo_until")
    cleared = dict.fromkeys((*decision, "paused_checkpoint", "retry_at", "failed_at"))
    kept = {"draft": review.decision, "error": error and storable(error)}
    return {**cleared, **kept, "status": "open", "attempts": 0, "expired": False}


@dataclass(frozen=True)
class ReviewStore:
    """The rows of one queue."""

    database: Database
    queue: str
    notifier: Notifier

    def add(
        self,
        case: Case,
        kind: Kind,
        thread_id: str | None,
        *,
        priority: float = 0,
        metadata: Mapping[str, Any] | None = None,
        expires_in: float | None = None,
        pause: Any = None,
    ) -> bool:
        """Insert a review; returns whether it is new. The metadata must be JSON data."""
        is_sqlite, created_at = self.database.engine.name == "sqlite", now()
        insert = (sqlite.insert(reviews) if is_sqlite else postgresql.insert(reviews)).values(
            id=case["id"],
            queue=self.queue,
            kind=kind,
            status="open",
            thread_id=thread_id,
            created_at=created_at,
            case_data=case,
            rank=-priority,
            metadata=dict(metadata or {}),
            expires_at=None if expires_in is None else created_at + timedelta(seconds=expires_in),
            pause=pause,
            is_watched=self.notifier.hook is not None,
        )
        statement = insert.on_conflict_do_nothing().execution_options(preserve_rowcount=True)
        with self.database.transaction() as connection:
            if connection.execute(statement).rowcount != 1:
                return False
            news = self._follow_up(connection, case["id"], None)
        self._tell(news)
        return True

    def change(self, id: str, was: Status, *only_if: ColumnElement[bool], **values: Any) -> bool:
        """Change a review if it still has a status; returns whether it did.

        A review whose time has run out takes no decision but its expiry.
        """
        if was == "open" and values.get("status", was) != was:
            values = {"decided_at": now(), **values}
        if was == "open" and values.get("decision") and not values.get("expired"):
            only_if = (*only_if, unexpired())
        update = reviews.update().where(_c.id == id, _c.status == was, *only_if).values(values)
        with self.database.transaction() as connection:
            if connection.execute(update).rowcount != 1:
                return False
            is_moved = values.get("status", was) != was
            news = self._follow_up(connection, id, was) if is_moved else []
        self._tell(news)
        return True

    def find(self, id: str) -> Review | None:
        """Return the review with an id, once any change that the clock owes it is made."""
        review = self._read(id)
        return self._read(id) if review and self._catch_up(review) else review

    def starting_with(self, prefix: str) -> list[Review]:
        """Return up to two reviews whose hexadecimal id has a prefix."""
        prefix = storable(prefix)
        near = self.fetch(self.select(_c.id.between(prefix, prefix + "z")).limit(2))
        return [self.find(review.id) or review for review in near if review.id.startswith(prefix)]

    def sweep(self) -> None:
        """Make the changes that the clock owes, and give the hook the events kept for it."""
        expired = self.select(_c.status == "open", _c.expires_at <= now())
        final = self.select(_c.status == "undoable", _c.undo_until <= now())
        for query in (expired.order_by(_c.expires_at), final):
            while batch := self.fetch(query.limit(_BATCH)):
                for review in batch:
                    self._catch_up(review)
        if self.notifier.hook is not None:
            kept = select(events.c.id).where(events.c.queue == self.queue).order_by(events.c.number)
            with self.database.connect() as connection:
                ids = dict.fromkeys(connection.scalars(kept))
            for review in filter(None, map(self._read, ids)):
                with self.database.transaction() as connection:
                    news = _take_events(connection, review)
                self._tell(news)

    def confirm(self, review: Review) -> bool:
        """Make an undoable decision final; returns whether it was still there to be made so."""
        final = {"status": final_status(review), "undo_until": None}
        return self.change(review.id, "undoable", _c.undo_until == review.undo_until, **final)

    def expire(self, review: Review) -> bool:
        """Reject a review in nobody's name; returns whether it was still open."""
        expiry = {"decision": check_decision(review.case, _EXPIRY), "expired": True, "error": None}
        return self.change(review.id, "open", status=final_status(review), **expiry)

    def failures(self, limit: int) -> list[Review]:
        """Return the latest decisions that have not reached their threads, unless dismissed."""
        is_new = _c.error.is_distinct_from(_c.dismissed_error)
        query = self.select(_c.failed_at.is_not(None), is_new)
        recently = now() - timedelta(days=1)  # a dropped decision is never put right
        found = self.fetch(query.order_by(_c.failed_at.desc()).limit(limit))
        return [r for r in found if r.status == "decided" or (r.decided_at or recently) > recently]

    def dismiss(self, review: Review) -> None:
        """Stop warning of a review's error, until it has another."""
        self.change(review.id, review.status, dismissed_error=_c.error, failed_at=None)

    def verdicts(self) -> Iterator[Review]:
        """Yield every review with a person's final decision, in order, a batch at a time."""
        is_verdict = _c.decision.is_not(None) & (_c.status != "undoable") & ~_c.expired
        query = self.select(_c.decided_at.is_not(None), is_verdict)
        query = query.order_by(_c.decided_at, _c.id).limit(_BATCH)
        batch = self.fetch(query)
        while batch:
            yield from batch
            batch = self.fetch(query.where(tuple_(_c.decided_at, _c.id) > decided_place(batch[-1])))

    def due(self, everything: bool) -> list[tuple[str, str]]:
        """Sweep, and return the id and the thread of each decision to apply, with retries last."""
        self.sweep()
        query = select(_c.id, _c.thread_id).where(_c.queue == self.queue, _c.status == "decided")
        if not everything:
            query = query.where((_c.attempts == 0) | (_c.retry_at <= now()))
        with self.database.connect() as connection:
            rows = connection.execute(query.order_by(_c.attempts, _c.decided_at))
            return [(row.id, row.thread_id) for row in rows]

    @contextmanager
    def lock_thread(self, thread_id: str) -> Iterator[bool]:
        """Try for a thread's lock; yields whether it was had. Its events wait until it is freed."""
        with ExitStack() as afterwards, self.database.lock(f"thread:{thread_id}") as held:
            if held:
                afterwards.enter_context(self.notifier.deferring(thread_id))
            yield held

    def progress(self, id: str) -> tuple[str | None, int]:
        """Return the checkpoint that a review was resumed from, and its fruitless attempts."""
        with self.database.connect() as connection:
            query = select(_c.paused_checkpoint, _c.attempts).where(_c.id == id)
            row = connection.execute(query).one()
        return row.paused_checkpoint, row.attempts

    def any_direct(self, ids: list[str]) -> bool:
        """Say whether any of some reviews, in any queue, was decided in a `Command`."""
        with self.database.connect() as connection:
            return "direct" in connection.scalars(select(_c.status).where(_c.id.in_(ids))).all()

    def select(self, *conditions: ColumnElement[bool]) -> Query:
        """Return the query for this queue's reviews that meet some conditions."""
        return select(*COLUMNS).where(_c.queue == self.queue, *conditions)

    def fetch(self, query: Query) -> list[Review]:
        """Return the reviews that a query finds."""
        with self.database.connect() as connection:
            return list(map(to_review, connection.execute(query)))

    def _read(self, id: str) -> Review | None:
        # The queue is compared here, lest the planner prefer its index to the primary key.
        with self.database.connect() as connection:
            query = select(*COLUMNS, _c.queue).where(_c.id == storable(id))
            row = connection.execute(query).first()
        return to_review(row) if row and row.queue == self.queue else None

    def _catch_up(self, review: Review) -> bool:
        """End a wait whose time is up; returns whether there was one."""
        if review.status == "undoable" and review.undo_until and review.undo_until <= now():
            self.confirm(review)
        elif review.status == "open" and review.expires_at and review.expires_at <= now():
            self.expire(review)
        else:
            return False
        return True

    def _follow_up(
        self, connection: Connection, id: str, was: Status | None
    ) -> list[tuple[Event, Review]]:
        """Keep the other tables in step with a new status. Returns what to tell the hook."""
        row = connection.execute(select(*COLUMNS, _c.is_watched).where(_c.id == id)).one()
        review = to_review(row)
        if was != "decided" or review.status == "open":  # applying it changes no verdict
            connection.execute(reviews.update().where(_c.id == id).values(derived(review)))
        if was == "open":
            connection.execute(tags.delete().where(tags.c.id == id))
            connection.execute(claims.delete().where(claims.c.id == id))
        elif review.status == "open" and review.metadata:
            times = {"created_at": review.created_at, "expires_at": review.expires_at}
            insert = tags.insert().values(id=id, rank=-review.priority, **times)
            connection.execute(insert, [{"tag": t} for t in tags_of(self.queue, review.metadata)])
        if (event := event_of(was, review)) is None:
            return []
        if was == "decided" and event == "opened":  # the decision was refused, so it is no news
            connection.execute(events.delete().where(events.c.id == id))
        if self.notifier.hook is not None:
            return [*_take_events(connection, review), (event, review)]
        if row.is_watched:  # the application has a hook, in another process
            connection.execute(events.insert().values(queue=self.queue, id=id, event=event))
        return []

    def _tell(self, news: list[tuple[Event, Review]]) -> None:
        for event, review in news:
            self.notifier.tell(event, review)


def decided_place(review: Review) -> ColumnElement[Any]:
    """Return a review's place in the order of decision."""
    return tuple_(literal(review.decided_at, _c.decided_at.type), literal(review.id))


def _take_events(connection: Connection, review: Review) -> list[tuple[Event, Review]]:
    """Remove and return the events that were kept for a hook."""
    kept = select(events).where(events.c.id == review.id).order_by(events.c.number)
    rows = connection.execute(kept.with_for_update()).all()
    connection.execute(events.delete().where(events.c.number.in_([row.number for row in rows])))
    return [(row.event, review) for row in rows]
