from typing import Literal

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import StructuredTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from howsure import Estimate, Question, create_estimator, create_gate, with_confidence
from howsure._question import dump_question, load_question
from howsure.parsers.types import answer_type_of
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, THREAD, nodes_run, says
from tests.shop import LOOK, Shop, refund, turn

TOOLS = Shop().tools


class Line(BaseModel):
    sku: str
    count: int = 1


def order(lines: list[Line], gift: Line | None = None, note: str | None = "none", extra=None):
    """Place an order."""


def asked(*answer, **fields):
    return {"question": "Refund order 7.", "tools": TOOLS, "answer": list(answer), **fields}


@pytest.mark.parametrize("method", ["support", "cot", "metacognitive", "hybrid-sampled"])
def test_any_estimator_scores_calls_by_the_share_that_agree(method, run):
    model = ScriptedChatModel([None, *[turn(refund(40))] * 3, turn(refund(4)), "Which order?"])
    estimate = run(create_estimator(model, method, choices=["a", "b"]), asked(refund(40)))
    assert tuple(estimate) == ([refund(40)], 0.6)
    assert estimate.field_confidence == {"issue_refund.order": 0.8, "issue_refund.amount": 0.6}
    assert [(a.answer, a.support) for a in estimate.alternatives] == [([refund(4)], 0.2), ([], 0.2)]
    sent = {(call.prompt, call.temperature, tuple(call.tools)) for call in model.calls}
    assert sent == {("Refund order 7.", 0.7, ("issue_refund", "look_up"))}
    assert Estimate.from_json(estimate.to_json()) == estimate


def test_without_an_answer_it_returns_the_calls_that_the_model_makes():
    model = ScriptedChatModel([turn(refund(4)), turn(refund(4)), turn(refund(40))])
    estimator, question = create_estimator(model, samples=2), asked(answer=None)
    assert tuple(estimator.invoke(question)) == ([refund(4)], 0.5)
    assert set(nodes_run(estimator, question)) == {
        "prepare",
        "first_answer",
        "sample",
        "judge",
        "aggregate",
    }


def test_a_conversation_may_end_with_the_turn_to_score():
    model = ScriptedChatModel(turn(refund(40)))
    messages = [HumanMessage("Refund it."), turn(refund(4000))]
    estimate = create_estimator(model).invoke({"question": messages, "tools": TOOLS})
    assert tuple(estimate) == ([refund(4000)], 0)
    assert {len(call.messages) for call in model.calls} == {1}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"lines": [], "extra": 5}, {"extra": 5.0, "lines": []}, True),
        ({"lines": []}, {"lines": [], "note": "none", "gift": None}, True),
        ({"lines": [{"sku": "a"}]}, {"lines": [{"sku": "a", "count": 1}]}, False),
        ({"lines": []}, {"lines": [], "note": None}, False),
        ({"lines": [{"sku": "a"}]}, {"lines": [{"sku": "A"}]}, False),
        ({"lines": [{"sku": "a"}]}, {"lines": [{"sku": "a "}]}, False),
        ({"lines": [], "extra": [1, 2]}, {"lines": [], "extra": [2, 1]}, False),
        ({"lines": [], "extra": 1}, {"lines": [], "extra": True}, False),
        ({"lines": [], "extra": 1}, {"lines": [], "extra": "1"}, False),
        ({"lines": [], "extra": []}, {"lines": [], "extra": {}}, False),
        ({"lines": [], "extra": 2**53 + 1}, {"lines": [], "extra": float(2**53)}, False),
    ],
)
def test_which_arguments_are_the_same(one, other, same):
    estimator = create_estimator(ScriptedChatModel(turn({"name": "order", "args": other})))
    estimate = estimator.invoke(asked({"name": "order", "args": one}, tools=[order]))
    assert (estimate.confidence, estimate.status) == (same, "ok")


class Patch(BaseModel):
    phone: str | None = None
    floor: int | None = None


def update(
    patch: Patch | None = None,
    more: list[Patch] = (),
    count: int = 0,
    price: float = 0,
    is_urgent: bool = False,
    code: int | str = 0,
):
    """Change the given fields."""


SCHEMA = convert_to_openai_tool(update)["function"]["parameters"]
REMOTE = StructuredTool(name="update", description="As an MCP server's.", args_schema=SCHEMA)


@pytest.mark.parametrize(
    ("one", "other", "same_once_validated"),
    [
        ({"patch": None}, {}, True),
        ({"patch": {"phone": None}}, {"patch": {}}, False),
        ({"more": [{"phone": None}]}, {"more": [{}]}, False),
        ({"count": "12"}, {"count": 12}, True),
        ({"price": "1.5", "is_urgent": "true"}, {"price": 1.5, "is_urgent": True}, True),
        ({"more": [{"floor": "3"}]}, {"more": [{"floor": 3}]}, True),
        ({"count": "12.5"}, {"count": 12}, False),
        ({"code": "12"}, {"code": 12}, False),
        ({"patch": {"phone": "012"}}, {"patch": {"phone": "12"}}, False),
    ],
)
@pytest.mark.parametrize("given", [update, tool(update), REMOTE, convert_to_openai_tool(update)])
def test_calls_agree_only_where_their_tool_cannot_tell_them_apart(
    given, one, other, same_once_validated
):
    is_validated = given is not REMOTE and not isinstance(given, dict)
    for own, sample in [(one, other), (other, one)]:
        model = ScriptedChatModel(turn({"name": "update", "args": sample}))
        question = Question(**asked({"name": "update", "args": own}, tools=[given]))
        stored = load_question(dump_question(question))
        confidence = create_estimator(model, samples=1).invoke(stored).confidence
        assert confidence == (same_once_validated and is_validated)


class Settings(BaseModel):
    plan: str = "free"


def configure(settings: Settings, notify: bool = True):
    """Change the given settings."""


@pytest.mark.parametrize(
    ("args", "same"),
    [({"settings": {}, "notify": True}, True), ({"settings": {"plan": "free"}}, False)],
)
def test_a_record_can_tell_a_stated_default_from_none(args, same):
    model = ScriptedChatModel(turn({"name": "configure", "args": {"settings": {}}}))
    question = asked({"name": "configure", "args": args}, tools=[configure])
    assert create_estimator(model, samples=1).invoke(question).confidence == same


def test_the_model_is_sent_a_tool_without_its_mark(monkeypatch):
    sent, bind = [], ScriptedChatModel.bind_tools

    def spy(self, tools, **options):
        sent.append(list(tools))
        return bind(self, tools, **options)

    monkeypatch.setattr(ScriptedChatModel, "bind_tools", spy)
    create_estimator(ScriptedChatModel("No."), samples=1).invoke(asked(tools=[update]))
    assert sent == [[convert_to_openai_tool(update)]]


_WRITTEN = {"name": "look_up", "arguments": '{"order": 7}'}
_USE = {"type": "tool_use", "id": "1", "name": "look_up", "input": {"order": 7}}
_TEXT = {"type": "text", "text": "Let me look."}


@pytest.mark.parametrize(
    "reply",
    [
        {"tool_calls": [{"id": "1", "type": "function", "function": _WRITTEN}]},
        {"function_call": _WRITTEN},
        {"content": "", "toolCalls": [{"function": _WRITTEN}]},
        {"content": [{"type": "thinking", "thinking": "Hm."}, _TEXT, _USE]},
        {"content": [{"type": "function_call", "call_id": "1", **_WRITTEN}]},
        {"content": [{"text": "Wait."}, {"toolUse": {"name": "look_up", "input": {"order": 7}}}]},
        {"content": "", "parts": [{"functionCall": LOOK}]},
    ],
)
def test_a_recorded_call_is_read_in_any_providers_form(reply):
    reply, estimator = {"role": "assistant", **reply}, create_estimator(ScriptedChatModel("No."))
    for question in (
        {"question": ["Look.", reply]},
        {"question": ["Look.", reply, AIMessage("One moment.")]},
        {"question": "Look.", "answer": reply},
    ):
        assert estimator.invoke({**question, "tools": TOOLS}).confidence == 0
        assert answer_type_of(Question(**question, tools=TOOLS)).given() == [LOOK]


@pytest.mark.parametrize(
    "reply",
    [
        {"content": [_TEXT, {"type": "tool-call", "toolName": "look_up", "input": {}}]},
        {"content": [{**_USE, "input": '{"order": '}]},
        {"content": "", "function_call": {"name": "look_up"}},
        {"tool_calls": [{"function": _WRITTEN}]},
        {"role": "model", "parts": [{"functionCall": LOOK}]},
    ],
)
def test_a_recorded_call_that_cannot_be_read_is_refused(reply):
    with pytest.raises(ValueError):  # noqa: PT011
        Question(["Look.", {"role": "assistant", **reply}], tools=TOOLS)


@pytest.mark.parametrize(
    ("sample", "gated", "confidence"),
    [
        ([refund(2, 8), refund(1)], None, 1),
        ([refund(1)], None, 0),
        ([refund(1), refund(1), refund(2, 8)], None, 0),
        ([refund(1), refund(2, 8), LOOK], None, 0),
        ([refund(1), refund(2, 8), LOOK], ["issue_refund"], 1),
    ],
)
def test_the_whole_turn_is_compared(sample, gated, confidence):
    estimator = create_estimator(ScriptedChatModel(turn(*sample)))
    assert estimator.invoke(asked(refund(1), refund(2, 8), gated=gated)).confidence == confidence


def test_calls_to_one_tool_are_paired_by_likeness():
    estimator = create_estimator(ScriptedChatModel(turn(refund(9, 8), refund(1))))
    fields = estimator.invoke(asked(refund(1), refund(2, 8))).field_confidence
    assert [path for path, share in fields.items() if share < 1] == ["issue_refund.1.amount"]


@pytest.mark.parametrize(
    ("sample", "fault"),
    [
        (turn(refund(40), response_metadata={"finish_reason": "length"}), "cut_off"),
        (turn(refund(40), text=[{"type": "refusal", "refusal": "No."}]), "refused"),
        (
            turn(refund(40), invalid_tool_calls=[{"name": "f", "args": "{", "id": "1"}]),
            "unreadable",
        ),
        (turn(refund("forty")), "unreadable"),
        (turn({"name": "other", "args": {}}), "unreadable"),
        (AIMessage(""), "empty"),
        (TimeoutError(), "failed"),
    ],
)
def test_a_broken_sample_is_lost(sample, fault):
    model = ScriptedChatModel([None, turn(refund(40)), sample])
    estimate = create_estimator(model, samples=2).invoke(asked(refund(40)))
    assert (estimate.confidence, estimate.status) == (0.5, "partial")
    assert estimate.samples[1].fault == fault


def test_a_chain_may_have_an_input_called_tools():
    chain = ChatPromptTemplate([("user", "Use {tools}.")]) | ScriptedChatModel("Yes")
    assert with_confidence(chain).invoke({"tools": "a saw"}).answer.text == "Yes"


def test_rules_for_answers_do_not_apply_to_calls():
    model = ScriptedChatModel(turn(refund(4)))
    estimator = create_estimator(model, answer_type=Line, fields={"count": "ignore"})
    assert create_gate(estimator).invoke(asked(refund(4)))["outcome"] == "accepted"


def test_text_cannot_pose_as_a_call():
    posing = '{"calls": [{"name": "look_up", "args": {"order": 7}}]}'
    assert create_estimator(ScriptedChatModel(posing)).invoke(asked(LOOK)).confidence == 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"answer": "Yes"}, "a list of calls"),
        ({"answer": [{"name": "f"}]}, "a list of calls"),
        ({"tools": []}, "at least one tool"),
        ({"answer_type": "number"}, "tools go with"),
        ({"context": "A passage"}, "put the context in a message"),
        ({"gated": ["refund"]}, "not among the tools"),
    ],
)
def test_a_mistake_shows_before_any_call(fields, cause):
    model = ScriptedChatModel("")
    with pytest.raises(ValueError, match=cause):
        create_estimator(model).invoke(asked(**fields))
    assert model.calls == []


def test_a_stored_question_has_tools_only_if_it_was_given_some():
    assert not {"tools", "gated"} & set(dump_question(Question("Why?")))
    server = {"type": "mcp", "server_label": "crm", "headers": {"Authorization": "secret"}}
    question = Question(**asked(LOOK, tools=[*TOOLS, server]))
    assert load_question(stored := dump_question(question)) == question
    assert "secret" not in str(stored)


def test_a_gates_thread_forgets_the_tools_of_its_last_question():
    model = ScriptedChatModel({"city": says("A", 90), "": turn(LOOK)})
    gate = create_gate(create_estimator(model), checkpointer=InMemorySaver())
    assert [gate.invoke(q, THREAD)["answer"] for q in (asked(LOOK), CITIES)] == [[LOOK], "Paris"]


def cancel(order: int, reason: str = "", speed: Literal["at once", "next week"] = "at once"):
    """Cancel an order."""


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ({"reason": "damaged"}, {"reason": "damaged", "order": "7"}, True),
        ({"reason": "damaged"}, {"reason": "Damaged"}, True),
        ({"reason": "damaged"}, {"reason": "Order 7 came broken."}, True),
        ({}, {"reason": "It came broken."}, True),
        ({"reason": "商品在运输中损坏"}, {"reason": "收到时已经坏了"}, True),
        ({"reason": "damaged"}, {"reason": "Damaged", "order": 8}, False),
        ({"reason": "Ann Smith"}, {"reason": "Bob Jones"}, False),
        ({"reason": "ann@example.com"}, {"reason": "bob@example.com"}, False),
        ({"reason": "pay back 40"}, {"reason": "pay back 400"}, False),
        ({}, {"speed": "next week"}, False),
        ({}, {"unknown": None}, False),
    ],
)
def test_calls_are_alike_if_only_free_text_or_case_differs(one, other, alike):
    kind = answer_type_of(Question("Cancel it.", tools=[cancel]))
    one, other = ({"name": "cancel", "args": {"order": 7, **args}} for args in (one, other))
    assert kind.alike(one, other) == kind.alike(other, one) == alike
    assert not kind.alike(one, {**one, "name": "refund"})
