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

from howsure._model.replies import describe_error
from howsure.review import _outbox as outbox
from howsure.review._database import Database, InboxUnavailableError
from howsure.review._outbox import Event, Notice
from howsure.review._review import Review

Hook = Callable[[Event, Review], object]

_logger = logging.getLogger("howsure")

_PATIENCE = 1.0  # seconds for which a change waits for its hook
_all: weakref.WeakSet["Notifier"] = weakref.WeakSet()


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
                self.tell(kept)

    def _deliver(self, notice: Notice) -> None:
        try:
            with self._database.connect() as connection:
                if not outbox.has(connection, notice):
                    return
            settle = outbox.remove if self._call(notice.event, notice.review) else outbox.put_off
            with self._database.connect() as connection:
                settle(connection, notice)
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
