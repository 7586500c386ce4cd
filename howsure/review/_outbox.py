"""The events that a hook has yet to take.

An event is stored with its change, and removed once a call of the hook has returned.
"""

from datetime import timedelta
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from howsure.review._clock import now
from howsure.review._review import Review, Status
from howsure.review._tables import events

Event = Literal["opened", "decided", "applied", "expired"]

_c = events.c
_TAKEN_FOR = timedelta(minutes=5)  # after which whoever took it is presumed dead
_FIRST_WAIT, _LONGEST_WAIT = 5, 86400


class Notice(NamedTuple):
    """A stored event, and its review as it stood when the event was taken."""

    number: int
    event: Event
    review: Review
    failures: int


def add(connection: Connection, queue: str, review: Review, was: Status | None) -> None:
    """Store the event, if there is one, in a review's coming from another status."""
    if (event := _event_of(was, review)) is None:
        return
    if was == "decided" and event == "opened":  # the decision was refused, so it is no news
        connection.execute(events.delete().where(_c.id == review.id))
    connection.execute(events.insert().values(queue=queue, id=review.id, event=event, due_at=now()))


def due_ids(connection: Connection, queue: str) -> list[str]:
    """Return the ids of the reviews that have events to take, longest due first."""
    due = select(_c.id).where(_c.queue == queue, _c.due_at <= now()).order_by(_c.due_at)
    return list(dict.fromkeys(connection.scalars(due)))


def take(connection: Connection, review: Review) -> list[Notice]:
    """Return a review's events that are due, and keep them from others for a while."""
    due = select(events).where(_c.id == review.id, _c.due_at <= now()).order_by(_c.number)
    if rows := connection.execute(due.with_for_update()).all():
        taken = events.update().where(_c.number.in_([row.number for row in rows]))
        connection.execute(taken.values(due_at=now() + _TAKEN_FOR))
    return [Notice(row.number, row.event, review, row.failures) for row in rows]


def has(connection: Connection, notice: Notice) -> bool:
    """Say whether an event is still stored. One that waited long may have been taken twice."""
    return connection.scalar(select(_c.number).where(_c.number == notice.number)) is not None


def remove(connection: Connection, notice: Notice) -> None:
    """Forget an event that the hook has taken."""
    connection.execute(events.delete().where(_c.number == notice.number))


def put_off(connection: Connection, notice: Notice) -> None:
    """Make an event on which the hook has failed due again, later each time."""
    wait = timedelta(seconds=min(_FIRST_WAIT * 2**notice.failures, _LONGEST_WAIT))
    failed = events.update().where(_c.number == notice.number)
    connection.execute(failed.values(due_at=now() + wait, failures=notice.failures + 1))


def _event_of(was: Status | None, review: Review) -> Event | None:
    if review.status == "open":
        return None if was == "undoable" else "opened"
    if review.status == "applied":
        return "applied"
    if was in ("open", "undoable") and review.status in ("decided", "recorded", "direct"):
        return "expired" if review.expired else "decided"
    return None
