"""`create_tool_node` takes `ToolNode`'s place."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from pydantic import BaseModel

from howsure import create_tool_node
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call
from tests.actions.support import SYSTEM, THREAD, Desk, check_history

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def wavering(samples):
    def script(call):
        if call.sample is not None:
            return tool_call("refund", amount=samples)
        return "Done." if call.messages[-1].type == "tool" else tool_call("refund", amount=40)

    return script


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_samples_get_the_models_own_request_once(mode, durability):
    desk = Desk("bare", mode, None).hire(wavering(41), estimator=None)
    assert "__interrupt__" in desk.agent.invoke(
        {"messages": "Refund."}, THREAD, durability=durability
    )
    first, *samples = desk.model.calls
    assert [(each.prompt, each.tools) for each in samples] == [(first.prompt, first.tools)] * 5
    assert SYSTEM in first.prompt
    result = desk.send(APPROVE)["messages"][2]
    assert (desk.paid, len(desk.model.calls)) == ([40], 7)
    assert (result.response_metadata["outcome"], result.response_metadata["confidence"]) == (
        "approved",
        0,
    )


def test_a_call_that_the_samples_repeat_runs_with_no_checkpointer():
    desk = Desk("bare", "sync", None).hire(wavering(40), estimator=None, saver=False)
    check_history(desk.agent.invoke({"messages": "Refund."})["messages"])
    assert desk.paid == [40]


def test_a_decision_does_not_reach_calls_that_were_changed_meanwhile():
    desk = Desk("bare", "sync", None).hire()
    reply = desk.send("Refund.")["messages"][-1]
    other = reply.model_copy(
        update={"tool_calls": [{**reply.tool_calls[0], "args": {"amount": 9}}]}
    )
    desk.agent.update_state(THREAD, {"messages": [other]}, as_node="model")
    assert ("__interrupt__" in desk.send(APPROVE), desk.paid) == (True, [])


def test_the_stream_does_not_have_a_reviewers_note():
    desk = Desk("bare", "sync", None).hire()
    desk.send("Refund.")
    rejection = Command(resume={"decisions": [{"type": "reject", "message": "Fraud, stall."}]})
    assert "Fraud" not in repr(list(desk.agent.stream(rejection, THREAD, stream_mode="messages")))
    assert "Fraud" in desk.model.calls[-1].prompt


class Appending(TypedDict):
    log: Annotated[list, operator.add]
    customer: str


class Typed(BaseModel):
    log: Annotated[list[AnyMessage], add_messages]
    customer: str


@pytest.mark.parametrize("schema", [Appending, Typed])
def test_any_state_with_its_own_key_reducer_and_injected_values(schema, inbox):
    def refund(amount: int, customer: Annotated[str, InjectedState("customer")]) -> str:
        """Pay."""
        return f"Paid {customer} {amount}."

    asked = FakeEstimator(0.1)
    prompt = lambda state: f"Serve {dict(state)['customer']}."  # noqa: E731
    node = create_tool_node(
        None, [refund], estimator=asked, system_prompt=prompt, messages_key="log", inbox=inbox
    )
    graph = StateGraph(schema).add_node(node).add_edge(START, "tools").compile(InMemorySaver())
    reply = ScriptedChatModel(tool_call("refund", amount=40)).invoke("Refund.")
    graph.invoke({"log": [HumanMessage("Refund."), reply], "customer": "acme"}, THREAD)
    inbox.decide(inbox.pending()[0].id, {"type": "edit", "answer": {"amount": 5}})
    (resumed,) = inbox.apply(graph)
    check_history(resumed.result["log"])
    assert resumed.result["log"][-1].text.endswith("Paid acme 5.")
    assert [question.question[0].text for question in asked.questions] == ["Serve acme."]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"gated": ["refnd"]}, "cannot gate 'refnd'.*It has refund"), ({"gated": []}, "use ToolNode")],
)
def test_a_mistake_in_the_gated_tools(options, message):
    with pytest.raises(ValueError, match=message):
        create_tool_node(ScriptedChatModel(""), [Desk("node", "sync", None).refund], **options)
