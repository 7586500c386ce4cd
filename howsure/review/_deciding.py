"""Store a person's decision, and take it back.

A decision that can be undone has a status of its own, which no worker, hook or export acts on.
Undoing it and making it final both change that status, so only one of them can happen.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from howsure._gate.decisions import check_decision
from howsure.review._clock import now
from howsure.review._review import AlreadyDecidedError, Review
from howsure.review._rows import storable
from howsure.review._store import ReviewStore, final_status, reopened
from howsure.review._tables import reviews

UNDO_SECONDS = 6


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
    while review.status == "open":  # again only if the winner was refused or undone meanwhile
        won = store.change(
            review.id,
            "open",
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
    """Open a review again; returns whether there was still time."""
    until = reviews.c.undo_until
    is_in_time = (until == review.undo_until) & (until > now())
    return store.change(review.id, "undoable", is_in_time, **reopened(review, None))


def confirm_all(store: ReviewStore) -> None:
    """End the time to undo, for every decision that still has some."""
    for review in store.fetch(store.select(reviews.c.status == "undoable")):
        store.confirm(review)
