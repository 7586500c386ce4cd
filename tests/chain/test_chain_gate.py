"""A chain in the gate, and the fake estimator."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.runnables import RunnablePassthrough
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from howsure import ConfidenceMiddleware, Inbox, create_gate, with_confidence
from howsure._core.serialise import pack, unpack
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.chain.invoices import INPUT, PROMPT, Invoice, Line, invoice, reader
from tests.scripts import CITIES, THREAD, decide, edit


@dataclass
class Place:
    since: date


def test_a_packed_value_is_rebuilt():
    value = {
        "history": [HumanMessage("Hi"), ("ai", "Hello"), Document("page")],
        "values": [date(2020, 1, 2), Decimal("1.50"), 2**70, {1: {2}}, Place(date.min)],
        "howsure_type": Line(item="tea", amount=4),
    }
    assert unpack(pack(value)) == value
    with pytest.raises(TypeError, match="cannot be stored"):
        pack(object())


def test_a_sure_output_passes_in_its_own_type(run):
    chain, model = reader(invoice())
    result = run(create_gate(with_confidence(chain)), {"text": date(2020, 1, 2), "answer": 1})
    assert (result["outcome"], result["answer"].total) == ("accepted", 10)
    assert model.calls[0].prompt.endswith("Invoice: 2020-01-02")


@pytest.mark.parametrize(
    ("decision", "total"), [(decide("approve"), 10), (edit('{"total": 12}'), 12)]
)
def test_a_paused_chain_resumes_after_a_restart(decision, total, tmp_path):
    def gate(saver, script):
        estimator = with_confidence(reader(script)[0] | (lambda found: found), samples=1)
        return create_gate(estimator, checkpointer=saver, inbox=inbox)

    inbox = Inbox(tmp_path / "inbox.db")
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        paused = gate(saver, [invoice(), invoice(11)]).invoke(INPUT, THREAD)
    args = paused["__interrupt__"][0].value["action_requests"][0]["args"]
    assert (args["question"], args["alternatives"][0]["support"]) == ("text: tea {4}, jam 6", 0.5)
    assert len(inbox.pending()) == 1
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        restarted = gate(saver, AssertionError("no call is repeated"))
        with pytest.raises(ValueError, match="total"):
            restarted.invoke(edit({"total": "many"}), THREAD)
        answer = restarted.invoke(decision, THREAD)["answer"]
    assert (type(answer), answer.total) == (Invoice, total)


@pytest.mark.parametrize(
    ("parser", "shown", "edited"),
    [
        (lambda reply: reply, '{"a": 1}', AIMessage('{"a": 3}')),
        (lambda reply: reply.text, '{"a": 1}', '{"a": 3}'),
        (JsonOutputParser(), {"a": 1}, {"a": 3}),
    ],
)
def test_an_edit_takes_the_type_of_the_output(parser, shown, edited):
    chain = PROMPT | ScriptedChatModel(['{"a": 1}', '{"a": 2}']) | parser
    gate = create_gate(with_confidence(chain, samples=1), checkpointer=InMemorySaver())
    (pause,) = gate.invoke(INPUT, THREAD)["__interrupt__"]
    assert pause.value["action_requests"][0]["args"]["answer"] == shown
    assert gate.invoke(edit('{"a": 3}'), THREAD)["answer"] == edited
    gate.invoke(INPUT, THREAD)
    assert type(gate.invoke(decide("approve"), THREAD)["answer"]) is type(edited)


def test_an_outage_is_held_and_can_be_answered():
    gate = create_gate(with_confidence(reader(OSError())[0]), checkpointer=InMemorySaver())
    assert "__interrupt__" in gate.invoke(INPUT, THREAD)
    assert gate.invoke(edit({"total": 3}), THREAD)["answer"] == Invoice(total=3)


def test_a_gate_picks_the_chains_input_from_a_graphs_state():
    state = TypedDict("State", {"text": str, "client": object, "answer": object})  # noqa: UP013
    graph = StateGraph(state).add_node("read", create_gate(with_confidence(reader(invoice())[0])))
    result = graph.add_edge(START, "read").compile().invoke({**INPUT, "client": object()})
    assert result["answer"].total == 10


def test_the_fake_estimator_answers_or_scores_what_it_is_given(run):
    assert tuple(run(FakeEstimator(), CITIES)) == ("Paris", 0.95)
    fake = FakeEstimator(lambda question: 0.2 if "?" in question.text else 0.9, answer="Lima")
    gate = create_gate(fake, on_low="abstain")
    assert [gate.invoke(text)["answer"] for text in ("Where?", "Say where.")] == [None, "Lima"]
    assert fake.invoke({"question": "Where?", "answer": " **Oslo**"}).answer == " **Oslo**"


@pytest.mark.parametrize(("confidence", "outcome"), [(0.95, "accepted"), (0.1, "flagged")])
def test_the_fake_estimator_gates_an_agent_without_a_call(confidence, outcome):
    model = ScriptedChatModel("It is Lima.")
    gate = ConfidenceMiddleware(FakeEstimator(confidence), on_low="flag")
    reply = create_agent(model, middleware=[gate]).invoke({"messages": "Where?"})["messages"][-1]
    assert (reply.response_metadata["outcome"], len(model.calls)) == (outcome, 1)


def test_retrieved_documents_with_numpy_scores_outlive_a_pause_and_an_edit():
    pages = [Document("Tea is 4", metadata={"score": np.float32(0.5)})]
    ask = PROMPT | ScriptedChatModel(['"4"', '"5"']) | JsonOutputParser()
    chain = RunnablePassthrough.assign(pages=lambda _: pages).assign(price=ask)
    gate = create_gate(with_confidence(chain, samples=1), checkpointer=InMemorySaver())
    shown = gate.invoke(INPUT, THREAD)["__interrupt__"][0].value["action_requests"][0]["args"]
    answer = gate.invoke(edit({**shown["answer"], "price": "6"}), THREAD)["answer"]
    assert answer == {**INPUT, "pages": pages, "price": "6"}


def test_a_fake_stands_in_for_a_chain(run):
    given = {"since": date(2020, 1, 2), "answer": "an input like any other"}
    fake = FakeEstimator(0.4, answer=Invoice(total=10), chain=True)
    assert tuple(run(fake, given)) == (Invoice(total=10), 0.4)
    gate = create_gate(fake, checkpointer=InMemorySaver())
    assert "__interrupt__" in gate.invoke(given, THREAD)
    assert gate.invoke(edit({"total": 12}), THREAD)["answer"] == Invoice(total=12)
    assert [question.chain_input for question in fake.questions] == [given] * 2
