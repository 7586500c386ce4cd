import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.provider_server import decisions
from tests.provider_server.clients import build
from tests.provider_server.formats import Reply, write
from tests.provider_server.history import History, as_events


class ProviderServer(ThreadingHTTPServer):
    """Keeps each request's body in `requests`, and answers it with `respond(body)`.

    A request whose history its provider would refuse gets a 400, and its reason is in `refused`.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.requests, self.refused, self.history = [], [], History()
        self.respond = lambda body: Reply()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client that gave up is no error
            super().handle_error(request, address)

    def client(self, provider, **options):
        """Return the provider's real LangChain client, pointed at this server, with no retries."""
        return build(provider, self.url, **options)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        fault_in = decisions.fault_in if "questions" in body else self.server.history.fault_in
        if reason := fault_in(body):
            self.server.refused.append(reason)
        reply = Reply(reason, status=400) if reason else self.server.respond(body)
        if reply.drop:
            return
        payload, own = write(reply, body, self.path)
        if reply.thinking is not None and reply.status == 200:
            self.server.history.sign(payload, body, reply.thinking)
        data = json.dumps(payload).encode() + b"\n" if reply.raw is None else reply.raw
        if reply.thinking is not None and body.get("stream"):
            data, own = as_events(payload), {"Content-Type": "text/event-stream"}
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | own | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
