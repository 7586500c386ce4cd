"""The form of a record or of calls, as it is drawn and read."""

import html
import json
import re
from html.parser import HTMLParser
from itertools import count
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, ConfigDict, RootModel, computed_field

from howsure import Estimate, Question, create_gate, with_confidence
from howsure._core.tools import schemas_of
from tests.private import new_case, store_of
from tests.review.desk import queue, thread
from tests.review.paperwork import (
    INVOICE,
    PAYMENT,
    Bank,
    Even,
    Line,
    Payment,
    changed,
    hold,
    without_classes,
)
from tests.scripts import THREAD
from tests.shop import ASK, gate, refund, turn

pytest.importorskip("howsure.review.web", exc_type=ImportError)

from howsure.review.web.form import sheet_of
from tests.private import templates
from tests.review.test_review_page import client_for

LINES = INVOICE["lines"]


class Sent(HTMLParser):
    """The fields that a browser would send of some HTML."""

    def __init__(self, page):
        super().__init__()
        self.fields, self._open = {}, None
        self.feed(re.sub("\r\n?", "\n", page).replace("\0", "\ufffd"))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag == "input" and (
            given.get("type") not in ("checkbox", "radio") or "checked" in given
        ):
            self.fields[name] = given.get("value", "")
        elif tag in ("select", "textarea"):
            self._open = name
        elif tag == "option" and ("selected" in given or self._open not in self.fields):
            self.fields[self._open] = given["value"]

    def handle_data(self, data):
        if self.lasttag == "textarea" and self._open:
            self.fields[self._open] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._open = None if tag in ("select", "textarea") else self._open


class Desk:
    """Works on one review as the page's script does."""

    def __init__(self, inbox, review):
        self._inbox, self._client, self._id = inbox, client_for(inbox), review.id
        self._take(self._client.get(f"/reviews/{review.id}"))

    def _take(self, response):
        sheet = re.search(r'<fieldset id="sheet".*?</fieldset>', response.text, re.DOTALL)
        self.page, self.status = html.unescape(response.text), response.status_code
        self.fields = Sent(sheet[0] if sheet else response.text).fields
        return self

    @property
    def doubts(self):
        return re.findall(r'aria-label="([^"]*), in doubt"', self.page)

    def click(self, change="", typed=None):
        data = {**self.fields, **(typed or {}), "change": change}
        assert not change or f'data-change="{change}"' in self.page
        return self._take(self._client.post(f"/reviews/{self._id}/draft", data=data))

    def save(self, typed=None, type="edit"):
        data = {**self.fields, **(typed or {}), "type": type}
        self._take(self._client.post(f"/reviews/{self._id}", data=data))
        decision = self._inbox.get(self._id).decision or {}
        return decision.get("edited_action", {}).get("args", {}).get("answer")

    def reason(self, name):
        return re.search(f'id="why:{name}">([^<]*)', self.page)[1]


def drawn(case):
    review = {"kind": "review", "case": case}
    return templates.get_template("sheet.html").render(
        sheet=sheet_of(case, {}), review=review, calls=[]
    )


def exactly(data):
    return json.dumps(data, sort_keys=True)


def test_only_the_value_in_doubt_is_marked_and_its_rival_is_one_click_away(inbox):
    desk = Desk(inbox, hold(inbox)[1])
    assert desk.doubts == ["Quantity in row 4 of Lines"]
    stored = desk.click("take f/lines/3/quantity 1").save()
    assert exactly(stored) == exactly(changed(INVOICE, "lines.3.quantity", 12))


def test_a_row_that_samples_leave_out_or_add_puts_no_other_row_in_doubt(inbox):
    extra = {"item": "Stapler", "quantity": 1, "unit_price": "3.00"}
    fewer, more = ({**INVOICE, "lines": rows} for rows in (LINES[1:], [extra, *LINES]))
    desk = Desk(inbox, hold(inbox, INVOICE, INVOICE, fewer, more)[1])
    assert (desk.doubts, desk.page.count("<b>Leave out</b>")) == ([], 1)
    stored = desk.click("remove f/lines 0").click("add f/lines r0").save()
    assert stored["lines"] == [extra, *LINES[1:]]


def test_rows_are_added_removed_and_put_back_with_what_was_typed(inbox):
    desk = Desk(inbox, hold(inbox)[1])
    desk.click("remove f/lines 1", {"f/lines/4/item": "Lamp"}).click("remove f/lines 2")
    desk.click("add f/lines 1").click("add f/lines")
    assert desk.save({"f/lines/n0/item": "Ink"}) is None
    assert desk.reason("f/lines/n0/quantity") == "It is required."
    stored = desk.save({"f/lines/n0/quantity": " 3 ", "f/lines/n0/unit_price": "0.10"})
    new = {"item": "Ink", "quantity": 3, "unit_price": "0.10"}
    assert stored["lines"] == [*LINES[:2], LINES[3], {**LINES[4], "item": "Lamp"}, new]


@pytest.mark.parametrize("lacks_class", [False, True])
def test_each_refused_value_has_its_reason_and_all_that_was_typed_stays(inbox, lacks_class):
    bad = {"f/lines/1/unit_price": "7,25", "f/discount": "1,250", "f/lines/0/quantity": "1.000"}
    typed = {**bad, "f/issued": "3.3.2030", "f/supplier/name": "Brandt", "f/paid": "true"}
    review = hold(inbox)[1]
    with without_classes(lacks_class):
        desk = Desk(inbox, review)
        assert (desk.save(typed), desk.status) == (None, 422)
    assert desk.fields.items() >= typed.items()
    assert all(desk.reason(name).startswith(f"{text!r} is not a") for name, text in bad.items())
    assert "2030-12-31" in desk.reason("f/issued")


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_required_text_is_not_saved_blank_and_a_date_may_have_spaces_around_it(inbox, blank):
    desk = Desk(inbox, hold(inbox)[1])
    assert desk.save({"f/number": blank, "f/issued": " 2030-04-01 "}) is None
    assert desk.reason("f/number") == "It is required."
    stored = desk.save({"empty:f/number": "on"})
    assert (stored["number"], stored["issued"]) == ("", "2030-04-01")


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ({"f/note": ""}, None),
        ({"f/note": "", "empty:f/note": "on"}, ""),
        ({"f/note": "Payable in\r\n10 days."}, "Payable in\r\n10 days."),
        ({"f/note": "null"}, "null"),
    ],
)
def test_null_is_not_empty_text(inbox, typed, stored):
    assert Desk(inbox, hold(inbox)[1]).click("", typed).save()["note"] == stored


def test_a_union_changes_its_member_as_json_and_a_map_takes_a_new_key(inbox):
    graph, review = hold(inbox, PAYMENT, PAYMENT, kind=Payment)
    desk = Desk(inbox, review).click("json")
    edit = {**review.answer, "means": {"kind": "bank"}, "amount": "n/a"}
    desk.click("form", {"answer": json.dumps(edit)})
    means = '{"kind": "bank", "iban": "DE02"}'
    desk.click("add f/by_year", {"f/means": means, "new:f/by_year": "a/b c"})
    desk.click("", {"f/by_year/a%2Fb%20c/last_four": "0042"}).save()
    found = inbox.apply(graph)[0].result["answer"]
    assert (found.means, found.amount) == (Bank(kind="bank", iban="DE02"), "n/a")
    assert (found.by_year["a/b c"].last_four, found.serial) == ("0042", 10**30)


class Tree(BaseModel):
    name: str
    left: "Tree | None" = None

    @computed_field
    def size(self) -> int:
        return 1 + (self.left.size if self.left else 0)


class StrictTree(Tree):
    model_config = ConfigDict(extra="forbid")


@pytest.mark.parametrize("kind", [Tree, StrictTree])
def test_a_class_may_hold_itself_and_compute_fields(inbox, kind):
    graph, review = hold(inbox, {"name": "a"}, {"name": "a"}, kind=kind)
    desk = Desk(inbox, review)
    assert "data-changed" not in desk.page
    desk.click("", {"kind:f/left": "given"}).save({"f/left/name": "b"})
    assert inbox.apply(graph)[0].result["answer"] == kind(name="a", left=Tree(name="b"))


def test_with_no_answer_the_form_starts_blank(inbox):
    desk = Desk(inbox, inbox.get(queue(inbox, {"question": "?", "answer_type": Line}, "", "")))
    stored = desk.save({"f/item": "Ink", "f/quantity": "2", "f/unit_price": "1.50"})
    assert stored == {"item": "Ink", "quantity": 2, "unit_price": "1.50"}


@pytest.mark.parametrize("lacks_class", [False, True])
def test_an_edit_that_a_validator_refuses_comes_back_in_the_form(inbox, lacks_class):
    graph, review = hold(inbox, *[{"note": "a", "counts": [1, 5, 2]}] * 2, kind=Even)
    with without_classes(lacks_class):
        desk = Desk(inbox, review).click("remove f/counts 0")
        desk.save({"f/note": "checked"})
    if lacks_class:
        assert [done.review.status for done in inbox.apply(graph)] == ["open"]
        desk = Desk(inbox, review)
    assert desk.reason("f/counts") == "The sum is odd."
    assert desk.save({"f/counts/1": "4"}) == {"note": "checked", "counts": [4, 2]}


def test_json_and_the_form_carry_each_others_edits_and_hide_no_key(inbox):
    desk = Desk(inbox, hold(inbox)[1]).click("json", {"f/number": "7"})
    data = json.loads(desk.fields["answer"])
    assert data == {**INVOICE, "number": "7"}
    desk.click("form", {"answer": json.dumps({**data, "piad": True})})
    assert "piad" in desk.fields["answer"]
    desk.click("form", {"answer": json.dumps({**data, "paid": True})})
    assert desk.save() == {**data, "paid": True}


def test_an_answer_too_large_for_a_form_is_edited_as_json(inbox):
    numbers = list(range(6000))
    estimate = Estimate(answer=numbers, confidence=0, status="ok", method="")
    case = new_case(Question("?", answer_type=RootModel[list[int]]), estimate)
    store_of(inbox).add(case, "review", "t")
    desk = Desk(inbox, inbox.get(case["id"]))
    assert (json.loads(desk.fields["answer"]), desk.save({"answer": "[1]"})) == (numbers, [1])


@pytest.mark.filterwarnings("ignore:.*no chat model")
def test_a_chains_data_has_a_form_and_an_ignored_field_is_not_in_doubt(inbox):
    numbers = count()
    chain = RunnableLambda(lambda _: {"total": (n := next(numbers)) % 2 + 0.5, "summary": f"s{n}"})
    estimator = with_confidence(chain, fields={"summary": "ignore"})
    graph = create_gate(estimator, checkpointer=InMemorySaver(), inbox=inbox)
    graph.invoke("?", thread("t"))
    desk = Desk(inbox, review := inbox.pending()[0])
    assert desk.doubts == ["Total"]
    assert exactly(desk.save({"f/total": "3"})) == exactly({**review.answer, "total": 3.0})


def test_a_field_with_a_low_token_probability_is_marked(inbox):
    case = hold(inbox, INVOICE, INVOICE)[1].case
    case["estimate"]["samples"][0]["field_probability"] = {"number": 0.4}
    case["estimate"]["field_confidence"]["number"] = 0.4
    marked = [(f.title, f.doubt) for f in sheet_of(case, {}).fields if f.is_doubtful]
    assert marked == [("Number", "40% confidence")]


def test_several_calls_are_each_run_edited_or_stopped(inbox, shop):
    draft = [refund(4000), refund(5, 8), refund(6, 9)]
    samples = turn(refund(5, 8, reason="other"), refund(40), refund(1, 2), refund(6, 9))
    agent = shop.agent(turn(*draft), samples, [gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    desk = Desk(inbox, review := inbox.pending()[0])
    assert desk.doubts == ["Amount (call 1)"]
    assert "5 samples called <code>issue_refund(order=2, amount=1)" in desk.page
    desk.click("take f0/amount 1", {"do:f2": "reject", "f2/amount": "spoilt"}).save()
    each = inbox.get(review.id).decision["decisions"]
    assert [decision["type"] for decision in each] == ["edit", "approve", "reject"]
    inbox.apply(agent)
    assert sorted(shop.refunds) == [5, 40]


def test_arguments_that_do_not_fit_their_tool_are_seen_as_they_are(inbox, shop):
    call = refund({"cents": 99}, to="someone else")
    shop.agent(turn(call), turn(refund(40)), [gate(inbox=inbox)]).invoke(ASK, THREAD)
    desk = Desk(inbox, inbox.pending()[0])
    assert (json.loads(desk.fields["f0/amount"]), "someone else" in desk.page) == (
        {"cents": 99},
        True,
    )
    desk.save({"f0/order": "8"})
    assert "is not a number" in desk.reason("f0/amount")


def test_a_choice_shows_the_models_value_however_it_was_written(inbox, shop):
    shop.agent(turn(refund(40.0)), turn(refund(5)), [gate(inbox=inbox)]).invoke(ASK, THREAD)
    case = inbox.pending()[0].case
    schemas_of(case["question"]["tools"])["issue_refund"]["properties"]["amount"] = {
        "enum": [5, 40]
    }
    sent = Sent(drawn(case)).fields
    assert sent["f0/amount"] == "40"
    assert exactly(sheet_of(case, sent).value) == exactly([refund(40.0)])


@pytest.mark.parametrize("change", ["", "json"])
def test_approve_is_refused_for_a_form_that_shows_another_answer(inbox, change):
    desk = Desk(inbox, review := hold(inbox)[1])
    desk.click(change, {"f/number": "00999"}).save(type="approve")
    assert (desk.status, inbox.get(review.id).status) == (422, "open")
    assert "save the change or discard it" in desk.page
    assert "00999" in desk.page
    Desk(inbox, review).click(change).save(type="approve")
    assert inbox.get(review.id).decision == {"type": "approve"}


def test_a_released_case_has_a_form(inbox):
    case = {k: v for k, v in hold(inbox)[1].case.items() if k not in ("schema", "threshold")}
    store_of(inbox).add({**case, "id": "old"}, "review", "t")
    with without_classes():
        desk = Desk(inbox, inbox.get("old"))
        assert "threshold" not in desk.page
        assert desk.save({"f/lines/0/unit_price": "7,25"}) is None
        stored = desk.save({"f/lines/0/unit_price": "7.20"})
    assert stored == changed(INVOICE, "lines.0.unit_price", "7.20")


def test_a_late_edit_is_shown_to_its_writer(inbox):
    desk = Desk(inbox, review := hold(inbox)[1])
    inbox.decide(review.id, "approve")
    desk.save({"f/supplier/name": "Brandt"})
    assert (desk.status, "<pre>Name in Supplier: Brandt</pre>" in desk.page) == (409, True)


TEXTS = st.text(st.sampled_from('a0 \r\n\0\t/%:."<&é\u202e😀'), max_size=4)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
Anything = RootModel[dict[str, Any]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(DATA, DATA)
def test_what_is_not_touched_comes_back_exactly(data, other):
    rival = {"answer": {"x": other}, "support": 0.5, "samples": [1]}
    estimate = Estimate(
        answer={"x": data}, confidence=0, status="ok", method="", alternatives=[rival]
    )
    case = new_case(Question("?", answer_type=Anything), estimate)
    sent = {name: text.replace("\r\n", "\n") for name, text in Sent(drawn(case)).fields.items()}
    sheet = sheet_of(case, sent)
    sheet.check()
    assert (exactly(sheet.value), sheet.is_changed) == (exactly(case["estimate"]["answer"]), False)
