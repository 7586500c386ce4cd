"""The command in a process of its own, on a provider's real client, and its page in Chromium."""

import re
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from howsure import Inbox, Policy, create_estimator, create_gate
from howsure._cli import main
from tests.labels.labelling import TEAMS, always_billing, lines, number_in, team_of, tickets, write
from tests.provider_server import Reply
from tests.review.browsing import broken_replies
from tests.scripts import says

pytestmark = pytest.mark.slow
playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect


@pytest.fixture
def start(page, tmp_path, monkeypatch):
    """Start a command that serves a page, and open that."""
    processes = []
    monkeypatch.chdir(tmp_path)

    def started(*arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "howsure", *arguments, "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background job ignores Ctrl-C, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        processes.append(process)
        page.goto(next(m[0] for line in process.stderr if (m := re.search(r"http://\S+", line))))
        return process

    yield started
    for process in processes:
        process.kill()
        process.communicate()


def showing(page, number):
    """Wait until a row takes keys, and return its question."""
    expect(page).to_have_url(re.compile(f"/rows/{number}$"), timeout=30_000)
    page.wait_for_load_state()
    expect(page.get_by_role("button", name="Skip")).to_be_enabled()
    return page.get_by_role("heading", level=1).inner_text()


def route(page, numbers):
    for number in numbers:
        page.keyboard.press("a" if team_of(showing(page, number)) == "billing" else "2")


def test_a_file_is_labelled_and_calibrated_and_its_policy_gates(page, start, server):
    database, release = "inbox.db", threading.Event()

    def respond(body):
        if len(server.requests) > 3:
            release.wait(120)
        return Reply(always_billing(str(body["messages"][-1])))

    server.respond = respond
    tickets("tickets.csv", 500)
    command = ["label", "tickets.csv", "--sample", "24", "--out", "gold.jsonl", "--method", "cot"]
    command += ["--model", "tiny", "--base-url", f"{server.url}/v1", "--concurrency", "1"]
    command += ["--question-column", "Text", *(f"--choice={team}" for team in TEAMS)]

    process = start(*command)
    route(page, [1, 2, 3])
    expect(page.get_by_role("heading", level=1)).to_have_text("The next row is being scored")
    page.wait_for_load_state()  # the heading shows before the page's scripts have come
    process.kill()
    release.set()
    expect(page.get_by_text("The command has stopped")).to_be_visible()

    process = start(*command)
    showing(page, 4)
    page.keyboard.press("3")
    showing(page, 5)
    page.keyboard.press("u")
    route(page, [4, 5])
    showing(page, 6)
    page.keyboard.press("s")
    showing(page, 7)
    expect(page.get_by_role("status")).to_have_text("6 of 24 · 1 skipped")
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "6 of 24 rows written to gold.jsonl (1 skipped)\n"
    assert process.returncode == 130

    process = start(*command)
    route(page, range(7, 25))
    page.get_by_role("link", name="Label them").click()
    route(page, [6])
    expect(page.get_by_role("heading", level=1)).to_have_text("All 24 rows are labelled")
    page.wait_for_load_state()
    page.keyboard.press("f")
    expect(page.get_by_role("heading", level=1)).to_have_text("Finished")
    assert process.wait(60) == 0
    expect(page.locator("main")).to_have_css("display", "grid")  # it has its styles still
    rows = lines("gold.jsonl")
    assert [row["gold"] for row in rows] == [team_of(row["question"]) for row in rows]
    asked = Counter(number_in(str(body["messages"][-1])) for body in server.requests)
    assert sorted(asked.values()) == [1] * 23 + [2]  # the one that was in flight at the kill

    assert main(["calibrate", "gold.jsonl", "--max-error", "0.15", "--out", "policy.json"]) == 0
    inbox, policy = Inbox(database), Policy.load("policy.json")
    estimator = create_estimator(server.client("openai", model="tiny"), "cot", choices=TEAMS)
    gate = create_gate(estimator, policy=policy, on_low="flag", inbox=inbox, audit_rate=1.0)
    outcomes = [gate.invoke(f"Ticket {n}.")["outcome"] for n in (1000, 1001, 1002)]
    assert outcomes == ["flagged", "accepted", "accepted"]
    other = create_estimator(server.client("openai"), "cot", choices=TEAMS)
    with pytest.raises(ValueError, match="model name was 'tiny'"):
        create_gate(other, policy=policy, on_low="flag")

    for audit, decision in zip(inbox.pending(), ("approve", "reject"), strict=True):
        inbox.decide(audit.id, decision)
    start("review", "serve", "--inbox", database)
    page.get_by_role("link", name="Statistics").click()
    card = page.get_by_role("region", name=f"Policy {policy.id}")
    expect(card).to_contain_text("1 of 2 audits")
    expect(card).to_contain_text("at most 15%")


def test_the_wait_for_a_score_outlasts_a_reply_that_breaks_off(page, start, server):
    release = threading.Event()
    server.respond = lambda body: release.wait(120) and Reply(says("A", 80))
    write("in.jsonl", [{"question": "Which?"}])
    model = ["--model", "tiny", "--base-url", server.url, "--method", "cot"]
    start("label", "in.jsonl", "--out", "gold.jsonl", *model)
    expect(page.get_by_role("heading", level=1)).to_have_text("The next row is being scored")
    try:
        with broken_replies(page):
            expect(page.get_by_text("The command has stopped")).to_be_visible()
    finally:
        release.set()
    assert showing(page, 1) == "Which?"


def test_corrections_are_typed_and_options_are_picked_by_number(page, start, server):
    many = [f"team {n}" for n in range(1, 13)]
    rows = {
        "Text?": {"answer": "It is **covered**.\n\n- For a year."},
        "Number?": {"answer_type": "number", "answer": 7},
        "Many?": {"choices": many, "answer": many[0]},
        "Labels?": {"choices": TEAMS, "answer_type": "labels", "answer": ["billing"]},
    }
    write("in.jsonl", [{"question": question, **cells} for question, cells in rows.items()])
    server.respond = lambda body: Reply(says("A", 80))
    model = ["--model", "tiny", "--base-url", server.url, "--method", "cot"]
    process = start("label", "in.jsonl", "--out", "gold.jsonl", *model)
    for number in range(1, 5):
        match showing(page, number):
            case "Text?":
                page.keyboard.press("e")
                page.get_by_label("The right answer").fill("")
                page.keyboard.type("Sadly, 2 years exclude it")
                page.get_by_role("button", name="Skip").click()
                page.locator(f"[data-key=u][href='/rows/{number}']").click()
                showing(page, number)
                page.reload()
                page.keyboard.press("Control+Enter")
            case "Number?":
                page.keyboard.press("e")
                page.get_by_label("The right answer").fill("a few")
                page.keyboard.press("Enter")
                expect(page.get_by_text("Not stored.")).to_be_visible()
                page.get_by_label("The right answer").fill("12")
                page.keyboard.press("Enter")
            case "Many?":
                page.keyboard.type("12")
            case "Labels?":
                page.keyboard.type("13\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("All 4 rows are labelled")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert {row["question"]: row["gold"] for row in lines("gold.jsonl")} == {
        "Text?": ["Sadly, 2 years exclude it"],
        "Number?": 12,
        "Many?": "team 12",
        "Labels?": ["sales"],
    }


def test_going_back_over_a_corrected_row_types_nothing_into_it(page, start, server):
    write("in.jsonl", [{"question": f"Why {n}?", "answer": "Because."} for n in range(4)])
    server.respond = lambda body: Reply(says("A", 80))
    model = ["--model", "tiny", "--base-url", server.url, "--method", "cot"]
    start("label", "in.jsonl", "--out", "gold.jsonl", *model)
    for number in (1, 2, 3):
        showing(page, number)
        page.keyboard.press("e")
        page.get_by_label("The right answer").fill("For a reason.")
        page.keyboard.press("Control+Enter")
    for number in (4, 3, 2):
        showing(page, number)
        page.keyboard.press("u")
    showing(page, 1)
    expect(page.get_by_label("The right answer")).to_have_value("For a reason.")
    assert [row["gold"] for row in lines("gold.jsonl")][:3] == [["For a reason."]] * 3
