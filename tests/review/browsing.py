"""The desk on a loopback port of this process, for a browser."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn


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
