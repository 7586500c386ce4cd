"""Where in its thread each review paused, by which one can tell that the thread has moved on."""

from sqlalchemy import select

from howsure._core.checkpoints import Place
from howsure.review._lists import Waiting
from howsure.review._store import ReviewStore
from howsure.review._tables import reviews

Pauses = dict[str, Place | None]
"""By the id of the review. One from an inbox of format 1 has no place."""

_c = reviews.c


def pauses_on(store: ReviewStore, thread_id: str) -> Pauses:
    """Return the pauses of a thread's reviews that it has not taken a decision on."""
    query = select(_c.id, _c.pause).where(
        _c.queue == store.queue,
        _c.thread_id == thread_id,
        _c.status.in_(("open", "undoable", "decided")),
        _c.kind == "review",
    )
    with store.database.connect() as connection:
        return {row.id: row.pause for row in connection.execute(query)}


def next_in_line(store: ReviewStore, count: int) -> dict[str, Pauses]:
    """Return the pauses among the reviews at the head of the queue, by thread."""
    head = Waiting(store).ids().limit(count).correlate(None)
    query = select(_c.id, _c.kind, _c.thread_id, _c.pause).where(_c.id.in_(head))
    found: dict[str, Pauses] = {}
    with store.database.connect() as connection:
        for row in connection.execute(query):
            if row.kind == "review" and row.thread_id is not None:
                found.setdefault(row.thread_id, {})[row.id] = row.pause
    return found


def drop(store: ReviewStore, id: str, pause: Place | None) -> None:
    """Close an open review whose thread has left a pause, unless it has paused on it anew."""
    is_same = _c.pause["checkpoint"].as_string() == (pause and pause["checkpoint"])
    error = "the thread moved on before anyone decided"
    store.change(id, "open", is_same, status="dropped", error=error)


def ask_again(store: ReviewStore, id: str, pause: Place | None) -> None:
    """Note that a thread has paused on a review once more, as it does after an edit or a crash."""
    fresh = {"pause": pause, "attempts": 0}
    store.change(id, "open", pause=pause)
    store.change(id, "undoable", pause=pause)
    store.change(id, "decided", _c.paused_checkpoint.is_(None), **fresh)
    fresh |= dict.fromkeys(("error", "failed_at", "paused_checkpoint"))
    store.change(id, "dropped", _c.decision.is_not(None), status="decided", **fresh)
    store.change(id, "dropped", status="open", decided_at=None, **fresh)
