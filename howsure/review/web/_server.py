"""Serve the page."""

import os
import socket
import sys
from contextlib import AsyncExitStack

import uvicorn
from starlette.applications import Starlette

from howsure.review._application import open_graph
from howsure.review._inbox import Inbox, store_of
from howsure.review.web._app import create_app
from howsure.review.web._guard import check_binding
from howsure.review.web._resumer import Resumer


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
