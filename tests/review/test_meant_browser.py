"""A decision is what the reviewer meant, in a real browser."""

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, field_validator

from howsure import Inbox
from tests.review.browsing import sign_in
from tests.review.desk import many, wait_until_applied
from tests.review.paperwork import REPLY, hold, queue_reply
from tests.review.test_form_browser import button, finished
from tests.review.test_review_browser import expect
from tests.review.test_team_browser import press
from tests.scripts import THREAD
from tests.shop import ASK, LOOK, gate, refund, turn

pytestmark = pytest.mark.slow


@pytest.fixture
def agent(shop, inbox):
    """Paused on two calls."""
    draft, samples = turn(refund(4000), refund(5, 8)), turn(refund(40), refund(5, 8))
    agent = shop.agent(draft, samples, [gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    return agent


def call(page, number):
    return page.locator(".section").nth(number - 1)


def results(page, inbox, agent, later):
    """Let the desk resume the thread, and return what the model was told of each call."""
    finished(page)
    later(60)
    wait_until_applied(inbox)
    messages = agent.get_state(THREAD).values["messages"]
    told = {m.tool_call_id: m.text for m in messages if m.type == "tool"}
    return [told[each["id"]] for each in messages[1].tool_calls]


def test_one_call_is_stopped_with_its_own_reason(page, desk, inbox, shop, agent, later):
    page.goto(desk(inbox, agent))
    expect(button(page, "Approve and run all 2 calls")).to_be_visible()
    call(page, 1).get_by_label("Do not run this call").check()
    call(page, 1).get_by_label("Why it must not run").fill("Far too much.")
    page.reload()
    button(page, "Save: 1 × Do not run, 1 × Run").click()
    stopped, ran = results(page, inbox, agent, later)
    assert (stopped.endswith("Their reason: Far too much."), ran) == (True, "paid 5")
    assert (shop.refunds, inbox.decided()[0].decided_by) == ([5], "day-shift")


def test_rejecting_all_calls_says_so_and_keeps_each_reason(page, desk, inbox, shop, agent, later):
    page.goto(desk(inbox, agent))
    call(page, 1).get_by_label("Do not run this call").check()
    call(page, 1).get_by_label("Why it must not run").fill("Far too much.")
    button(page, "Reject all 2 calls").click()
    page.keyboard.type("Wrong order.")
    button(page, "Reject all 2 calls").click()
    said = [text.rpartition(": ")[2] for text in results(page, inbox, agent, later)]
    assert (said, shop.refunds) == (["Far too much.", "Wrong order."], [])


def test_a_response_is_the_result_of_one_call(page, desk, inbox, agent, later):
    page.goto(desk(inbox, agent))
    expect(button(page, "Respond")).to_have_count(0)
    call(page, 1).get_by_label("Respond in its place").check()
    call(page, 1).get_by_label("becomes the tool’s result").fill("Paid by hand.")
    page.keyboard.press("Control+Enter")
    finished(page)
    press(page, "u")
    expect(call(page, 1).get_by_label("becomes the tool’s result")).to_have_value("Paid by hand.")
    expect(button(page, "Save")).to_be_enabled()
    page.keyboard.press("Control+Enter")
    assert results(page, inbox, agent, later) == ["Paid by hand.", "paid 5"]


def test_a_call_that_runs_whatever_is_decided_is_shown(page, desk, inbox, shop, later):
    agent = shop.agent(turn(refund(4000), LOOK), turn(refund(40)), [gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    page.goto(desk(inbox, agent))
    expect(page.locator(".others")).to_contain_text("This runs whatever you decide.")
    expect(page.locator(".others")).to_contain_text("look_up(order=7)")
    page.keyboard.press("r")
    button(page, "Reject the call").click()
    assert (results(page, inbox, agent, later)[1], shop.refunds) == ("$40", [])
    page.goto(f"{page.url.partition('?')[0]}reviews/{inbox.decided()[0].id}")
    expect(page.locator(".result")).to_have_text("Not run issue_refund(order=7, amount=4000)")


class Refund(BaseModel):
    order: int
    amount: float

    @field_validator("amount")
    @classmethod
    def _whole_cents(cls, amount):
        if round(amount, 2) != amount:
            raise ValueError("give whole cents")
        return amount


def test_an_edit_that_the_tool_refuses_is_open_again_with_why(page, desk, inbox, shop, later):
    shop.tools[0] = StructuredTool.from_function(shop.tools[0], args_schema=Refund)
    agent = shop.agent(turn(refund(4000), refund(5, 8)), turn(refund(40)), [gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    page.goto(address := f"{desk(inbox, agent)}/reviews/{inbox.pending()[0].id}")
    page.get_by_role("textbox", name="Amount (call 2)").fill("6")
    (amount := page.get_by_role("textbox", name="Amount (call 1)")).fill("39.999")
    page.keyboard.press("Enter")
    finished(page)
    later(60)
    expect(amount).to_have_accessible_description("Give whole cents.")  # the page looks again
    expect(page.locator("[aria-invalid]")).to_have_count(1)
    amount.fill("39.99")
    button(page, "Save and run").click()
    results(page, inbox, agent, later)
    assert sorted(shop.refunds) == [6, 39.99]
    page.goto(address)
    assert page.locator(".result pre").all_inner_texts() == ["paid 39.99", "paid 6"]
    expect(page.locator(".result .tag")).to_have_text(["Ran", "Ran"])


def test_a_call_whose_outcome_is_unknown_says_what_each_button_means(
    page, desk, inbox, shop, later
):
    def issue_refund(order: int, amount: float) -> str:
        """Pay money back."""
        shop.refunds.append(amount)
        raise TimeoutError("the bank did not answer")

    shop.tools[0] = issue_refund
    (agent := shop.sure([gate(inbox=inbox)])).invoke(ASK, THREAD)
    page.goto(desk(inbox, agent))
    expect(page.locator("#decision")).to_contain_text("the bank did not answer")
    names = ["Run it again A", "Do not run it again R", "It ran: give its result M"]
    expect(page.locator(".actions button")).to_have_text(names)
    expect(page.get_by_role("textbox", name="Amount")).to_be_disabled()
    page.keyboard.press("m")
    page.keyboard.type("It was paid.")
    button(page, "Send as the tool’s result").click()
    assert (results(page, inbox, agent, later), shop.refunds) == (["It was paid."], [40])


def test_approving_a_queued_call_says_that_it_runs_nothing(page, desk, inbox, shop):
    (agent := shop.unsure([gate(inbox=inbox, on_low="queue")])).invoke(ASK, THREAD)
    page.goto(desk(inbox, agent))
    expect(page.get_by_text("Approving this runs nothing.")).to_be_visible()
    button(page, "Approve (runs nothing)").click()
    finished(page)
    assert shop.refunds == []


def test_a_rewrite_takes_the_place_of_approve_even_once_it_is_left(page, inbox, home):
    review = queue_reply(inbox)
    page.goto(home)
    page.keyboard.press("m")
    page.keyboard.type("We will call you.")
    page.keyboard.press("Escape")
    expect(button(page, "Approve")).to_be_disabled()
    button(page, "Discard it").click()
    page.keyboard.press("e")
    page.get_by_label("The right answer").fill("Postage is 4.50 EUR.")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    expect(button(page, "Approve")).to_be_hidden()
    button(page, "Save answer").click()
    finished(page)
    edit = inbox.get(review.id).decision["edited_action"]
    assert (edit["args"]["answer"], review.answer) == ("Postage is 4.50 EUR.", REPLY)


def test_an_undone_edit_says_whose_it_is_and_stays_discarded(page, inbox, home):
    _, review = hold(inbox)
    page.goto(home)
    page.get_by_role("textbox", name="Number").fill("00999")
    page.keyboard.press("Enter")
    finished(page)
    press(page, "u")
    expect(page.get_by_role("textbox", name="Number")).to_have_value("00999")
    expect(page.get_by_role("heading", name="The model’s answer", exact=True)).to_be_hidden()

    other = sign_in(page.context.browser.new_page(), "night-shift")
    other.goto(f"{home}/reviews/{review.id}")
    number = other.get_by_role("textbox", name="Number")
    expect(other.locator("#returned")).to_contain_text("day-shift’s draft")
    expect(other.locator("#returned")).to_contain_text("Number: 00417 → 00999")
    expect(number).to_have_value("00417")
    other.get_by_role("link", name="Use this draft").click()
    expect(number).to_have_value("00999")
    button(other, "Discard it").click()
    expect(number).to_have_value("00417")
    other.reload()
    expect(number).to_have_value("00417")
    expect(button(other, "Approve")).to_be_enabled()


def test_an_audit_takes_only_verdicts_which_can_be_corrected(page, desk, database, later):
    inbox = Inbox(database)
    (id,), home = many(inbox, [{"expires_in": 600}], "audit"), desk(inbox)
    page.goto(home)
    expect(button(page, "Respond")).to_have_count(0)
    page.keyboard.press("a")
    finished(page)
    later(3600)
    assert [row["correct"] for row in inbox.export()] == [True]
    page.goto(f"{home}/reviews/{id}")
    button(page, "Change this verdict").click()
    button(page, "Reject as wrong").click()
    page.keyboard.press("Control+Enter")
    finished(page)
    later(60)
    assert [row["correct"] for row in inbox.export()] == [False]
    page.get_by_role("link", name="Statistics").click()
    expect(page.get_by_text("1 of 1 audits")).to_be_visible()


def test_skips_and_quick_decisions_can_each_be_undone_until_it_is_late(
    page, inbox, home, later, monkeypatch
):
    monkeypatch.setattr("howsure.review.web.queue.UNDO_SECONDS", 50)  # on a slow machine too
    many(inbox, [{}] * 4)
    page.goto(home)
    page.keyboard.press("u")
    expect(page.get_by_role("alert")).to_have_text("There is nothing to undo.")
    assert press(page, "s") == "Question 1"
    expect(page.get_by_role("listitem").first).to_contain_text("Skipped by you")
    assert press(page, "u") == "Question 0"
    assert [press(page, "a"), press(page, "a")] == ["Question 1", "Question 2"]
    assert [press(page, "u"), press(page, "u")] == ["Question 1", "Question 0"]
    assert press(page, "a") == "Question 1"
    later(60)
    page.keyboard.press("u")
    expect(page.get_by_role("alert")).to_contain_text("too late to undo")
    assert len(inbox.pending()) == 3


@pytest.mark.parametrize("then", ["Save and run", "Skip", "Edit as JSON", "come back"])
def test_a_review_that_is_deleted_leaves_the_open_page(page, home, inbox, shop, then):
    (agent := shop.unsure([gate(inbox=inbox)])).invoke(ASK, THREAD)
    page.goto(home)
    page.get_by_role("textbox", name="Amount").fill("41")
    inbox.delete(inbox.pending()[0].id)
    if then == "come back":
        page.evaluate("dispatchEvent(new Event('focus'))")
    else:
        button(page, then).click()
    expect(page.locator("main")).to_contain_text("has been deleted, and takes no decision")
    assert page.evaluate("localStorage.length") == 0
    inbox.apply(agent)
    assert shop.refunds == []
