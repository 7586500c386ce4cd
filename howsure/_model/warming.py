"""Send one call ahead of those that share its long prefix. Calls sent together all miss a cache."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiologic import Event
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._model.caller import Attempt, Caller, Layer, Request
from howsure._model.limiter import BLOCKING_KEY
from howsure._model.prompt_cache import KEPT_SECONDS, Caching, long_prefix


class Warming(Layer):
    """Holds a call back until the first with its prefix has ended, in whatever way.

    It goes outside the limit and the deadline, so that waiting takes no slot and no time of those.
    """

    def __init__(self, inner: Caller, caching: Caching) -> None:
        super().__init__(inner)
        self._caching = caching
        self._leads: dict[object, tuple[float, Event]] = {}
        self._lock = threading.Lock()

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        with self._turn(request, config) as lead:
            if lead is not None:
                lead.wait()
            return self.inner.call(request, config)

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        with self._turn(request, config) as lead:
            if lead is not None:
                await lead
            return await self.inner.acall(request, config)

    @contextmanager
    def _turn(self, request: Request, config: RunnableConfig) -> Iterator[Event | None]:
        """Yield the end of the call to wait for, or `None` if this one may go at once."""
        scope = self._caching.scope(request, config)
        if not (prefix := scope and long_prefix(request.messages, scope, request.tools)):
            yield None
            return
        # A run that holds up an event loop cannot wait for one of that loop's tasks.
        key = hash(prefix), request.structured, config.get("configurable", {}).get(BLOCKING_KEY)
        own, now = Event(), time.monotonic()
        with self._lock:
            while self._leads and next(iter(self._leads.values()))[0] < now - KEPT_SECONDS:
                del self._leads[next(iter(self._leads))]
            _, lead = self._leads.setdefault(key, (now, own))
        try:
            yield None if lead is own else lead
        finally:
            own.set()
