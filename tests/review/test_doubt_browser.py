"""What is in doubt is in view, on a laptop and on a phone."""

from datetime import date
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import BaseModel

from tests.review.paperwork import changed, hold, queue_reply
from tests.review.test_form_browser import button
from tests.review.test_review_browser import expect

pytestmark = pytest.mark.slow

SCREENS = [{"width": w, "height": h} for w, h in [(1280, 800), (1366, 768), (390, 720)]]
IS_ON_TOP = """element => {
    const { left, right, top, bottom } = element.getClientRects()[0];
    const corners = [[left + 4, top + 4], [right - 4, bottom - 4]];
    return corners.every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
}"""


class Row(BaseModel):
    article: str
    description: str
    delivered: date
    quantity: int
    unit_price: Decimal


class Delivery(BaseModel):
    lines: list[Row]


def is_seen(locator):
    return locator.evaluate(IS_ON_TOP)


def test_a_long_reply_opens_on_its_first_doubt_and_so_does_its_editor(page, inbox, home):
    claims = {"Postage is free.": (0, None), "The warranty is for life.": (0.2, None)}
    text = "\n\n".join(part for claim in claims for part in [*["It is on its way."] * 40, claim])
    look = AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": "1"}])
    found = ToolMessage('{"total": 1.10, "items": [{"name": "Lamp"}]}', tool_call_id="1")
    queue_reply(inbox, text, claims, [HumanMessage("Where is it?"), look, found])
    for screen in SCREENS:
        page.set_viewport_size(screen)
        page.goto(home)
        for number, claim in enumerate(claims, 1):
            expect(page.get_by_text(f"Doubt {number} of 2")).to_be_visible()
            assert is_seen(page.locator(".reply mark", has_text=claim))
            page.keyboard.press("n")
    expect(page.locator(".tree dd", has_text="1.10")).to_have_text("1.10")
    page.keyboard.press("n")
    page.keyboard.press("e")
    expect(page.locator("#mirror mark")).to_have_text(list(claims))
    expect(page.locator("#mirror mark").last).to_be_in_viewport()
    page.keyboard.type("It lasts two years.")
    rewritten = text.replace("The warranty is for life.", "It lasts two years.")
    expect(page.get_by_label("The right answer")).to_have_value(rewritten)


def test_a_wide_table_fits_and_its_source_stays_in_view(page, inbox, home):
    row = {"description": "Copy paper A4, white, box of five", "delivered": "2030-03-03"}
    rows = [
        {"article": f"SKU-2030-{n:05}", **row, "quantity": n + 1, "unit_price": "1204.90"}
        for n in range(20)
    ]
    own, scan = {"lines": rows}, "\n".join("   ".join(map(str, r.values())) for r in rows)
    _, review = hold(
        inbox, own, own, changed(own, "lines.8.quantity", 90), kind=Delivery, context=scan
    )
    for screen in SCREENS:
        page.set_viewport_size(screen)
        page.goto(home)
        assert is_seen(page.get_by_label("Quantity in row 9 of Lines, in doubt"))
        assert is_seen(button(page, "90 1 vote"))
        assert is_seen(page.get_by_role("rowheader", name="9").first)
        assert page.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")
        expect(page.locator(".asking")).to_be_in_viewport(ratio=1)
        assert page.locator(".aligned").bounding_box()["height"] < 20 * 20  # no line wraps
    expect(page.locator(".evidence")).to_contain_text("Quantity in row 9 of Lines: 90")

    inbox.decide(review.id, "approve")
    page.set_viewport_size(SCREENS[0])
    page.reload()
    outcome, source = (page.locator(name) for name in (".outcome", ".asking"))
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    assert (
        outcome.bounding_box()["y"] + outcome.bounding_box()["height"] < source.bounding_box()["y"]
    )
