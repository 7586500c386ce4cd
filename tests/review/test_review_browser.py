import pytest

from howsure import Inbox
from tests.review.desk import agent_for, ask, last_words, saver_for, thread, wait_until_applied

pytestmark = pytest.mark.slow
playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect


def test_a_reviewer_approves_edits_and_rejects_and_the_agent_finishes(page, serve, tmp_path):
    url = f"sqlite:///{tmp_path / 'desk.db'}"
    inbox, problems = Inbox(url), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    with saver_for(url) as saver:
        agent = agent_for(inbox, saver)
        ask(agent, "left-over", "earlier")
        inbox.decide(inbox.pending()[0].id, "approve")
        ask(agent, "0 1 2")
        order = [review.question for review in inbox.pending()]

        def showing(question):
            expect(page.get_by_role("heading", level=1)).to_have_text(question, timeout=30_000)
            page.wait_for_load_state()

        page.goto(serve(url))
        wait_until_applied(inbox)
        assert last_words(agent, "earlier") == "Paris"
        for key, question in (("j", order[1]), ("k", order[0])):
            page.keyboard.press(key)
            showing(question)

        page.get_by_label("Reviewer").press_sequentially("day-shift")
        page.keyboard.press("Enter")  # which decides nothing, and leaves the field
        assert len(inbox.pending()) == 3
        page.keyboard.press("a")
        showing(order[1])

        page.get_by_role("button", name="Edit").click()
        page.get_by_label("Nice").check()
        page.get_by_role("button", name="Save answer").click()
        showing(order[2])

        page.keyboard.press("r")
        page.keyboard.type("Not a city we serve")
        page.keyboard.press("Control+Enter")
        showing("Nothing is waiting")

        wait_until_applied(inbox)
        answers = dict(zip(order, ["Paris", "Nice", "None"], strict=True))
        assert last_words(agent) == ",".join(answers[question] for question in "012")
        assert agent.get_state(thread("t")).next == ()
    assert [(r["outcome"], r["decided_by"], r["message"]) for r in inbox.export()][1:] == [
        ("approved", "day-shift", None),
        ("edited", "day-shift", None),
        ("rejected", "day-shift", "Not a city we serve"),
    ]
    assert problems == []
