"""The desk as a team uses it: whose review is whose, filters, undo, warnings and the record."""

import html
import json
import re

import pytest
from pydantic import BaseModel

from howsure import Inbox
from tests.private import store_of
from tests.review.desk import agent_for, ask, gate_for, many, queue, thread
from tests.scripts import CITIES

pytest.importorskip("howsure.review.web", exc_type=ImportError)

from starlette.testclient import TestClient

from tests.private import create_app

HOME = "http://localhost:8765"
APPROVE = {"type": "approve", "undo": "yes"}


def browser(inbox, name="", **options):
    cookies = {"howsure_reviewer": name} if name else {}
    app = create_app(inbox, **options)
    return TestClient(app, base_url=HOME, headers={"origin": HOME}, cookies=cookies)


def shown(page):
    """Return the id of the open review that a page shows."""
    found = re.search(r'data-page="/reviews/(\w+)"', page.text)
    return found and found[1]


@pytest.mark.parametrize(("name", "said"), [("desk", "desk"), ("", "Another reviewer")])
def test_reviewers_of_one_name_or_none_each_get_their_own(inbox, name, said):
    ids = many(inbox, [{}] * 3)
    one, other = browser(inbox, name), browser(inbox, name)
    assert [shown(who.get("/")) for who in (one, other, one)] == [ids[0], ids[1], ids[0]]
    assert shown(one.post(f"/reviews/{ids[0]}", data=APPROVE)) == ids[2]
    assert f"{said} is working on this" in one.get(f"/reviews/{ids[1]}").text
    assert "Nothing is waiting for you" in browser(inbox).get("/").text


def test_an_open_page_keeps_its_review_and_a_closed_one_loses_it(inbox, later):
    (id,), one, other = many(inbox, [{}]), browser(inbox, "day"), browser(inbox, "night")
    one.get("/")
    for _ in range(2):
        assert one.post(f"/reviews/{id}/hold").text.strip() == ""
        later(100)
        assert shown(other.get("/")) is None
    later(21)
    assert shown(other.get("/")) == id
    assert "night is working on this" in one.post(f"/reviews/{id}/hold").text
    other.post(f"/reviews/{id}", data={**APPROVE, "by": "night"})
    assert "It was approved by night" in one.post(f"/reviews/{id}/hold").text


def test_a_client_with_no_cookies_holds_a_review_only_briefly(inbox, later):
    (id,) = many(inbox, [{}])
    browser(inbox).get("/")
    later(16)
    assert inbox.claim(by="day").id == id


def test_a_skipped_review_goes_to_others(inbox):
    (first, second), one = many(inbox, [{}] * 2), browser(inbox)
    one.get("/")
    assert shown(one.post(f"/reviews/{first}/skip")) == second
    one.post(f"/reviews/{first}/hold")  # from the page that was left, and late
    assert shown(one.get("/")) == second
    assert shown(browser(inbox).get("/")) == first


def test_a_filter_lasts_from_one_review_to_the_next(inbox):
    value = '<b>"a&b=c"</b> 客户'
    teams = [("x", 9), (value, 0), (value, 1), ("x", 0)]
    ids = many(inbox, [{"metadata": {"team": team}, "priority": n} for team, n in teams])
    one = browser(inbox)
    page = one.get(f"/reviews/{ids[1]}")
    assert value not in page.text
    page = one.get(html.unescape(re.search(r'href="([^"]+)" title="Show only', page.text)[1]))
    assert (shown(page), page.text.count('class="asked"'), value in page.text) == (ids[1], 2, False)
    for id, following in [(ids[1], ids[2]), (ids[2], None)]:
        page = one.post(f"/reviews/{id}", params=page.url.params, data=APPROVE)
        assert shown(page) == following
    assert "Nothing matches this filter" in page.text


def test_undo_gives_the_review_back_to_its_reviewer_until_it_is_too_late(inbox, later):
    (first, second), one = many(inbox, [{}] * 2), browser(inbox)
    assert "Undo" in one.post(f"/reviews/{first}", data=APPROVE).text
    for _ in range(2):
        assert shown(one.post(f"/reviews/{first}/undo")) == first
    assert shown(browser(inbox).get("/")) == second
    one.post(f"/reviews/{first}", data=APPROVE)
    later(7)
    page = one.post(f"/reviews/{first}/undo")
    assert (page.status_code, "too late to undo" in page.text) == (409, True)
    assert inbox.get(first).status == "recorded"


def test_a_post_that_asks_for_no_time_to_undo_is_final(inbox):
    id = queue(inbox)
    (one := browser(inbox)).post(f"/reviews/{id}", data={"type": "approve"})
    assert one.post(f"/reviews/{id}/undo").status_code == 409
    assert inbox.get(id).status == "decided"


def test_a_server_that_stops_applies_and_tells_its_last_decision(tmp_path):
    heard = []
    gate = gate_for(Inbox(tmp_path / "inbox.db", on_event=lambda event, _: heard.append(event)))
    gate.invoke(CITIES, thread("t"))
    inbox = Inbox(tmp_path / "inbox.db")
    store_of(inbox).notifier.adopt()
    with browser(inbox, graph=gate) as one:
        one.post(f"/reviews/{inbox.pending()[0].id}", data=APPROVE)
    assert gate.get_state(thread("t")).values["outcome"] == "approved"
    assert heard == ["opened", "decided", "applied"]


def test_a_dismissed_warning_returns_only_with_another_error(database):
    inbox, errors = Inbox(database), [KeyError("once"), KeyError("once"), OSError("another")]

    def fail():
        raise errors.pop(0)

    ask(agent := agent_for(inbox, on_finish=fail), "q")
    id, one = inbox.decide(inbox.pending()[0].id, "approve").id, browser(inbox)
    inbox.apply(agent)
    assert "KeyError" in one.get("/").text
    assert "KeyError" not in one.post(f"/reviews/{id}/dismiss").text
    inbox.apply(agent)
    assert "KeyError" not in one.get("/").text
    assert "KeyError" in one.get(f"/reviews/{id}").text
    inbox.apply(agent)
    assert "OSError" in one.get("/").text


def test_a_review_that_closed_by_itself_says_why(inbox, later):
    (expired, dropped), one = many(inbox, [{"expires_in": 150}, {}]), browser(inbox)
    assert "Expires in 2 min" in one.get("/").text
    later(151)
    store_of(inbox).change(dropped, "open", status="dropped", error="its thread moved on")
    for id, why in [(expired, "because it expired"), (dropped, "its thread moved on")]:
        for page in (one.get(f"/reviews/{id}"), one.post(f"/reviews/{id}/hold")):
            assert (why in page.text, 'value="approve"' in page.text) == (True, False)
    record = one.get("/decided").text
    assert ("Expired" in record, "Moved on" in record, "Rejected" in record) == (True, True, False)


def test_the_record_is_searched_paged_and_escaped(inbox):
    markup = '"><script>&'
    ids = many(inbox, [{"question": f"{markup} {n}"} for n in range(27)] + [{}])
    for id in ids:
        inbox.decide(id, {"type": "reject", "message": "<script>"}, by="<script>")
    one = browser(inbox)
    pages = [one.get("/decided", params={"search": markup})]
    pages.append(one.get(html.unescape(re.search(r'href="(\S+)" rel="next"', pages[0].text)[1])))
    assert [id for p in pages for id in re.findall(r'/reviews/(\w+)"', p.text)] == ids[26::-1]
    assert not any("<script>" in page.text for page in pages)
    assert 'quiet">No decided review holds' in one.get("/decided?search=nowhere&after=gone").text


def test_a_search_reads_one_stretch_says_so_and_leads_on(database, monkeypatch):
    monkeypatch.setattr("howsure.review.web.queue._STRETCH", 3)
    inbox = Inbox(database)
    ids = many(
        inbox, [{"question": word} for word in ["yak", "-", "yak", "yak", "-", "-", "-", "-", "-"]]
    )
    for id in ids:
        inbox.decide(id, "approve")
    one, pages, link = browser(inbox), [], ["/decided?search=yak"]
    while link:
        pages.append(one.get(html.unescape(link[0])).text)
        link = re.findall(r'href="(\S+)" rel="next"', pages[-1])
    found = [re.findall(r'/reviews/(\w+)"', page) for page in pages]
    assert found == [[], [ids[3]], [ids[2], ids[0]]]
    assert ["Searched back to" in page for page in pages] == [True, True, False]
    assert not any('quiet">No decided review holds' in page for page in pages)


def test_the_record_is_searched_as_the_queue_is_filtered(database):
    inbox = Inbox(database)
    pairs = [{"customer": "acme"}, {"vendor": "acme"}, {"customer": 7}, {"kundé": "Müller & Co"}]
    for id in (ids := many(inbox, [{"metadata": pair} for pair in pairs])):
        inbox.decide(id, "approve")
    for search, at in [("customer=acme", 0), ("customer=7", 2), ("kundé=Müller & Co", 3)]:
        page = browser(inbox).get("/decided", params={"search": search})
        assert re.findall(r'/reviews/(\w+)"', page.text) == [ids[at]]


class Order(BaseModel):
    note: str
    lines: list[dict[str, int]]


def test_the_record_shows_where_an_edit_differs(inbox):
    order = {"note": "x" * 200, "lines": [{"items": 1}, {"items": 2}]}
    said = (json.dumps(order), 50)
    id = queue(inbox, {"question": "?", "answer_type": Order}, said, said)
    inbox.decide(id, {"type": "edit", "answer": {**order, "lines": [{"items": 1}, {"items": 7}]}})
    assert "Items in row 2 of Lines: 2 → 7" in re.sub(
        "<.*?>", "", browser(inbox).get("/decided").text
    )
