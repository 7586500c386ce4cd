"""The guide's own code takes an agent from shadow to labels to a certified gate."""

import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

import pytest

from howsure._cli import main
from tests.provider_server import Reply, prompt
from tests.test_docs import ROOT, blocks

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

GUIDE = ROOT / "docs/guide/certify.md"
GUESSES = count(100)


def respond(body):
    """Orders that end in 0 get an amount that changes, and those that end in 1 a made-up gift."""
    if not body.get("tools"):
        found = re.findall(r"Sentence (\d+) says (.*)", prompt(body))
        verdicts = (f"Sentence {n}: {'un' * ('gift' in text)}supported" for n, text in found)
        return Reply("\n".join(verdicts))
    if "output" in (last := body["input"][-1]):
        return Reply("It is refunded.")
    asked = str(last["content"])
    order = int(re.search(r"order (\d+)", asked)[1])
    if "Refund" not in asked:
        return Reply("You get a gift." if order % 10 == 1 else "Returns are free for 30 days.")
    amount = 20 if order % 10 else next(GUESSES)
    return Reply("", calls=[("refund", {"order": order, "amount": amount})])


@contextmanager
def labelling(words):
    command = [sys.executable, "-m", "howsure", *words, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(m[0] for line in process.stderr if (m := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


def label_all(page, address):
    page.goto(address)
    while page.locator("#decision").count():
        assert "onfidence" not in page.inner_text("body")
        answer, meta = page.inner_text(".answering section"), page.inner_text(".meta")
        is_wrong = "gift" in answer or ("call" in answer and re.search(r"thread \d*0 ", meta))
        shown = page.get_attribute("#decision", "data-review")
        page.get_by_role("button", name="Wrong" if is_wrong else "Right").click()
        expect(page.locator(f'[data-review="{shown}"]')).to_have_count(0)
        page.wait_for_load_state()
    expect(page.locator("main")).to_contain_text("More labels would not help")


def test_the_guide(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.respond, names = respond, {}
    (shadow, live), scripts = blocks(GUIDE, "python"), blocks(GUIDE, "sh")
    labels, fits, watches = ([shlex.split(c)[1:] for c in each.splitlines()] for each in scripts)

    def say(order, text):
        config = {"configurable": {"thread_id": order}}
        messages = names["agent"].invoke({"messages": f"{text} order {order}."}, config)["messages"]
        return [m.response_metadata.get("outcome") for m in messages if m.type == "ai"]

    exec(shadow, names)
    for order in range(150):
        say(order, "How do I return")
        assert say(order, "Refund") == [None] * 3
    names["gate"].flush()
    for words in labels:
        with labelling(words) as address:
            label_all(page, address)
    assert [main(words) for words in (*fits, *watches)] == [0, 0, 0]

    exec(live, names)
    say(502, "How do I return")
    assert say(502, "Refund") == ["accepted"] * 3
    assert say(510, "Refund") == say(511, "How do I return") == [None]
    held = {each.thread_id for each in names["inbox"].pending() if each.kind == "review"}
    assert held == {"510", "511"}
