"""A gated tool never runs unchecked inside a nested run."""

import time
from threading import Thread

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from howsure import ConfidenceMiddleware
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call
from tests.actions.support import Desk, check_history, refund_once


def gate(score=0.1, **options):
    return ConfidenceMiddleware(
        FakeEstimator(score), **{"tools": ["refund"], **options}, answers=False
    )


def delegating(call):
    if "task" in call.tools and call.messages[-1].type != "tool":
        return tool_call("task", description="Refund it.", subagent_type="general-purpose")
    return refund_once(call)


@pytest.fixture(params=["sync", "async"])
def deep(request, inbox):
    def hire(script=delegating, **options):
        desk.agent = create_deep_agent(
            ScriptedChatModel(script), [desk.refund], checkpointer=InMemorySaver(), **options
        )
        return desk

    desk = Desk("middleware", request.param, inbox)
    return hire


def test_a_sub_agent_with_the_tool_and_no_gate_is_refused(deep):
    desk = deep(middleware=[gate()])
    with pytest.raises(ValueError, match="Give the sub-agent a ConfidenceMiddleware"):
        desk.send("Refund me.")
    assert desk.paid == []


def test_a_sub_agent_with_a_gate_of_its_own_is_reviewed(deep, inbox):
    own = {"name": "general-purpose", "description": "Helps.", "system_prompt": "Help."}
    desk = deep(
        middleware=[gate(inbox=inbox)], subagents=[{**own, "middleware": [gate(inbox=inbox)]}]
    )
    assert ("__interrupt__" in desk.send("Refund me."), desk.paid) == (True, [])
    desk.decide("approve"), desk.apply()
    assert (desk.paid, desk.said("ai")[-1]) == ([40], "Done.")


def test_a_deep_agent_carries_out_an_approval_before_the_next_message(deep, inbox):
    desk = deep(refund_once, middleware=[gate(inbox=inbox)])
    desk.send("Refund me."), desk.decide("approve")
    desk.send("Any news?")
    assert (desk.paid, desk.said("tool")) == ([40], ["Refunded 40."])
    check_history(desk.messages)


@pytest.mark.parametrize("inner", ["none", "other tool", "direct", "gated"])
def test_a_supervisor_that_calls_an_agent_as_a_tool(desk, inner):
    def look() -> str:
        """Look."""
        return "Seen."

    middleware = {"gated": [gate(1)], "other tool": [gate(tools=["look"])]}.get(inner, [])
    clerk = create_agent(ScriptedChatModel(refund_once), [desk.refund, look], middleware=middleware)

    def ask_clerk() -> str:
        """Hand the job on."""
        if inner == "direct":
            return tool(desk.refund).invoke({"amount": 40})
        return clerk.invoke({"messages": "Refund it."})["messages"][-1].text

    desk.hire([tool_call("ask_clerk"), "Done."], tools=[desk.refund, ask_clerk])
    if inner == "gated":
        desk.send("Refund me.")
    else:
        with pytest.raises(ValueError, match="refund is gated, and would have run unchecked"):
            desk.send("Refund me.")
    assert desk.paid == [40] * (inner == "gated")


def test_a_gated_tool_may_wrap_another_of_its_name(desk):
    def refund(amount: float) -> str:
        """Pay, and log it."""
        return tool(desk.refund).invoke({"amount": amount})

    desk.hire(score=1, tools=[refund]).send("Refund me.")
    assert desk.paid == [40]


def test_sub_agents_that_are_given_the_same_messages_each_make_their_call(desk):
    clerk = desk.hire(score=1).agent.builder.compile()
    graph = StateGraph(MessagesState).add_node("clerk", clerk)
    graph.add_conditional_edges(START, lambda state: [Send("clerk", state)] * 2)
    desk.agent = graph.compile(InMemorySaver())
    desk.send("Refund each of my accounts.")
    assert desk.paid == [40, 40]


def test_a_subgraph_that_new_input_has_cut_off_does_not_pay_again(desk):
    clerk = desk.hire(score=lambda question: 1 if desk.paid else 0.2).agent.builder.compile()
    graph = StateGraph(MessagesState).add_node("clerk", clerk).add_edge(START, "clerk")
    desk.agent = graph.compile(InMemorySaver())
    customer = Thread(target=desk.send, args=["Any news?"])
    desk.after_paying = lambda: customer.start() or time.sleep(0.3)
    desk.send("Refund me."), desk.decide("approve"), desk.apply(), customer.join()
    assert (desk.paid, desk.said("human")) == ([40], ["Refund me.", "Any news?"])
    assert "may have run" in desk.inbox.pending()[0].case["reasons"][0]


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_sub_agent_does_not_repeat_what_one_that_was_cut_off_has_paid(inbox, is_approved):
    def clerk(request: str) -> str:
        """Hand work on."""
        return agent.invoke({"messages": request})["messages"][-1].text

    def paying(call):
        return tool_call("refund", amount=7 if call.messages[-1].type == "tool" else 40)

    def score(question):
        return 1 if question.answer[0]["args"]["amount"] == 40 else 0.2

    desk = Desk("middleware", "sync", inbox)
    agent = desk.hire(paying, score).agent.builder.compile()
    supervisor = ScriptedChatModel(lambda call: tool_call("clerk", request="Pay both."))
    desk.agent = create_agent(supervisor, [clerk], checkpointer=InMemorySaver())
    desk.send("Refund me.")
    if is_approved:
        desk.decide("approve")
    desk.send("Any news?")
    assert desk.paid == [40]
    assert "may have run" in inbox.pending()[0].case["reasons"][0]
