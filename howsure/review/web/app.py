"""The desk as an application, the work behind it, and its server."""

import asyncio
import logging
import os
import socket
import sys
import webbrowser
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from hashlib import sha256
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from howsure._core.concurrency import in_thread
from howsure._model.replies import describe_error
from howsure.review._application import apply_either, open_graph
from howsure.review._database import InboxUnavailableError
from howsure.review._inbox import Inbox, store_of
from howsure.review._store import confirm_all
from howsure.review._threads import Graph
from howsure.review.web import labels, queue, statistics
from howsure.review.web.auth import Guard, NameOf, check_binding
from howsure.review.web.pages import render, sentence

_logger = logging.getLogger("howsure")

_POLL = 1.0  # seconds; finds what has become final or expired, and what was decided elsewhere


class Desk:
    """The pages of an inbox as an ASGI application, with a task that resumes decided threads.

    A mounted application is told of no lifespan, so that task also starts with the first request.

    Attributes:
        inbox: What is reviewed.
        error: Why the task's last pass could not be made at all, if it could not.
    """

    def __init__(
        self,
        inbox: Inbox,
        graph: Graph | None = None,
        *,
        token: str | None = None,
        user: NameOf | None = None,
    ) -> None:
        self.inbox, self._store, self._graph = inbox, store_of(inbox), graph
        self.error: str | None = None
        guard = Guard(sha256(repr(inbox).encode()).hexdigest()[:8], token, user)
        self._app = site([*queue.ROUTES, *labels.ROUTES, *statistics.ROUTES], guard, self)
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request."""
        self._start()
        await self._app(scope, receive, send)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Resume threads from now on. At the end, finish that, also for the last decisions."""
        task = self._start()
        try:
            yield
        finally:
            self._stop.set()
            await task
            with suppress(InboxUnavailableError):  # whoever next reads them makes them final
                await asyncio.to_thread(confirm_all, self._store)
            await self.resume()

    async def resume(self) -> None:
        """End the waits whose time is up and, given a graph, apply the decisions."""
        try:
            if self._graph is None:
                await asyncio.to_thread(self._store.sweep)
            else:
                await apply_either(self.inbox, self._graph)
            self.error = None
        except Exception as error:
            if self.error != describe_error(error):
                _logger.warning("no thread can be resumed: %s", describe_error(error))
            self.error = describe_error(error)

    def _start(self) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._stop = asyncio.Event()
            # The threads must not run in the context of whoever happened to come first.
            self._task = asyncio.create_task(self._work(), context=Context())
        return self._task

    async def _work(self) -> None:
        while not self._stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), _POLL)
            await self.resume()


def site(routes: list[Route], guard: Guard, desk: Desk | None = None) -> ASGIApp:
    """Return some pages behind a guard, with the static files and the pages for errors."""
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app = Starlette(
        routes=[*routes, *guard.routes(), static],
        exception_handlers={InboxUnavailableError: _unavailable, HTTPException: _http_error},
        lifespan=(lambda _: desk.running()) if desk else None,
    )
    app.state.desk = desk
    # Out here, `user` gets the request as the host has it, and what it raises is the host's.
    return BaseHTTPMiddleware(app, guard)


def _unavailable(request: Request, error: Exception) -> Response:
    typed, text = getattr(request.state, "typed", None), sentence(str(error))
    title = "The inbox is not available"
    return render(request, "problem.html", 503, title=title, text=text, resend=typed)


def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    title = {404: "Not found", 410: "Deleted"}.get(error.status_code, "Refused")
    return render(request, "problem.html", error.status_code, title=title, text=error.detail)


async def serve(
    inbox: Inbox,
    host: str,
    port: int,
    token: str | None,
    app: str | None,
    page: str = "",
    *,
    opens: bool = False,
) -> None:
    """Serve until interrupted. With `app`, resume that graph's threads and use its hook."""
    check_binding(host, token)
    async with AsyncExitStack() as stack:
        graph = await stack.enter_async_context(open_graph(app)) if app else None
        store_of(inbox).notifier.adopt()
        listener = stack.enter_context(listen(host, port))
        print(f"{inbox!r} is at {(address := address_of(host, listener) + page)}", file=sys.stderr)
        if opens:
            in_thread(lambda: webbrowser.open(address))
        await server_for(Desk(inbox, graph, token=token)).serve([listener])


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Return a server that is yet to be started."""
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False, ws="none"))


def address_of(host: str, listener: socket.socket) -> str:
    """Return the URL that a browser opens."""
    name = f"[{host}]" if ":" in host else host
    return f"http://{name}:{listener.getsockname()[1]}/"


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise an `OSError` that names the address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise OSError(f"cannot listen on {host}, port {port}: {reason}") from None
