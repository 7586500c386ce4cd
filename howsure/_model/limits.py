"""The limits on a call: how many may be in flight, and how long each may take."""

import asyncio
import heapq
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

from langchain_core.exceptions import ModelTimeoutError
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import Step, Steps, in_thread
from howsure._core.internals import generating_on, has_async_client
from howsure._core.validate import is_number
from howsure._model.caller import Attempt, Caller, Clock, Layer, Request
from howsure._model.providers import provider_of
from howsure._model.replies import record_error

LIMIT_KEY = "howsure_limit"
"""The configurable key for the caller's `max_concurrency`, which LangGraph applies per level."""

BLOCKING_KEY = "howsure_blocks_loop"
"""Set for a sync run that holds up an event loop."""

BEGAN_KEY = "__howsure_began"
"""When a question began, by `time.monotonic`. The underscores keep it out of traces."""

SYNC_CLIENT_KEY = "howsure_sync_client"
"""Set by a sync batch, whose event loop the model's async client must not get tied to."""

T = TypeVar("T")


def began(config: RunnableConfig) -> float:
    """Return when the question of a call began. The calls of the oldest go first."""
    return config.get("configurable", {}).get(BEGAN_KEY) or time.monotonic()


def waiting(future: Future[None] | None) -> Steps[None]:
    """Wait for a future, if there is one."""
    if future is not None:
        yield Step(future.result, partial(asyncio.wrap_future, future))


class Semaphore:
    """Serves threads and tasks, the oldest question first, so that it ends before others begin."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: list[tuple[float, int, Future[None]]] = []
        self._arrivals = count()
        self._lock = threading.Lock()

    @contextmanager
    def slot(self, began: float = 0) -> Iterator[Future[None] | None]:
        """Take a slot, which is ours once the future is done if there is one."""
        granted: Future[None] | None = None
        with self._lock:
            if self._free:
                self._free -= 1
            else:
                heapq.heappush(self._waiting, (began, next(self._arrivals), granted := Future()))
        try:
            yield granted
        finally:
            if granted is None or not granted.cancel():
                self._pass_on()

    def _pass_on(self) -> None:
        with self._lock:
            while self._waiting:
                if (granted := heapq.heappop(self._waiting)[2]).set_running_or_notify_cancel():
                    break
            else:
                self._free += 1
                return
        granted.set_result(None)


class Slots:
    """The calls that one estimator may have in flight.

    Runs that hold up an event loop queue among themselves. Its tasks cannot give their slots back
    meanwhile, so waiting for those would never end.

    Args:
        size: The limit, unless a config has a `max_concurrency`.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._made: dict[tuple[int, bool], Semaphore] = {}

    def of(self, config: RunnableConfig) -> Semaphore:
        """Return the queue that a call with this config waits in."""
        given = config.get("configurable", {})
        key = given.get(LIMIT_KEY) or self._size, given.get(BLOCKING_KEY, False)
        return self._made.get(key) or self._made.setdefault(key, Semaphore(key[0]))


class DeadlineError(ModelTimeoutError, TimeoutError):
    """The model did not reply in time."""


class Limited(Layer):
    """Waits for a slot before each call, and from then on holds it to the timeout.

    Most clients have no timeout of their own. Several callers can share the slots.
    """

    def __init__(
        self, inner: Caller, models: Sequence[object], timeout: float | str | None, slots: Slots
    ) -> None:
        super().__init__(inner)
        self._seconds, self._slots = _seconds(timeout, models), slots

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        with self._slots.of(config).slot(began(config)) as granted:
            yield from waiting(granted)
            deadline = _Deadline(self._seconds)
            sync, awaited = self.inner.asking(replace(request, clock=deadline), config)
            if config.get("configurable", {}).get(SYNC_CLIENT_KEY):
                awaited = partial(_on_thread, sync)
            try:
                call, error = yield Step(
                    partial(deadline.run, sync), partial(deadline.arun, awaited)
                )
            except DeadlineError as late:
                return record_error(request.purpose, late), late
            return call, error


def _seconds(timeout: float | str | None, models: Sequence[object]) -> float | None:
    """Return the seconds that a call may take. The embedded model is slow, but cannot hang."""
    if timeout == "auto":
        return None if any(provider_of(model).is_embedded for model in models) else 120.0
    if timeout is None:
        return None
    if not is_number(timeout) or not 0 < timeout < 1e6:
        raise ValueError(f"timeout must be a number of seconds above 0, or None, not {timeout!r}")
    return timeout


class _Deadline(Clock):
    """Runs one call, and gives it up once its clock reaches the timeout."""

    def __init__(self, seconds: float | None) -> None:
        super().__init__()
        self._seconds = seconds

    def run(self, call: Callable[[], Attempt]) -> Attempt:
        """Make a sync call, on a thread that can be left behind: Python cannot interrupt one."""
        if self._seconds is None:
            return call()
        outcome = in_thread(call)
        while not outcome.done():
            if (left := self._left()) <= 0:
                self._is_abandoned = True
                raise self._error()
            wait([outcome], left)
        return outcome.result()

    async def arun(self, call: Callable[[], Awaitable[Attempt]]) -> Attempt:
        """Make an async call, and cancel it when the time is up."""
        try:
            async with asyncio.timeout(None) as timeout:
                self._watch(timeout)
                try:
                    return await call()
                except asyncio.CancelledError:
                    self._is_abandoned = True
                    raise
                finally:
                    self._alarm.cancel()
        except TimeoutError:
            raise self._error() from None

    def _watch(self, timeout: asyncio.Timeout) -> None:
        """Look at the clock when the time would be up, had it not been paused."""
        self._alarm = asyncio.get_running_loop().call_later(self._left(), self._look, timeout)

    def _look(self, timeout: asyncio.Timeout) -> None:
        if self._left() > 0:
            self._watch(timeout)
        else:
            timeout.reschedule(0)

    def _left(self) -> float:
        return (self._seconds or math.inf) - self.used()

    def _error(self) -> DeadlineError:
        return DeadlineError(f"the model did not reply within {self._seconds:g} s, the timeout")


def unpooled(model: BaseChatModel) -> BaseChatModel:
    """Keep a model with no async client, such as Bedrock's, off asyncio's default pool.

    That has a few threads for each core, and the wait for one would count against the deadline.
    """
    return model if has_async_client(model) else generating_on(model, _on_thread)


async def _on_thread(call: Callable[[], T]) -> T:
    def run() -> T:
        try:
            return call()
        except StopIteration as error:  # from a fake with no replies left; asyncio refuses it
            raise RuntimeError from error

    return await asyncio.wrap_future(in_thread(run))
