"""Nothing that was typed is lost and nothing is decided unseen, in a real browser."""

import re

import pytest
from pydantic import BaseModel

from tests.private import create_app
from tests.review.browsing import PREFIX, broken_replies, host_for, serving, sign_in
from tests.review.desk import many, queue
from tests.review.paperwork import (
    INVOICE,
    PAYMENT,
    Even,
    Payment,
    Supplier,
    changed,
    hold,
    queue_reply,
    without_classes,
)
from tests.review.test_form_browser import button, finished
from tests.review.test_review_browser import expect
from tests.review.test_review_page import TOKEN
from tests.review.test_team_browser import press
from tests.scripts import SUM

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

    def give_token():
        page.get_by_label("The token").fill(TOKEN)
        page.keyboard.press("Enter")

    with serving(app) as address:
        page.goto(f"{address}/reviews/{review.id}")
        give_token()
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
        give_token()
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
    assert page.evaluate("localStorage.length") == 0


def test_a_discarded_draft_leaves_the_models_answer_to_approve(page, inbox, home):
    _, review = hold(inbox)
    page.goto(home)
    (number := page.get_by_role("textbox", name="Number")).fill("1")
    expect(button(page, "Approve")).to_be_hidden()
    button(page, "Discard it").click()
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


def test_null_becomes_empty_text(page, inbox, home):
    _, review = hold(inbox, PAYMENT, PAYMENT, kind=Payment)
    page.goto(home)
    page.get_by_role("textbox", name="Last four in Means").click()
    page.get_by_role("checkbox", name="Empty text").check()
    button(page, "Save answer").click()
    finished(page)
    assert stored(inbox, review) == {**review.answer, "means": {"kind": "card", "last_four": ""}}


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


def test_a_discard_lies_apart_from_save_and_can_be_undone(page, inbox, home):
    hold(inbox)
    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(home)
    (number := page.get_by_role("textbox", name="Number")).fill("00999")
    discard, save = (button(page, name).bounding_box() for name in ("Discard it", "Save answer"))
    assert save["y"] - (discard["y"] + discard["height"]) >= 20
    button(page, "Discard it").click()
    expect(number).to_have_value("00417")
    page.reload()
    button(page, "Restore the discarded draft").click()
    expect(number).to_have_value("00999")
    expect(button(page, "Approve")).to_be_hidden()


def test_two_tabs_write_one_draft(page, inbox, home):
    reply, (_, record) = queue_reply(inbox), hold(inbox)
    for review, name in [(reply, "The right answer"), (record, "Number")]:
        page.goto(f"{home}/reviews/{review.id}")
        with page.expect_popup() as opened:
            page.evaluate("void open(location)")
        (second := opened.value).wait_for_load_state()
        page.keyboard.press("e")
        page.get_by_role("textbox", name=name).fill("Rewritten")
        expect(second.get_by_role("textbox", name=name)).to_have_value("Rewritten")
        second.get_by_role("textbox", name=name).press("End")
        second.keyboard.type("!")
        page.reload()
        expect(page.get_by_role("textbox", name=name)).to_have_value("Rewritten!")
        second.close()


def test_a_row_that_is_put_back_has_its_place_and_what_was_typed(page, inbox, home):
    _, review = hold(inbox)
    page.goto(home)
    page.get_by_role("textbox", name="Item in row 3 of Lines").fill("Lever file")
    for left in (4, 3):
        button(page, "Remove row 2 of Lines").click()
        expect(page.locator(".rows tbody")).to_have_count(left)
    page.reload()
    button(page, "Put back item: Lever file").click()
    button(page, "Put back item: Toner").click()
    expect(page.locator(".rows tbody")).to_have_count(5)
    button(page, "Save answer").click()
    finished(page)
    assert stored(inbox, review) == changed(review.answer, "lines.2.item", "Lever file")


class Letter(BaseModel):
    sender: Supplier | None


def test_a_group_that_is_set_to_none_and_back_has_what_was_typed(page, inbox, home):
    _, review = hold(inbox, *[{"sender": INVOICE["supplier"]}] * 2, kind=Letter)
    page.goto(home)
    (name := page.get_by_role("textbox", name="Name in Sender")).fill("Brandt")
    page.get_by_label("Whether Sender is given").select_option("(none)")
    expect(name).to_have_count(0)
    page.get_by_label("Whether Sender is given").select_option("Given")
    name.press("Enter")
    finished(page)
    assert stored(inbox, review) == changed(review.answer, "sender.name", "Brandt")


def test_errors_outlive_a_reload_with_their_values(page, inbox, home):
    (_, record), number = hold(inbox), queue(inbox, SUM, (41, 50), (41, 50))
    for id, name in [(record.id, "Discount"), (number, "The right answer")]:
        page.goto(f"{home}/reviews/{id}")
        page.keyboard.press("e")
        (field := page.get_by_role("textbox", name=name)).fill("7,25")
        field.press("Enter")
        expect(field).to_have_attribute("aria-invalid", "true")
        page.reload()
        expect(field).to_have_value("7,25")
        expect(field).to_have_accessible_description(re.compile("7,25"))


def test_undo_and_skip_stay_on_the_page_while_the_server_is_down(page, inbox, home):
    many(inbox, [{}] * 3)
    page.goto(home)
    press(page, "a")
    page.context.set_offline(True)
    for key in "usj":
        page.evaluate("say('')")
        page.keyboard.press(key)
        expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    page.context.set_offline(False)
    assert press(page, "s") == "Question 2"


def write_draft(page, address):
    page.goto(address)
    page.keyboard.press("m")
    page.keyboard.type("zebra")
    assert has_draft(page)


def has_draft(page):
    return "zebra" in page.evaluate("JSON.stringify(localStorage)")


def test_a_draft_leaves_the_browser_once_someone_else_has_decided(page, inbox, home):
    first, second = many(inbox, [{}] * 2)
    for id, path in [(first, "/decided"), (second, f"/reviews/{second}")]:
        write_draft(page, f"{home}/reviews/{id}")
        inbox.decide(id, "approve")
        page.goto(home + path)
        page.wait_for_function("() => !localStorage.length")
    expect(page.get_by_text("zebra")).to_be_visible()


def test_drafts_leave_with_a_reviewer_of_the_hosts(page, inbox):
    many(inbox, [{}])
    with serving(host_for(inbox)) as address:
        write_draft(sign_in(page, "day-shift"), home := address + PREFIX)
        for name, is_back in [("day-shift", True), ("night-shift", False)]:
            page.context.clear_cookies()
            page.reload()
            assert (has_draft(page), "Question" in page.content()) == (False, False)
            sign_in(page, name).goto(home)
            assert has_draft(page) == is_back
        assert "zebra" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_two_servers_have_a_sign_in_each_and_signing_out_takes_the_drafts(page, inbox):
    many(inbox, [{}])
    tokens = [TOKEN, TOKEN.upper()]
    apps = [create_app(inbox, token=token) for token in tokens]
    with serving(apps[0]) as one, serving(apps[1]) as other:
        for address, token in zip((one, other), tokens, strict=True):
            page.goto(address)
            page.get_by_label("The token").fill(token)
            press(page, "Enter")
        write_draft(page, one)
        button(page, "Sign out").click()
        expect(page.get_by_label("The token")).to_be_visible()
        assert not has_draft(page)
        page.goto(other)
        expect(page.get_by_role("heading", level=1)).to_have_text("Question 0")
