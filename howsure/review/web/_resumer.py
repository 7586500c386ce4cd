"""The work behind the page: end the waits whose time is up, and resume threads."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from howsure._model.replies import describe_error
from howsure.review._application import apply_either
from howsure.review._database import InboxUnavailableError
from howsure.review._inbox import Inbox, store_of
from howsure.review._store import UNDO_SECONDS, confirm_all
from howsure.review._threads import Graph

_logger = logging.getLogger("howsure")

_POLL = 2.0  # seconds; finds retries, expiries, and decisions that were made elsewhere


class Resumer:
    """A background task that makes decisions final and, given a graph, applies them.

    Attributes:
        error: Why the last pass could not be made at all, if it could not.
    """

    def __init__(self, inbox: Inbox, graph: Graph | None) -> None:
        self._inbox, self._graph = inbox, graph
        self._woken = asyncio.Event()
        self._stopping = False
        self.error: str | None = None

    def wake(self) -> None:
        """Look for decisions now, and again when one that was made now can no longer be undone."""
        self._woken.set()
        asyncio.get_running_loop().call_later(UNDO_SECONDS, self._woken.set)

    @asynccontextmanager
    async def running(self, app: object) -> AsyncIterator[None]:
        """Work for as long as the server runs. Its last decisions are dealt with as it stops."""
        task = asyncio.create_task(self._work())
        try:
            yield
        finally:
            self._stopping = True
            self._woken.set()
            await task
            with suppress(InboxUnavailableError):  # whoever next reads them makes them final
                await asyncio.to_thread(confirm_all, store_of(self._inbox))
            await self._pass()

    async def _work(self) -> None:
        while not self._stopping:
            self._woken.clear()
            await self._pass()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _POLL)

    async def _pass(self) -> None:
        try:
            if self._graph is None:
                await asyncio.to_thread(store_of(self._inbox).sweep)
            else:
                await apply_either(self._inbox, self._graph)
            self.error = None
        except Exception as error:
            if self.error != describe_error(error):
                _logger.warning("no thread can be resumed: %s", describe_error(error))
            self.error = describe_error(error)
