"""An edit is checked before it is stored, whether or not its class is at hand."""

import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from howsure import create_gate, with_confidence
from tests.private import Fit, check_decision
from tests.review.desk import thread
from tests.review.paperwork import (
    INVOICE,
    PAYMENT,
    Invoice,
    Payment,
    changed,
    hold,
    without_classes,
)
from tests.scripts import THREAD
from tests.shop import ASK, Shop, gate, turn


@pytest.fixture(params=["with the class", "without it"])
def decide(request, inbox):
    def edit(review, answer):
        with without_classes(request.param == "without it"):
            return inbox.decide(review.id, {"type": "edit", "answer": answer})

    return edit


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("discuont", 3, r"no field 'discuont'"),
        ("supplier.vat", "DE1", "supplier.vat: there is no field 'vat'"),
        ("lines.3.quantiy", 12, "lines.3.quantiy: there is no field 'quantiy'"),
        ("lines.0.unitPrice", "1", "another name for 'unit_price'"),
        ("lines.1.unit_price", "7,25", "lines.1.unit_price: .*(number|decimal)"),
        ("lines.1.unit_price", "7.255", "lines.1.unit_price: .*2 decimal"),
        ("lines.1.quantity", 0, "lines.1.quantity: .* 1"),
        ("lines.1.quantity", 1.5, "lines.1.quantity: .*(whole|integer)"),
        ("discount", "7,25", "discount: .*number"),
        ("issued", "03/04/2030", "issued: .*date"),
        ("currency", "YEN", "currency: .*EUR"),
        ("supplier", {"name": "B"}, "supplier.postcode: .*required"),
    ],
)
def test_an_edit_that_would_lose_a_value_is_refused_by_name(inbox, decide, path, value, cause):
    _, review = hold(inbox)
    with pytest.raises(ValueError, match=cause):
        decide(review, changed(INVOICE, path, value))
    assert inbox.get(review.id).status == "open"


def test_a_key_that_is_given_twice_is_refused(inbox, decide):
    with pytest.raises(ValueError, match="'paid' is given twice"):
        decide(hold(inbox)[1], '{"paid": true, ' + json.dumps(INVOICE)[1:])


def test_a_response_with_a_misspelt_key_is_no_answer(inbox):
    graph, review = hold(inbox)
    inbox.decide(review.id, {"type": "respond", "message": json.dumps({**INVOICE, "nte": "x"})})
    assert inbox.apply(graph)[0].result["answer"] is None


def test_a_released_case_has_no_schema_of_its_own_and_is_checked_too(inbox):
    case = {k: v for k, v in hold(inbox)[1].case.items() if k not in ("schema", "threshold")}
    with without_classes():
        edit = {"type": "edit", "answer": changed(INVOICE, "lines.0.unit_price", "7.25")}
        assert check_decision(case, edit)["edited_action"]["args"]["answer"] == edit["answer"]
        with pytest.raises(ValueError, match="'7,25' is not a number"):
            check_decision(case, changed(edit, "answer.lines.0.unit_price", "7,25"))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"means": {"kind": "bank", "last_four": "1"}}, "no field 'last_four'"),
        ({"by_year": {"2030": {"kind": "card", "last_for": "1"}}}, r"is it 'last_four'\?"),
        ({"loose": {"color": "blue"}}, r"is it 'colour'\?"),
    ],
)
def test_a_misspelt_key_is_found_inside_unions_and_maps(inbox, decide, edit, cause):
    _, review = hold(inbox, PAYMENT, PAYMENT, kind=Payment)
    with pytest.raises(ValueError, match=cause):
        decide(review, review.answer | edit)


def test_aliases_extras_computed_fields_and_long_integers_are_no_mistakes(inbox, decide):
    graph, review = hold(inbox, PAYMENT, PAYMENT, kind=Payment)
    edit = {key: value for key, value in review.answer.items() if key != "amount"}
    decide(review, edit | {"total": "7,25", "loose": {"size": 3}})
    found = inbox.apply(graph)[0].result["answer"]
    assert (found.amount, found.serial, found.loose.size) == ("7,25", 10**30, 3)


def test_an_instance_is_taken_as_an_edit(inbox):
    graph, review = hold(inbox)
    edit = Invoice.model_validate(changed(INVOICE, "paid", True), by_name=True)
    inbox.decide(review.id, {"type": "edit", "answer": edit})
    assert inbox.apply(graph)[0].result["answer"] == edit


@dataclass
class Part:
    name: str
    count: int = 1


@pytest.mark.filterwarnings("ignore:.*no chat model")
def test_a_chains_plain_data_is_held_to_its_own_keys_and_keeps_its_types(inbox):
    output = {"price": Decimal("7.50"), "on": date(2030, 1, 1), "id": 10**30, "part": Part("a")}
    counts = iter(range(9))
    chain = RunnableLambda(lambda _: {**output, "total": next(counts)})
    graph = create_gate(with_confidence(chain), checkpointer=InMemorySaver(), inbox=inbox)
    graph.invoke("?", thread("t"))
    (review,) = inbox.pending()
    for edit, cause in [
        ({"part": {"name": "a", "cont": 2}}, "no field 'cont'"),
        ({"total": "7,25"}, "'7,25' is not a number"),
    ]:
        with pytest.raises(ValueError, match=cause):
            inbox.decide(review.id, {"type": "edit", "answer": review.answer | edit})
    inbox.decide(review.id, {"type": "edit", "answer": review.answer | {"total": 9, "why": "x"}})
    assert inbox.apply(graph)[0].result["answer"] == {**output, "total": 9, "why": "x"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [({"price": "7,25"}, "lines.0.price: '7,25' is not a number"), ({"prize": 7}, "'prize'")],
)
def test_a_tools_arguments_are_checked_at_every_depth(inbox, line, cause):
    class Priced(BaseModel):
        price: Decimal = Decimal(0)

    def issue_refund(lines: list[Priced] | None) -> None:
        """Pay money back."""

    shop = Shop()
    shop.tools = [issue_refund]
    call = {"name": "issue_refund", "args": {"lines": [{"price": 1}]}}
    shop.agent(turn(call), "No.", [gate(inbox=inbox)]).invoke(ASK, THREAD)
    with pytest.raises(ValueError, match=cause):
        inbox.decide(inbox.pending()[0].id, {"type": "edit", "answer": {"lines": [line]}})


NODE = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}
BOTH = {"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}, "required": ["b"]}]}
SHARED = {"properties": {"a": {"type": "integer"}, "b": {"$ref": "#/properties/a"}}}
UNION = {"anyOf": [{"properties": {name: {"$ref": "#/anyOf/2"}}} for name in "ab"]}
UNION["anyOf"].append({"type": "integer"})
EITHER = {"properties": {"a": {}, "b": {}}, "not": {"required": ["a", "b"]}}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "path"),
    [
        (NODE, {"next": {"next": {"n": 1}}}, {"next": {"next": {"m": 1}}}, ("next", "next", "m")),
        (BOTH, {"a": 1, "b": 2}, {"a": 1}, ("b",)),
        (SHARED, {"b": 1}, {"b": "x"}, ("b",)),
        (UNION, {"b": 1}, {"b": "x"}, ("b",)),
        (EITHER, {"a": 1}, {"a": 1, "b": 2}, ()),
        ({"prefixItems": [{"type": "string"}, {"minimum": 1}]}, ["a", 1], ["a", 0], (1,)),
        ({"type": "string", "format": "date-time"}, "2030-01-01T10:00", "2030", ()),
    ],
)
def test_schemas_as_other_tools_write_them(schema, good, bad, path):
    for data, paths in [(good, []), (bad, [path])]:
        fit = Fit(schema, None, is_call=True)
        fit.read(data)
        assert list(fit.reasons) == paths
