"""A limit on calls in flight that threads and event loops share."""

import asyncio
import heapq
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count

from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._model.caller import Attempt, Caller, Layer, Request

LIMIT_KEY = "howsure_limit"
"""The configurable key for the caller's `max_concurrency`, which LangGraph applies per level."""

BLOCKING_KEY = "howsure_blocks_loop"
"""Set for a sync run that holds up an event loop."""

BEGAN_KEY = "__howsure_began"
"""When a question began, by `time.monotonic`. The underscores keep it out of traces."""


def began(config: RunnableConfig) -> float:
    """Return when the question of a call began. The calls of the oldest go first."""
    return config.get("configurable", {}).get(BEGAN_KEY) or time.monotonic()


class _Queue:
    """A semaphore that serves the oldest question first, so that it ends before others begin."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: list[tuple[float, int, Future[None]]] = []
        self._arrivals = count()
        self._lock = threading.Lock()

    @contextmanager
    def slot(self, began: float) -> Iterator[Future[None] | None]:
        """Hold a slot, once the future is done if there is one."""
        turn: Future[None] | None = None
        with self._lock:
            if self._free:
                self._free -= 1
            else:
                heapq.heappush(self._waiting, (began, next(self._arrivals), turn := Future()))
        try:
            yield turn
        finally:
            if turn is None or not turn.cancel():
                self._pass_on()

    def _pass_on(self) -> None:
        with self._lock:
            while self._waiting:
                if (turn := heapq.heappop(self._waiting)[2]).set_running_or_notify_cancel():
                    break
            else:
                self._free += 1
                return
        turn.set_result(None)


class Slots:
    """The calls that one estimator may have in flight.

    Runs that hold up an event loop queue among themselves. Its tasks cannot give their slots back
    meanwhile, so waiting for those would never end.

    Args:
        size: The limit, unless a config has a `max_concurrency`.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._made: dict[tuple[int, bool], _Queue] = {}

    def of(self, config: RunnableConfig) -> _Queue:
        """Return the queue that a call with this config waits in."""
        given = config.get("configurable", {})
        key = given.get(LIMIT_KEY) or self._size, given.get(BLOCKING_KEY, False)
        return self._made.get(key) or self._made.setdefault(key, _Queue(key[0]))


class Limited(Layer):
    """Waits for a slot before each call. Several callers can share the slots."""

    def __init__(self, inner: Caller, slots: Slots) -> None:
        super().__init__(inner)
        self._slots = slots

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        with self._slots.of(config).slot(began(config)) as turn:
            if turn:
                turn.result()
            return self.inner.call(request, config)

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        with self._slots.of(config).slot(began(config)) as turn:
            if turn:
                await asyncio.wrap_future(turn)
            return await self.inner.acall(request, config)
