"""Serve the page."""

import os
import socket
import sys
from contextlib import AsyncExitStack

import uvicorn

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
        listener = stack.enter_context(_listen(host, port))
        name = f"[{host}]" if ":" in host else host
        print(f"{inbox!r} is at http://{name}:{listener.getsockname()[1]}/", file=sys.stderr)
        site = create_app(inbox, token=token, resumer=resumer)
        config = uvicorn.Config(site, log_level="warning", server_header=False, ws="none")
        await uvicorn.Server(config).serve([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise OSError(f"cannot listen on {host}, port {port}: {reason}") from None
