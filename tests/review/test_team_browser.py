"""Reviewers share a queue, in real browsers."""

from collections import Counter

import pytest

from howsure import Inbox
from tests.review.browsing import sign_in
from tests.review.desk import agent_for, ask, last_words, many, saver_for, wait_until_applied

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect


def question_on(page):
    """Return the question, once the page would take a decision on it."""
    page.wait_for_load_state()
    expect(page.locator("[aria-disabled=true]")).to_have_count(0, timeout=30_000)
    return page.get_by_role("heading", level=1).inner_text()


def press(page, key):
    """Press a key that leads to another page, and return the question there."""
    expect(page.locator("[aria-disabled=true]")).to_have_count(0)
    with page.expect_navigation():
        page.keyboard.press(key)
    return question_on(page)


def test_two_reviewers_clear_twenty_reviews_with_no_collision(page, desk, inbox):
    many(inbox, [{"priority": n % 2} for n in range(20)])
    order, home = [review.question for review in inbox.pending()], desk(inbox)
    desks, seen = {"a": page, "r": sign_in(page.context.browser.new_page(), "night-shift")}, {}
    for each in desks.values():
        each.goto(home)
    assert [question_on(each) for each in desks.values()] == order[:2]

    while busy := {k: q for k, d in desks.items() if (q := question_on(d)).startswith("Question")}:
        for key, question in busy.items():
            assert question not in seen
            seen[question] = {"a": "approve", "r": "reject"}[key]
            if key == "a":
                expect(desks[key].get_by_role("button", name="Approve")).to_be_enabled()
            desks[key].keyboard.press(key)
            if key == "r":
                desks[key].keyboard.press("Control+Enter")
        for key, question in busy.items():  # both decisions were on their way at once
            done = desks[key].get_by_role("status").filter(has_text=f"{question} was")
            expect(done).to_be_visible(timeout=30_000)

    assert {review.question: review.decision["type"] for review in inbox.decided()} == seen
    assert Counter(seen.values()) == {"approve": 10, "reject": 10}


def test_a_slip_is_undone_and_the_decision_is_found_later(page, desk, tmp_path):
    database = f"sqlite:///{tmp_path / 'desk.db'}"
    inbox, problems = Inbox(database), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    with saver_for(database) as saver:
        agent = agent_for(inbox, saver)
        for question in ("50%_Rückerstattung", "退款"):
            ask(agent, question, question)
        page.goto(desk(inbox, agent))
        assert press(page, "s") == "退款"
        assert press(page, "a") == "Nothing is waiting for you"
        assert press(page, "u") == "退款"
        assert inbox.decided() == []

        page.get_by_role("button", name="Edit").click()
        page.get_by_label("Nice").check()
        page.get_by_role("button", name="Save answer").click()
        page.get_by_role("link", name="50%_Rückerstattung").click()
        assert question_on(page) == "50%_Rückerstattung"
        inbox.decide(inbox.pending()[0].id, "reject", by="lead")
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.get_by_text("It was rejected by lead")).to_be_visible(timeout=30_000)
        wait_until_applied(inbox)
        assert last_words(agent, "退款") == "Nice"

    page.get_by_role("link", name="Decided").click()
    for search, found in [("%_RÜCK", "Rejected"), ("退 nice", "Edited")]:
        page.get_by_label("Search").fill(search)
        press(page, "Enter")
        expect(page.get_by_role("listitem")).to_contain_text([found])
        expect(page.get_by_role("listitem")).to_have_count(1)
    assert problems == []


def test_a_search_goes_on_by_itself_to_the_oldest_decision(page, home, inbox, monkeypatch):
    monkeypatch.setattr("howsure.review.web.queue._STRETCH", 2)
    for id in many(
        inbox, [{"question": word} for word in ["yak1", "-", "-", "yak2", "-", "-", "-"]]
    ):
        inbox.decide(id, "approve")
    for search, found in [("yak", ["yak2", "yak1"]), ("gnu", [])]:
        page.goto(f"{home}/decided?search={search}")
        expect(page.get_by_role("link", name="Search further")).to_have_count(0)
        expect(page.locator(".asked:visible")).to_have_text(found)
        expect(page.get_by_text("No decided review holds")).to_be_visible(visible=not found)
