"""Tell an application's hook what has happened to its reviews.

An event is stored with its change, and removed once a call of the hook has returned.
"""

import asyncio
import inspect
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from howsure._model.replies import describe_error
from howsure.review._clock import now
from howsure.review._database import Database, InboxUnavailableError
from howsure.review._review import Review, Status
from howsure.review._schema import events

Event = Literal["opened", "decided", "applied", "expired", "dropped", "drifted"]
Hook = Callable[[Event, Review], object]

_logger = logging.getLogger("howsure")

_HOOK_WAIT = 1.0  # seconds for which a change waits for its hook
_all: weakref.WeakSet["Notifier"] = weakref.WeakSet()
_c = events.c
_TAKEN_FOR = timedelta(minutes=5)  # after which whoever took it is presumed dead
_FIRST_WAIT, _LONGEST_WAIT = 5, 86400


class Notice(NamedTuple):
    """A stored event, and its review as it stood when the event was taken."""

    number: int
    event: Event
    review: Review
    failures: int


class Notifier:
    """Calls a hook in order of events, on a thread of its own.

    A change waits a moment for its call, so a quick hook has run by the time that it returns. It
    does not wait behind an earlier call, so a slow hook holds up one change and not all.
    """

    def __init__(self, database: Database, queue: str, hook: Hook | None) -> None:
        self.hook, self._database, self._place = hook, database, (database.name, queue)
        self.start()
        _all.add(self)

    def start(self) -> None:
        """Begin with no call under way. A forked child must, as it inherits no thread."""
        vars(self).pop("_loop", None)
        self._calls = ThreadPoolExecutor(1, "howsure-on-event")
        self._slow: Future[None] | None = None
        self._caller: threading.Thread | None = None
        self._guard = threading.Lock()
        self._deferred: dict[str | None, list[Notice]] = {}

    def adopt(self) -> None:
        """Take the hook of another inbox of this process that is open on the same queue."""
        others = (other.hook for other in list(_all) if other._place == self._place)
        self.hook = self.hook or next(filter(None, others), None)

    def tell(self, notices: list[Notice]) -> None:
        """Have the hook called. The changes must be committed."""
        call = None
        for notice in notices:
            with self._guard:
                if notice.review.thread_id in self._deferred:
                    self._deferred[notice.review.thread_id].append(notice)
                    continue
            try:
                call = self._calls.submit(self._deliver, notice)
            except RuntimeError:  # the interpreter is closing, and starts no more work
                self._deliver(notice)
        if call is None:
            return
        is_behind = self._slow is not None and not self._slow.done()
        is_in_hook = threading.current_thread() is self._caller
        if is_behind or (not is_in_hook and wait([call], _HOOK_WAIT).not_done):
            self._slow = call

    @contextmanager
    def deferring(self, thread_id: str) -> Iterator[None]:
        """Keep back the events of a graph's thread until the block ends."""
        with self._guard:
            is_first = thread_id not in self._deferred
            kept = self._deferred.setdefault(thread_id, [])
        try:
            yield
        finally:
            if is_first:
                with self._guard:
                    del self._deferred[thread_id]
                self.tell(kept)

    def _deliver(self, notice: Notice) -> None:
        own = _c.number == notice.number
        delay = timedelta(seconds=min(_FIRST_WAIT * 2**notice.failures, _LONGEST_WAIT))
        try:
            # One that waited long may have been taken twice, and delivered since.
            if not self._database.rows(select(_c.number).where(own)):
                return
            is_taken = self._call(notice.event, notice.review)
            later = events.update().values(due_at=now() + delay, failures=notice.failures + 1)
            with self._database.connect() as connection:
                connection.execute((events.delete() if is_taken else later).where(own))
        except InboxUnavailableError as error:
            _logger.warning("review %s: %r is kept: %s", notice.review.id, notice.event, error)

    def _call(self, event: Event, review: Review) -> bool:
        """Call the hook; returns whether it returned."""
        assert self.hook is not None
        self._caller = threading.current_thread()
        try:
            if inspect.isawaitable(result := self.hook(event, review)):
                self._loop.run_until_complete(result)
        except Exception as error:
            failed = "review %s: on_event failed on %r, and will be called again: %s"
            _logger.warning(failed, review.id, event, describe_error(error))
            return False
        return True

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """One loop for all calls, since an async client is bound to the loop that first used it."""
        loop = asyncio.new_event_loop()
        weakref.finalize(self, loop.close)
        return loop


def _restart() -> None:
    for notifier in list(_all):
        notifier.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart)


def add_event(connection: Connection, queue: str, review: Review, was: Status | None) -> None:
    """Store the event, if there is one, in a review's coming from another status."""
    if (event := _event_of(was, review)) is None:
        return
    if was == "decided" and event == "opened":  # the decision was refused, so it is no news
        connection.execute(events.delete().where(_c.id == review.id))
    store_event(connection, queue, review, event)


def store_event(connection: Connection, queue: str, review: Review, event: Event) -> None:
    """Store an event for the hook."""
    connection.execute(events.insert().values(queue=queue, id=review.id, event=event, due_at=now()))


def due_events(database: Database, queue: str) -> list[str]:
    """Return the ids of the reviews that have events to take, longest due first."""
    due = select(_c.id).where(_c.queue == queue, _c.due_at <= now()).order_by(_c.due_at)
    return list(dict.fromkeys(row.id for row in database.rows(due)))


def take_events(connection: Connection, review: Review) -> list[Notice]:
    """Return a review's events that are due, and keep them from others for a while."""
    due = select(events).where(_c.id == review.id, _c.due_at <= now()).order_by(_c.number)
    if rows := connection.execute(due.with_for_update()).all():
        taken = events.update().where(_c.number.in_([row.number for row in rows]))
        connection.execute(taken.values(due_at=now() + _TAKEN_FOR))
    return [Notice(row.number, row.event, review, row.failures) for row in rows]


def _event_of(was: Status | None, review: Review) -> Event | None:
    if review.kind == "label":  # for which nobody waits
        return None
    if review.status == "open":
        return None if was == "undoable" else "opened"
    if review.status in ("applied", "dropped"):
        return review.status
    if was in ("open", "undoable") and review.status in ("decided", "recorded", "direct"):
        return "expired" if review.expired else "decided"
    return None
