"""The desk as an application, the work behind it, and its server."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Lifespan

from howsure._model.replies import describe_error
from howsure.review._application import apply_either, open_graph
from howsure.review._database import InboxUnavailableError
from howsure.review._inbox import Inbox, store_of
from howsure.review._store import UNDO_SECONDS, confirm_all
from howsure.review._threads import Graph
from howsure.review.web import queue, statistics
from howsure.review.web.auth import SIGN_IN_ROUTES, check_binding, protect
from howsure.review.web.pages import render, sentence
from howsure.review.web.queue import Desk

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


def _unavailable(request: Request, error: Exception) -> Response:
    typed = getattr(request.state, "typed", None)
    title = "The inbox is not available"
    return render("problem.html", 503, title=title, text=sentence(str(error)), resend=typed)


def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    title = "Not found" if error.status_code == 404 else "Refused"
    return render("problem.html", error.status_code, title=title, text=error.detail)


HANDLERS = {InboxUnavailableError: _unavailable, HTTPException: _http_error}


def create_app(
    inbox: Inbox, *, token: str | None = None, resumer: Resumer | None = None
) -> Starlette:
    """Return the desk as an ASGI application."""
    routes = [*queue.ROUTES, *statistics.ROUTES]
    resumer = resumer or Resumer(inbox, None)
    app = site(routes, token, resumer.running)
    app.state.desk = Desk(inbox, resumer)
    return app


def site(
    routes: list[Route], token: str | None, lifespan: Lifespan[Starlette] | None = None
) -> Starlette:
    """Return some pages behind the guard, with the static files and the pages for errors."""
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app = Starlette(
        routes=[*routes, *SIGN_IN_ROUTES, static],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=protect)],
        exception_handlers=HANDLERS,
        lifespan=lifespan,
    )
    app.state.token = token
    return app


async def serve(inbox: Inbox, host: str, port: int, token: str | None, app: str | None) -> None:
    """Serve until interrupted. With `app`, resume that graph's threads and use its hook."""
    check_binding(host, token)
    async with AsyncExitStack() as stack:
        resumer = Resumer(inbox, await stack.enter_async_context(open_graph(app))) if app else None
        store_of(inbox).notifier.adopt()
        listener = stack.enter_context(listen(host, port))
        print(f"{inbox!r} is at {address_of(host, listener)}", file=sys.stderr)
        await server_for(create_app(inbox, token=token, resumer=resumer)).serve([listener])


def server_for(app: Starlette) -> uvicorn.Server:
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
