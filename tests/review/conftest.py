import asyncio
from datetime import datetime, timedelta

import pytest

from howsure import Inbox
from howsure.review import _store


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

    monkeypatch.setattr(_store, "datetime", Clock)
    return move


@pytest.fixture(params=["apply", "aapply"])
def apply(request, inbox):
    if request.param == "apply":
        return inbox.apply
    return lambda *args, **kwargs: asyncio.run(inbox.aapply(*args, **kwargs))
