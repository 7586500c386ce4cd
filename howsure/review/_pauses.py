"""Where in its thread each review paused, by which one can tell that the thread has moved on."""

from datetime import datetime, timedelta

from sqlalchemy import select

from howsure._core.checkpoints import Place
from howsure.review._clock import now
from howsure.review._lists import Waiting
from howsure.review._store import ReviewStore
from howsure.review._tables import reviews

Pauses = dict[str, Place | None]
"""By the id of the review. One from an inbox of format 1 has no place."""

_c = reviews.c
_LOOK_AHEAD = 20
_LOOK_EVERY = timedelta(seconds=20)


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


class Lookout:
    """Picks the threads to check for having moved on. Each check reads a whole checkpoint."""

    def __init__(self, store: ReviewStore) -> None:
        self._store = store
        self._checked: dict[str, datetime] = {}

    def next_in_line(self, everything: bool) -> dict[str, Pauses]:
        """Return by thread the pauses at the head of the queue, less those checked lately."""
        head = Waiting(self._store).ids().limit(_LOOK_AHEAD).correlate(None)
        query = select(_c.id, _c.kind, _c.thread_id, _c.pause).where(_c.id.in_(head))
        with self._store.database.connect() as connection:
            rows = [row for row in connection.execute(query) if row.kind == "review"]
        since = now() - _LOOK_EVERY
        checked = {id: at for id, at in self._checked.items() if at > since and not everything}
        found: dict[str, Pauses] = {}
        for row in rows:
            if row.id not in checked and row.thread_id is not None:
                found.setdefault(row.thread_id, {})[row.id] = row.pause
                checked[row.id] = now()
        self._checked = checked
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
