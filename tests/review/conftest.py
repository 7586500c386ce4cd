import asyncio
import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from howsure import Inbox
from howsure.review import _clock

APP = """
from contextlib import contextmanager
from howsure import Inbox
from tests.review.desk import agent_for, saver_for

@contextmanager
def agent():
    with saver_for({url!r}) as saver:
        yield agent_for(Inbox({url!r}), saver)
"""


@pytest.fixture(autouse=True)
def _no_inherited_inbox(monkeypatch):
    monkeypatch.delenv("HOWSURE_INBOX", raising=False)
    monkeypatch.delenv("HOWSURE_REVIEW_TOKEN", raising=False)


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path / "inbox.db")


@pytest.fixture
def later(monkeypatch):
    """Move the inbox's clock on by some seconds."""

    class Clock(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, tz):
            return datetime.now(tz) + cls.ahead

    def move(seconds):
        Clock.ahead += timedelta(seconds=seconds)

    monkeypatch.setattr(_clock, "datetime", Clock)
    return move


@pytest.fixture(params=["apply", "aapply"])
def apply(request, inbox):
    if request.param == "apply":
        return inbox.apply
    return lambda *args, **kwargs: asyncio.run(inbox.aapply(*args, **kwargs))


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(url):
        (app := tmp_path / "served.py").write_text(APP.format(url=url))
        options = ["--port", "0", "--inbox", url, "--app", f"{app}:agent"]
        command = [sys.executable, "-m", "howsure", "review", "serve", *options]
        root = Path(__file__).parents[2]
        servers.append(subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True))
        return next(m[0] for line in servers[-1].stderr if (m := re.search(r"http://\S+", line)))

    yield start
    for server in servers:
        server.terminate()
        server.communicate(timeout=60)


@pytest.fixture(params=["alone", "mounted"])
def desk(request, page):
    """Serve an inbox's desk from this process: by itself, or behind a host's sign-in."""
    from tests.private import create_app
    from tests.review.browsing import PREFIX, host_for, serving, sign_in

    make, prefix = (create_app, "") if request.param == "alone" else (host_for, PREFIX)
    sign_in(page, "day-shift")
    with ExitStack() as servers:
        yield lambda inbox, graph=None: servers.enter_context(serving(make(inbox, graph))) + prefix


@pytest.fixture
def home(inbox, desk):
    """The address of the inbox's desk."""
    return desk(inbox)
