"""A reviewer corrects records, calls and long replies, in a real browser."""

import base64
from decimal import Decimal

import pytest
from langchain_core.messages import HumanMessage
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.review.browsing import serving, sign_in
from tests.review.desk import queue
from tests.review.paperwork import INVOICE, PIXEL, REPLY, changed, hold, queue_reply
from tests.review.test_review_browser import expect
from tests.scripts import THREAD
from tests.shop import ASK, gate, refund, turn

pytestmark = pytest.mark.slow


def button(page, name):
    return page.get_by_role("button", name=name)


def finished(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing is waiting")
    page.wait_for_load_state()  # the heading shows before the page's scripts have come


def test_one_nested_field_is_corrected(page, inbox, home, later):
    graph, _ = hold(inbox)
    page.goto(home)
    page.keyboard.press("e")
    expect(page.get_by_label("Quantity in row 4 of Lines, in doubt")).to_be_focused()
    button(page, "12 2 votes").click()
    expect(button(page, "12 2 votes")).to_have_attribute("aria-pressed", "true")
    expect(button(page, "12 2 votes")).to_be_focused()
    page.keyboard.press("a")  # which would approve the 2 behind the 12
    (price := page.get_by_role("textbox", name="Unit price in row 2 of Lines")).fill("7,25")
    page.keyboard.press("Enter")
    expect(price).to_have_accessible_description("'7,25' is not a number such as 1234.5.")
    expect(price).to_be_focused()
    price.fill("7.25")
    button(page, "Save answer").click()
    finished(page)
    edit = changed(changed(INVOICE, "lines.3.quantity", 12), "lines.1.unit_price", "7.25")
    assert inbox.decided()[0].decision["edited_action"]["args"]["answer"] == edit
    later(60)
    assert inbox.apply(graph)[0].result["answer"].lines[1].unit_price == Decimal("7.25")


def test_a_tool_call_is_edited(page, inbox, home, shop, later):
    draft = turn(refund(4000), refund(5, 8), refund(6, 9))
    agent = shop.agent(draft, turn(refund(40), refund(5, 8)), [gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    page.goto(home)
    page.get_by_role("textbox", name="Amount (call 1)").fill("39.5")
    page.get_by_label("Do not run this call").last.check()
    page.keyboard.press("Control+Enter")
    finished(page)
    later(60)
    inbox.apply(agent)
    assert sorted(shop.refunds) == [5, 39.5]


def test_a_long_reply_is_rewritten_across_a_reload(page, inbox, home):
    review, other = queue_reply(inbox), queue(inbox)
    page.goto(home)
    expect(page.locator("mark")).to_contain_text(["Postage is", "free", "for members."])
    page.keyboard.press("e")
    rewritten = REPLY.replace("**free** for members", "4.50 €") + "\n\n返品できます 😀"
    (box := page.get_by_label("The right answer")).fill(rewritten)
    page.reload()
    expect(box).to_have_value(rewritten)
    page.get_by_role("link", name="Which city?").click()
    page.get_by_role("link", name="Can I send my lamp back?").click()
    expect(box).to_have_value(rewritten)
    button(page, "Save answer").click()
    page.wait_for_url(f"**/{other}*")
    assert inbox.get(review.id).decision["edited_action"]["args"]["answer"] == rewritten
    assert page.evaluate("localStorage.length") == 0


def test_text_and_markdown_run_no_script_and_load_nothing(page, inbox, home):
    asked = []
    listener = Starlette(
        routes=[Route("/{path:path}", lambda r: asked.append(r.url) or Response())]
    )
    with serving(listener) as away:
        run = f"fetch('{away}/ran')"
        markup = (
            f'"></textarea></title><script>{run}</script><img src="{away}/i" onerror="{run}">\n\n'
            f'<link rel=stylesheet href="{away}/c"><meta http-equiv=refresh content="0;{away}">\n\n'
            f"![a]({away}/m) ![b][1] [c](javascript:{run}) <javascript:{run}>\n\n[1]: {away}/r"
        )
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="{run}">'
            f'<script>{run}</script><image href="{away}/s"/></svg>'
        )
        images = [("image/svg+xml", svg.encode()), ("image/png", PIXEL)]
        blocks = [
            {"type": "image", "mime_type": kind, "base64": base64.b64encode(data).decode()}
            for kind, data in images
        ]
        question = [HumanMessage([markup, *blocks, {"type": "image", "url": f"{away}/remote"}])]
        reply = queue_reply(inbox, markup, {markup[:90]: (0, markup)}, question)
        records = [changed(INVOICE, "lines.0.item", text) for text in (markup, markup, "<b>")]
        _, record = hold(inbox, *records, question=question, context=markup)
        # The page's own policy is off, so that the escaping alone is tested.
        unguarded = sign_in(page.context.browser.new_page(bypass_csp=True), "night-shift")
        for each, review in [(page, reply), (unguarded, reply), (unguarded, record)]:
            each.goto(f"{home}/reviews/{review.id}")
            assert each.locator(".picture img").evaluate_all("i => i.map(i => i.naturalWidth)") == [
                9,
                1,
            ]
            targets = each.locator("main a").evaluate_all("links => links.map(a => a.protocol)")
            assert set(targets) == {"http:"}
            expect(each.locator("main :is(script, link, meta), .reply img")).to_have_count(0)
        assert asked == []
        unguarded.goto(f"{away}/heard")
        unguarded.close()
        assert asked[0].path == "/heard"
