"""The web chat, with a customer in one window and a reviewer in another."""

import runpy
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uvicorn
from fastapi.testclient import TestClient

from howsure import Inbox
from howsure._cli import main
from howsure.testing import ScriptedChatModel, tool_call

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/chat.py"))
WAITING, REJECTED = EXAMPLE["NOTICES"]["waiting"], EXAMPLE["NOTICES"]["rejected"]
INBOX = "chat-demo/inbox.db"
QUESTION, WRONG = "What warranty has order 101?", "It has a <b>lifetime</b> warranty."
RIGHT, MARKUP = "Its warranty lasts two years.", "<img src=x onerror=document.title=1>"
KEY = EXAMPLE["STAFF_KEY"]


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    verdicts = {
        "lifetime": "Sentence 1: unsupported",
        "kettle": "Sentence 1: supported by 2",
        "": "Sentence 1: filler",
    }
    script = {
        "You sort the sentences": "Sentence 1: filler",
        "You check a reply": verdicts,
        "Read the order": RIGHT,
        "Break again": OSError("down"),
        "kettle": WRONG,
        "order 101": tool_call("look_up_order", order=101),
        "Break": OSError("down"),
        "": "Hello!",
    }
    return lambda: EXAMPLE["create_app"](ScriptedChatModel(script))


def decide(*arguments):
    (review,) = Inbox(INBOX).pending()
    command = ["review", "decide", review.id, *arguments, "--inbox", INBOX]
    with ThreadPoolExecutor() as pool:  # Playwright has taken this thread's event loop
        assert not pool.submit(main, command).result()


def say(client, text):
    return client.post("/messages", json={"text": text})


def texts(view):
    return [message["text"] for message in view["messages"]]


def settled(client):
    for _ in range(600):
        if not (view := client.get("/messages").json())["waiting"]:
            return view
        time.sleep(0.05)
    raise AssertionError("the customer is still waiting")


@pytest.mark.parametrize(
    ("decision", "text", "outcome"),
    [
        (["approve"], WRONG, "approved"),
        (["edit", "--answer", "Two years."], "Two years.", "edited"),
        (["reject"], REJECTED, "rejected"),
        (["reject", "--message", "Read the order."], RIGHT, "accepted"),
    ],
)
def test_the_customer_waits_through_a_restart_and_gets_the_result(app, decision, text, outcome):
    with TestClient(app()) as client:
        client.get("/")
        assert texts(say(client, "Hi").json()) == ["Hi", "Hello!"]
        view = say(client, QUESTION).json()
        assert (texts(view)[2:], view["waiting"]) == ([QUESTION, WAITING], True)
        assert say(client, "Hello?").status_code == 409
    with TestClient(app(), cookies=client.cookies) as client:
        assert client.get("/messages").json() == view
        decide(*decision)
        shown = settled(client)["messages"][3:]
        assert [(m["role"], m["text"], m["outcome"]) for m in shown] == [("ai", text, outcome)]


def test_each_customer_has_a_conversation_of_their_own(app):
    with TestClient(app()) as client:
        assert say(client, "Hi").status_code == 422
        client.get("/")
        say(client, "Hi")
        client.get("/")
        assert len(settled(client)["messages"]) == 2
        client.cookies.clear()
        client.get("/")
        assert (settled(client)["messages"], say(client, " ").status_code) == ([], 422)


def test_an_outage_does_not_lock_the_conversation(app):
    with TestClient(app(), raise_server_exceptions=False) as client:
        client.get("/")
        assert [say(client, "Break").status_code for _ in range(2)] == [500, 500]
        assert (texts(view := settled(client)), view["failed"]) == (["Break"], True)
        assert texts(say(client, QUESTION).json())[-1] == WAITING
        decide("reject", "--message", "Break again")
        assert (texts(view := settled(client)), view["failed"]) == (["Break", QUESTION], True)
        assert texts(say(client, QUESTION).json()) == ["Break", QUESTION, WAITING]


def test_only_staff_see_the_review_pages(app):
    with TestClient(app()) as client:
        assert [client.get(p).status_code for p in ("/review/", "/staff?key=guess")] == [401, 401]
        assert "Nothing is waiting" in client.get(f"/staff?key={KEY}").text


@pytest.fixture
def address(app):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(app(), log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.mark.slow
def test_in_a_browser(address, page):
    from playwright.sync_api import expect

    def send(text):
        page.get_by_label("Your message").fill(text)
        page.get_by_role("button", name="Send").click()

    replies = page.locator("#log .ai")
    page.goto(address)
    send("Break")
    for _ in range(2):
        page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert").first).to_contain_text("something went wrong")
    expect(page.get_by_text("Break")).to_have_count(1)
    expect(page.get_by_label("Your message")).to_be_empty()
    send(QUESTION)
    expect(replies).to_have_text([WAITING], timeout=30_000)
    page.reload()
    expect(page.get_by_role("button", name="Send")).to_be_disabled()
    decide("approve")
    expect(replies).to_contain_text([WRONG], timeout=30_000)
    send(QUESTION)
    expect(replies.last).to_have_text(WAITING, timeout=30_000)
    desk = page.context.browser.new_page()
    desk.goto(f"{address}/staff?key={KEY}")
    desk.keyboard.press("e")
    desk.get_by_label("The right answer").fill(f"{MARKUP}**Two** years.")
    desk.keyboard.press("Control+Enter")
    expect(replies.last).to_have_text(f"{MARKUP}Two years.Corrected by a colleague")
    assert (page.locator("#log b, #log img").count(), page.title()) == (0, "Ask the shop")


@pytest.mark.parametrize(("reply", "shown"), [(RIGHT, RIGHT), ("It lasts ten years.", WAITING)])
def test_it_runs_with_no_key_and_no_verifier(tmp_path, monkeypatch, reply, shown):
    def absent():
        raise ImportError("LocalVerifier needs torch")

    model = ScriptedChatModel({"kettle": reply, "": tool_call("look_up_order", order=101)})
    served = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("howsure.local.LocalChatModel", lambda **_: model)
    monkeypatch.setattr("howsure.local.LocalVerifier", absent)
    monkeypatch.setattr(uvicorn, "run", lambda app, **_: served.append(app))
    EXAMPLE["main"]()
    with TestClient(served[0]) as client:
        client.get("/")
        assert (texts(say(client, QUESTION).json())[-1], len(model.calls)) == (shown, 2)
