"""Nothing that was typed is lost and nothing is decided unseen, in a real browser."""

import pytest

from tests.private import create_app
from tests.review.browsing import broken_replies, serving
from tests.review.desk import queue
from tests.review.paperwork import PAYMENT, Even, Payment, hold, queue_reply, without_classes
from tests.review.test_form_browser import button, finished
from tests.review.test_review_browser import expect
from tests.review.test_review_page import TOKEN

pytestmark = pytest.mark.slow


def stored(inbox, review):
    return inbox.get(review.id).decision["edited_action"]["args"]["answer"]


def test_a_forms_draft_outlives_a_reload_an_outage_and_a_sign_in(page, inbox):
    queue(inbox)
    _, review = hold(inbox)
    app, item = (
        create_app(inbox, token=TOKEN),
        page.get_by_role("textbox", name="Item in row 5 of Lines"),
    )

    def sign_in():
        page.get_by_label("The token").fill(TOKEN)
        page.keyboard.press("Enter")

    with serving(app) as address:
        page.goto(f"{address}/reviews/{review.id}")
        sign_in()
        button(page, "Remove row 1 of Lines").click()
        button(page, "Add a row to Lines").click()
        expect(item).to_be_empty()
        expect(item).to_be_focused()
        for text in ("Ink", "3"):
            page.keyboard.type(text)
            page.keyboard.press("Tab")
        page.keyboard.type("1.50")
        page.reload()
        expect(item).to_have_value("Ink")
    button(page, "Save answer").click()
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    with broken_replies(page):
        button(page, "Save answer").click()
        expect(page.get_by_role("alert")).to_contain_text("The server failed")
    button(page, "Save answer").click()
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    with serving(app, int(address.rpartition(":")[2])):
        page.route("**/reviews/*", lambda route: route.fulfill(status=500), times=1)
        button(page, "Save answer").click()
        expect(page.get_by_role("alert")).to_contain_text("The server failed")
        page.context.clear_cookies()
        button(page, "Save answer").click()
        sign_in()
        expect(item).to_have_value("Ink")
        button(page, "Save answer").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Which city?")
    lines = stored(inbox, review)["lines"]
    assert (len(lines), lines[-1]) == (5, {"item": "Ink", "quantity": 3, "unit_price": "1.50"})


def test_a_draft_is_still_there_when_someone_else_has_decided(page, inbox, home):
    review = queue_reply(inbox)
    page.goto(f"{home}/reviews/{review.id}")
    page.keyboard.press("m")
    page.keyboard.type("We will call you.")
    inbox.decide(review.id, "reject", by="night-shift")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("night-shift")
    expect(page.get_by_role("alert")).to_contain_text("We will call you.")
    page.reload()
    expect(page.get_by_text("We will call you.")).to_be_visible()


def test_a_discarded_draft_leaves_the_models_answer_to_approve(page, inbox, home):
    _, review = hold(inbox)
    page.goto(home)
    (number := page.get_by_role("textbox", name="Number")).fill("1")
    expect(button(page, "Approve")).to_be_hidden()
    button(page, "Discard").click()
    expect(number).to_have_value("00417")
    page.reload()
    button(page, "Approve").click()
    finished(page)
    assert inbox.get(review.id).decision == {"type": "approve"}


def test_an_edit_that_the_graph_refuses_is_back_in_the_form(page, inbox, home, later):
    graph, review = hold(inbox, *[{"note": "a", "counts": [2]}] * 2, kind=Even)
    with without_classes():
        page.goto(home)
        page.get_by_role("textbox", name="Note").fill("checked")
        page.get_by_role("textbox", name="row 1 of Counts").fill("3")
        page.keyboard.press("Enter")
        finished(page)
    later(60)
    inbox.apply(graph)
    page.goto(f"{home}/reviews/{review.id}")
    expect(page.get_by_role("group", name="Counts", exact=True)).to_contain_text("The sum is odd.")
    expect(button(page, "Approve")).to_be_hidden()
    page.get_by_role("textbox", name="row 1 of Counts").fill("4")
    button(page, "Save answer").click()
    finished(page)
    assert stored(inbox, review) == {"note": "checked", "counts": [4]}


def test_a_union_takes_another_member_and_null_becomes_empty_text(page, inbox, home):
    _, review = hold(inbox, PAYMENT, PAYMENT, kind=Payment)
    page.goto(home)
    page.get_by_label("Kind of Means", exact=True).select_option("Bank")
    page.get_by_role("textbox", name="Iban in Means").click()
    page.get_by_role("checkbox", name="Empty text").check()
    button(page, "Save answer").click()
    finished(page)
    assert stored(inbox, review) == {**review.answer, "means": {"kind": "bank", "iban": ""}}


def test_another_vote_is_one_click_away(page, inbox, home):
    review = inbox.get(queue(inbox))
    page.goto(home)
    button(page, "Use Lyon").click()
    page.keyboard.press("Enter")
    finished(page)
    assert stored(inbox, review) == "Lyon"


def test_a_second_press_or_a_held_key_does_not_decide_the_next_review(page, inbox, home):
    ids = [queue(inbox) for _ in range(3)]
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.goto(home)
    with page.expect_navigation():
        page.keyboard.down("a")
    page.clock.run_for(2000)
    page.keyboard.down("a")  # which repeats
    page.keyboard.up("a")
    assert (page.evaluate("isSending"), len(inbox.pending())) == (False, 2)
    with page.expect_navigation():
        button(page, "Approve").dblclick()
    for _ in range(6):  # drumming outlasts the first wait
        page.keyboard.press("a")
        button(page, "Approve").click(force=True)
        page.clock.run_for(200)
    assert (page.evaluate("isSending"), [r.id for r in inbox.pending()]) == (False, ids[2:])
    page.clock.run_for(1000)
    page.keyboard.press("a")
    finished(page)
