"""A gate inside another graph."""

import time
from dataclasses import dataclass

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel
from typing_extensions import TypedDict

from howsure import Question, create_estimator, create_gate
from howsure.testing import ScriptedChatModel
from tests.scripts import THREAD, decide, edit, says


class Ticket(TypedDict, total=False):
    question: str
    customer: str
    answer: str
    outcome: str


class TicketModel(BaseModel):
    question: str
    answer: str | None = None
    outcome: str | None = None


@dataclass
class TicketData:
    question: str
    answer: str | None = None
    outcome: str | None = None


class Answers(TypedDict, total=False):
    answers: list[str]


def around(node, state):
    builder = StateGraph(state).add_node("gate", node).add_edge(START, "gate")
    return builder.compile(checkpointer=InMemorySaver())


@pytest.mark.parametrize("state", [Ticket, TicketModel, TicketData])
def test_as_a_node(state, run):
    model = ScriptedChatModel({"first": says("Eliot", 90), "second": says("Hardy", 10)})
    graph = around(create_gate(create_estimator(model, "cot")), state)
    result = run(graph, {"question": "first", "customer": "c"}, THREAD)
    assert (result["outcome"], result["answer"]) == ("accepted", "Eliot")
    assert "__interrupt__" in run(graph, {"question": "second"}, THREAD)
    result = run(graph, decide("approve"), THREAD)
    assert (result["outcome"], result["answer"], len(model.calls)) == ("approved", "Hardy", 2)


class SlowStart(BaseCallbackHandler):
    def on_chain_start(self, *args, **kwargs):
        time.sleep(0.05 * (kwargs.get("name") == "howsure-gate"))


def test_a_batch_in_a_node_gives_each_question_its_own_answer_and_review(run):
    script = {"one": says(1, 90), "two": says(2, 10), "three": says(3, 10)}
    model = ScriptedChatModel(script)
    gate, questions = create_gate(create_estimator(model, "cot")), list(script)
    configs = [{"callbacks": [SlowStart()]}, {}, {}]

    def ask(state):
        return {"answers": [result["answer"] for result in gate.batch(questions, configs)]}

    async def aask(state):
        return {"answers": [result["answer"] for result in await gate.abatch(questions, configs)]}

    graph = around(RunnableLambda(ask, aask), Answers)
    run(graph, {}, THREAD)
    configs.reverse()
    assert "__interrupt__" in run(graph, decide("approve"), THREAD)
    assert run(graph, edit("30"), THREAD)["answers"] == ["1", "2", "30"]
    assert len(model.calls) == 3


class Chat(MessagesState):
    question: str
    tools: list
    outcome: str


@pytest.mark.parametrize("way", ["node", "state", "messages", "question", "escalate"])
@pytest.mark.parametrize("beside", [{}, {"question": "Refund?"}, {"tools": [{"name": "refund"}]}])
def test_a_conversation_that_ends_in_a_tool_call_is_refused(way, beside, run):
    model = ScriptedChatModel(says("Your refund is on its way", 95))
    estimator = create_estimator(model, "cot")
    gate = create_gate(estimator, escalate=estimator if way == "escalate" else None)
    node = {
        "state": lambda state: gate.invoke(state),
        "messages": lambda state: gate.invoke(state["messages"]),
        "question": lambda state: gate.invoke(Question(state["messages"])),
    }.get(way, gate)
    call = {"name": "refund", "args": {"order": 7}, "id": "1"}
    messages = [HumanMessage("Refund order 7."), AIMessage("", tool_calls=[call])]
    with pytest.raises(ValueError, match="create_tool_node"):
        run(around(node, Chat), {"messages": messages, **beside}, THREAD)
    assert not model.calls
    result = ToolMessage("Done.", tool_call_id="1")
    done = run(around(node, Chat), {"messages": [*messages, result], **beside}, THREAD)
    assert done["outcome"] == "accepted"
