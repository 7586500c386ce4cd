"""Tell an application's hook what has happened to its reviews."""

import asyncio
import inspect
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

from sqlalchemy import Connection, select

from howsure._model.replies import describe_error
from howsure.review._review import Review, Status
from howsure.review._tables import events

Event = Literal["opened", "decided", "applied", "expired"]
Hook = Callable[[Event, Review], object]
News = list[tuple[Event, Review]]

_logger = logging.getLogger("howsure")

_PATIENCE = 1.0  # seconds for which a change waits for its hook
_all: weakref.WeakSet["Notifier"] = weakref.WeakSet()


def _event_of(was: Status | None, review: Review) -> Event | None:
    """Return the event, if there is one, in a review's coming from another status."""
    if review.status == "open":
        return None if was == "undoable" else "opened"
    if review.status == "applied":
        return "applied"
    if was in ("open", "undoable") and review.status in ("decided", "recorded", "direct"):
        return "expired" if review.expired else "decided"
    return None


class Notifier:
    """Calls a hook in order of events, on a thread of its own.

    A change waits a moment for its call, so a quick hook has run by the time that it returns. It
    does not wait behind an earlier call, so a slow hook holds up one change and not all.
    """

    def __init__(self, database: str, queue: str, hook: Hook | None) -> None:
        self.hook, self.queue, self._place = hook, queue, (database, queue)
        self.start()
        _all.add(self)

    def start(self) -> None:
        """Begin with no call under way. A forked child must, as it inherits no thread."""
        vars(self).pop("_loop", None)
        self._calls = ThreadPoolExecutor(1, "howsure-on-event")
        self._slow: Future[None] | None = None
        self._caller: threading.Thread | None = None
        self._guard = threading.Lock()
        self._deferred: dict[str | None, News] = {}

    def adopt(self) -> None:
        """Take the hook of another inbox of this process that is open on the same queue."""
        others = (other.hook for other in list(_all) if other._place == self._place)
        self.hook = self.hook or next(filter(None, others), None)

    def tell(self, event: Event, review: Review) -> None:
        """Have the hook called. The change must be committed."""
        with self._guard:
            if review.thread_id in self._deferred:
                self._deferred[review.thread_id].append((event, review))
                return
        try:
            call = self._calls.submit(self._call, event, review)
        except RuntimeError:  # the interpreter is closing, and starts no more work
            self._call(event, review)
            return
        is_behind = self._slow is not None and not self._slow.done()
        is_in_hook = threading.current_thread() is self._caller
        if is_behind or (not is_in_hook and wait([call], _PATIENCE).not_done):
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
                for event, review in kept:
                    self.tell(event, review)

    def _call(self, event: Event, review: Review) -> None:
        self._caller = threading.current_thread()
        try:
            if self.hook is not None and inspect.isawaitable(result := self.hook(event, review)):
                self._loop.run_until_complete(result)
        except Exception as error:
            reason = describe_error(error)
            _logger.warning("review %s: on_event failed on %r: %s", review.id, event, reason)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """One loop for all calls, since an async client is bound to the loop that first used it."""
        loop = asyncio.new_event_loop()
        weakref.finalize(self, loop.close)
        return loop


def news_of(
    connection: Connection,
    notifier: Notifier,
    review: Review,
    was: Status | None,
    *,
    is_watched: bool,
) -> News:
    """Return what to tell the hook of a new status, or keep it for one that is elsewhere."""
    if (event := _event_of(was, review)) is None:
        return []
    if was == "decided" and event == "opened":  # the decision was refused, so it is no news
        connection.execute(events.delete().where(events.c.id == review.id))
    if notifier.hook is not None:
        return [*take_kept(connection, review), (event, review)]
    if is_watched:  # the application has a hook, in another process
        connection.execute(events.insert().values(queue=notifier.queue, id=review.id, event=event))
    return []


def kept_ids(connection: Connection, queue: str) -> list[str]:
    """Return the ids of the reviews whose events wait for a hook, oldest first."""
    kept = select(events.c.id).where(events.c.queue == queue).order_by(events.c.number)
    return list(dict.fromkeys(connection.scalars(kept)))


def take_kept(connection: Connection, review: Review) -> News:
    """Remove and return the events that were kept for a hook."""
    kept = select(events).where(events.c.id == review.id).order_by(events.c.number)
    rows = connection.execute(kept.with_for_update()).all()
    connection.execute(events.delete().where(events.c.number.in_([row.number for row in rows])))
    return [(row.event, review) for row in rows]


def _restart() -> None:
    for notifier in list(_all):
        notifier.start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart)
