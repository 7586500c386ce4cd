import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from howsure.evals.data import BENCHMARKS, open_benchmark
from howsure.evals.data.benchmarks.catalogue import Download
from tests.evals.data_samples import SAMPLES

CONTENT = SAMPLES["gsm8k"][1].encode()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        status, body, headers = self.server.reply
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Publisher)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("HOWSURE_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(body, members=(), status=200, headers=None):
        server.reply, server.requests = (status, body, headers or {}), 0
        download = Download(f"http://127.0.0.1:{server.server_port}/test.jsonl", members)
        monkeypatch.setitem(BENCHMARKS, "gsm8k", replace(BENCHMARKS["gsm8k"], downloads=[download]))
        return server

    yield publish
    server.shutdown()
    server.server_close()


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("__MACOSX/._test.jsonl", "not this")
        archive.writestr(name, CONTENT)
    return buffer.getvalue()


def tarred(name):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(CONTENT)
        archive.addfile(entry, io.BytesIO(CONTENT))
    return buffer.getvalue()


def files(folder):
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("pack", [None, zipped, tarred])
def test_a_download_is_cached(publish, tmp_path, pack):
    server = publish(pack("../data/test.jsonl"), ("test.jsonl",)) if pack else publish(CONTENT)
    for _ in range(2):
        assert [row.gold for row in open_benchmark("gsm8k")] == [(-1200,)]
    assert server.requests == 1
    assert files(tmp_path) == ["benchmarks/gsm8k/test.jsonl"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"body": b"", "status": 404}, "404"),
        ({"body": CONTENT, "headers": {"Content-Length": 999}}, "cut short"),
        ({"body": b"Sign in", "headers": {"Content-Type": "text/html"}}, "a web page"),
        ({"body": zipped("other"), "members": ("test.jsonl",)}, "has no test.jsonl"),
        ({"body": b"junk", "members": ("test.jsonl",)}, "could not be opened"),
    ],
)
def test_a_failed_download_leaves_nothing(publish, tmp_path, reply, message):
    publish(**reply)
    with pytest.raises(OSError, match=f"could not download .*{message}.*--data"):
        open_benchmark("gsm8k")
    assert files(tmp_path) == []
