"""Decisions on their way to their threads: which are due, how far they got, and which failed."""

from datetime import timedelta
from typing import Any

from sqlalchemy import select

from howsure.review._clock import now
from howsure.review._review import Review
from howsure.review._rows import storable
from howsure.review._store import ReviewStore
from howsure.review._tables import reviews

_c = reviews.c
PROMPT_ATTEMPTS = 3
_MAX_ATTEMPTS = 20
_LONGEST_WAIT = 3600


def due(store: ReviewStore, everything: bool) -> list[tuple[str, str]]:
    """Sweep, and return the id and the thread of each decision to apply, with retries last."""
    store.sweep()
    query = select(_c.id, _c.thread_id).where(_c.queue == store.queue, _c.status == "decided")
    if not everything:
        query = query.where((_c.attempts == 0) | (_c.retry_at <= now()))
    with store.database.connect() as connection:
        rows = connection.execute(query.order_by(_c.attempts, _c.decided_at))
        return [(row.id, row.thread_id) for row in rows]


def progress(store: ReviewStore, id: str) -> tuple[str | None, int]:
    """Return the checkpoint that a review was resumed from, and its fruitless attempts."""
    with store.database.connect() as connection:
        query = select(_c.paused_checkpoint, _c.attempts).where(_c.id == id)
        row = connection.execute(query).one()
    return row.paused_checkpoint, row.attempts


def any_direct(store: ReviewStore, ids: list[str]) -> bool:
    """Say whether any of some reviews, in any queue, was decided in a `Command`."""
    with store.database.connect() as connection:
        return "direct" in connection.scalars(select(_c.status).where(_c.id.in_(ids))).all()


def put_off(attempts: int, error: str) -> dict[str, Any]:
    """Return the changes that put off a decision: not at all at first, then for ever longer."""
    attempts += 1
    if attempts >= _MAX_ATTEMPTS:
        error = f"{error} (given up after {attempts} attempts)"
        return {"attempts": attempts, "retry_at": None, "error": storable(error)}
    wait = 0 if attempts < PROMPT_ATTEMPTS else 2 ** (attempts - PROMPT_ATTEMPTS)
    retry_at = now() + timedelta(seconds=min(wait, _LONGEST_WAIT))
    return {"attempts": attempts, "retry_at": retry_at, "error": storable(error)}


def failures(store: ReviewStore, limit: int) -> list[Review]:
    """Return the latest decisions that have not reached their threads, unless dismissed."""
    is_new = _c.error.is_distinct_from(_c.dismissed_error)
    query = store.select(_c.failed_at.is_not(None), is_new)
    recently = now() - timedelta(days=1)  # a dropped decision is never put right
    found = store.fetch(query.order_by(_c.failed_at.desc()).limit(limit))
    return [r for r in found if r.status == "decided" or (r.decided_at or recently) > recently]


def dismiss(store: ReviewStore, review: Review) -> None:
    """Stop warning of a review's error, until it has another."""
    store.change(review.id, review.status, dismissed_error=_c.error, failed_at=None)
