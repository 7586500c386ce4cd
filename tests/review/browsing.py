"""The desk on a loopback port of this process, for a browser."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from howsure.review import review_app

PREFIX = "/staff/r%C3%A9view"
COOKIES = ("staff", "howsure_reviewer")


def host_for(inbox, graph=None):
    """Return a team's own application, whose cookie `staff` says who is signed in."""
    desk = review_app(inbox, graph, user=lambda request: request.cookies.get("staff"))
    return Starlette(routes=[Mount("/staff/réview", desk)])


def sign_in(page, name):
    """Be a reviewer of the host's, and have typed that name into the desk that stands alone."""
    cookies = [{"name": n, "value": name, "url": "http://127.0.0.1"} for n in COOKIES]
    page.context.add_cookies(cookies)
    return page


@contextmanager
def serving(app, port=0):
    """Yield the address at which an application answers."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        worker = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        worker.start()
        while worker.is_alive() and not server.started:
            time.sleep(0.01)
        try:
            yield address
        finally:
            server.should_exit = True
            worker.join()


@contextmanager
def broken_replies(page):
    """Have every reply to the page's scripts break off after its headers."""
    page.evaluate("""() => {
        window.whole = fetch;
        window.fetch = async () => new Response(new ReadableStream({ pull: (it) => it.error() }));
    }""")
    yield
    page.evaluate("() => { window.fetch = whole; }")
