"""A sample that is scored, and a person at its page."""

import json
import re
from pathlib import Path

import pytest

pytest.importorskip("howsure.review.web", exc_type=ImportError)

from starlette.testclient import TestClient

from howsure.evals.labels.api import prepare
from howsure.evals.labels.pages import Pages
from howsure.evals.runs.store import RunStore
from howsure.testing import ScriptedChatModel
from tests.private import Guard, site
from tests.scripts import says

HOME = "http://localhost:8766"
TEAMS = ["billing", "legal", "sales"]


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def tickets(path, count):
    """A file whose every fifth ticket is for legal, and all others for billing."""
    Path(path).write_text("\n".join(["Text,Desk", *(f"Ticket {n}.,{n % 7}" for n in range(count))]))
    return Path(path)


def number_in(text):
    return int(re.search(r"Ticket (\d+)\.", text)[1])


def team_of(text):
    return "billing" if number_in(text) % 5 else "legal"


def always_billing(text):
    """Wrong about every fifth ticket, and less sure of those."""
    return says("A", 90 if team_of(text) == "billing" else 60)


def router(reply=always_billing, name="router"):
    return ScriptedChatModel(lambda call: reply(call.prompt), model_name=name)


class Person:
    """Draws and scores a sample as `label` does, and then uses its page."""

    def __init__(self, source, model, out, sample=300, reuse=(), method="vanilla", **options):
        job, self.sheet = prepare(source, model, method, out, sample, reuse, options)
        with RunStore.write(job.folder) as store:
            job.carry_out(store)
        self.sheet.settle()
        app = site(Pages(self.sheet).routes(), Guard("label"))
        self.client = TestClient(app, base_url=HOME, headers={"origin": HOME})
        self.page = self.client.get("/")

    @property
    def is_asked(self):
        return self.page.url.path.startswith("/rows/")

    def go(self, path):
        self.page = self.client.get(path)

    def press(self, type, **fields):
        seen = re.search(r'name="seen" value="(\w+)"', self.page.text)[1]
        form = {"type": type, "seen": seen, **fields}
        self.page = self.client.post(self.page.url.path, data=form)
        return self.page

    def route(self, most=10**6):
        """Give each ticket its right team, and return how many were asked."""
        asked = 0
        while self.is_asked and asked < most:
            self.press(f"option-{TEAMS.index(team_of(self.page.text)) + 1}").raise_for_status()
            asked += 1
        return asked
