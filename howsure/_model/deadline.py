"""The time that one call may take. Most clients have no timeout of their own."""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import replace

from langchain_core.exceptions import ModelTimeoutError
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import in_thread
from howsure._model.caller import Attempt, Caller, Clock, Layer, Request
from howsure._model.replies import record_error


class DeadlineError(ModelTimeoutError, TimeoutError):
    """The model did not reply in time."""


class Timed(Layer):
    """Gives up on a call after so many seconds. With `None`, it waits."""

    def __init__(self, inner: Caller, seconds: float | None) -> None:
        super().__init__(inner)
        self._seconds = seconds

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        deadline = _Deadline(self._seconds)
        timed = replace(request, clock=deadline)
        try:
            return deadline.run(lambda: self.inner.call(timed, config))
        except DeadlineError as error:
            return record_error(request.purpose, error), error

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        deadline = _Deadline(self._seconds)
        timed = replace(request, clock=deadline)
        try:
            return await deadline.arun(lambda: self.inner.acall(timed, config))
        except DeadlineError as error:
            return record_error(request.purpose, error), error


class _Deadline(Clock):
    """Runs one call. Its clock stands still while a rate limit holds it, or any part, back."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._started = 0.0
        self._paused = 0.0
        self._pauses = 0
        self._lock = threading.Lock()
        self._is_abandoned = False

    def run(self, call: Callable[[], Attempt]) -> Attempt:
        """Make a sync call, on a thread that can be left behind: Python cannot interrupt one."""
        if self._seconds is None:
            return call()
        self._started = time.monotonic()
        outcome = in_thread(call)
        while not outcome.done():
            if (left := self._left()) <= 0:
                self._is_abandoned = True
                raise self._error()
            wait([outcome], left)
        return outcome.result()

    async def arun(self, call: Callable[[], Awaitable[Attempt]]) -> Attempt:
        """Make an async call, and cancel it when the time is up."""
        self._started = time.monotonic()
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

    @override
    def used(self) -> float:
        with self._lock:
            return self._now() - self._started

    @override
    def rewind(self, used: float) -> None:
        with self._lock:
            self._started = max(self._started, self._now() - used)

    @override
    def excusing(self, limiter: BaseRateLimiter) -> BaseRateLimiter:
        return _Excused(limiter, self)

    @override
    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock. A thread that was left behind ends here, and sends nothing more."""
        with self._lock:
            self._paused = self._now()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._started += self._now() - self._paused
        if self._is_abandoned:
            raise asyncio.CancelledError  # which no retry or fallback catches

    def _watch(self, timeout: asyncio.Timeout) -> None:
        """Look at the clock when the time would be up, had it not been paused."""
        self._alarm = asyncio.get_running_loop().call_later(self._left(), self._look, timeout)

    def _look(self, timeout: asyncio.Timeout) -> None:
        if self._left() > 0:
            self._watch(timeout)
        else:
            timeout.reschedule(0)

    def _now(self) -> float:
        return self._paused if self._pauses else time.monotonic()

    def _left(self) -> float:
        return (self._seconds or math.inf) - self.used()

    def _error(self) -> DeadlineError:
        return DeadlineError(f"the model did not reply within {self._seconds:g} s, the timeout")


class _Excused(BaseRateLimiter):
    def __init__(self, limiter: BaseRateLimiter, deadline: _Deadline) -> None:
        self._limiter = limiter
        self._deadline = deadline

    @override
    def acquire(self, *, blocking: bool = True) -> bool:
        with self._deadline.paused():
            return self._limiter.acquire(blocking=blocking)

    @override
    async def aacquire(self, *, blocking: bool = True) -> bool:
        with self._deadline.paused():
            return await self._limiter.aacquire(blocking=blocking)
