"""The user writes again while a review is open."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from howsure import (
    ConfidenceMiddleware,
    FollowUpMiddleware,
    Inbox,
    create_confidence_tool,
    create_gate,
)
from howsure.review import AlreadyDecidedError, _intake
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.provider_server import Reply
from tests.review.desk import agent_for, approve_all, ask, gate_for, statuses, thread, unsure
from tests.review.shapes import ASK, SHAPES, Shape
from tests.scripts import CITIES
from tests.shop import refund, resume


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("name", SHAPES)
def test_the_review_closes_as_the_follow_up_runs(inbox, run, name, durability):
    graph = Shape(name, inbox, InMemorySaver()).graph
    run(graph, ASK, thread("other"))
    run(graph, ASK, thread("t"), durability=durability)
    before = inbox.pending()
    pauses = run(graph, ASK, thread("t"), durability=durability)["__interrupt__"]
    kept = {review.id for review in before if review.thread_id == "other"}
    assert {r.id for r in inbox.pending()} == kept | {p.value["review_id"] for p in pauses}
    assert inbox.get(before[-1].id).status == "dropped"
    with pytest.raises(AlreadyDecidedError, match="the thread moved on before anyone decided"):
        inbox.decide(before[-1].id, "approve")
    assert list(inbox.export()) == []


def test_a_review_of_the_released_kind_closes_too(database):
    (gate := gate_for(inbox := Inbox(database))).invoke(CITIES, thread("t"))
    (review,) = inbox.pending()
    inbox._store.change(review.id, "open", pause=None)
    gate.invoke(CITIES, thread("t"))
    assert inbox.get(review.id).status == "dropped"


def test_a_worker_closes_a_review_whose_thread_went_round_the_gate(inbox, apply):
    agent = agent_for(inbox)
    ask(agent, "q", "left"), ask(agent, "q", "waiting")
    ask(agent, "never mind", "left")
    assert apply(agent) == []
    assert [review.thread_id for review in inbox.pending()] == ["waiting"]


def test_an_idle_worker_does_not_read_the_same_thread_in_every_pass(inbox, later):
    ask(agent := agent_for(inbox), "q")
    inbox.apply(agent)
    ask(agent, "never mind")
    assert (inbox.apply(agent), len(inbox.pending())) == ([], 1)
    later(21)
    assert (inbox.apply(agent), inbox.pending()) == ([], [])


def test_a_thread_of_the_same_id_elsewhere_closes_nothing(inbox):
    gate_for(inbox).invoke(CITIES, thread("t"))
    (review,) = inbox.pending()
    other = gate_for(inbox)
    other.invoke(CITIES, thread("t")), other.invoke(CITIES, thread("t"))
    inbox.apply(other)
    assert inbox.get(review.id).status == "open"


def test_a_gate_that_starts_beside_an_open_review_leaves_it_open(inbox):
    gate, graph = create_gate(unsure(), inbox=inbox), StateGraph(dict)
    graph.add_node("one", lambda _: gate.invoke(CITIES) and None)
    graph.add_node("two", lambda _: gate.invoke(CITIES) and gate.invoke("And?") and None)
    graph = graph.add_edge(START, "one").add_edge(START, "two").compile(InMemorySaver())
    pauses = graph.invoke({}, thread("t"))["__interrupt__"]
    (two,) = [task for task in graph.get_state(thread("t")).tasks if task.name == "two"]
    inbox.decide(two.interrupts[0].value["review_id"], "approve")
    assert (len(pauses), statuses(inbox.apply(graph))) == (2, ["applied"])
    assert [review.question for review in inbox.pending()] == [CITIES["question"], "And?"]


def test_a_closed_review_opens_again_if_the_thread_asks_again(database):
    (gate := gate_for(inbox := Inbox(database))).invoke(CITIES, thread("t"))
    gate.update_state(thread("t"), {"message": "edited by hand"}, as_node="assess")
    assert (inbox.apply(gate), inbox.pending()) == ([], [])
    gate.invoke(None, thread("t"))
    assert (inbox.apply(gate), inbox.decided()) == ([], [])
    approve_all(inbox)
    assert inbox.apply(gate)[0].result["outcome"] == "approved"


def test_a_thread_that_is_rewound_to_a_closed_review_takes_a_decision(inbox):
    (gate := gate_for(inbox)).invoke(CITIES, thread("t"))
    (review,), then = inbox.pending(), gate.get_state(thread("t")).config
    gate.invoke(CITIES, thread("t"))
    assert gate.invoke(resume("approve"), then)["outcome"] == "approved"
    assert inbox.get(review.id).status == "direct"


def test_a_follow_up_does_not_fail_for_want_of_the_inbox(inbox, monkeypatch, caplog):
    gate = create_gate(FakeEstimator(0.9, answer="A"), inbox=inbox, checkpointer=InMemorySaver())
    gate.invoke("Which?", thread("t"))
    monkeypatch.setattr(_intake.Intake, "_save_if_in_review", lambda *_: 1 / 0)
    assert gate.invoke("Which?", thread("t"))["outcome"] == "accepted"
    assert "could not be closed" in caplog.text


@pytest.mark.parametrize("echoed", [False, True])
def test_the_waiting_notice_leaves_the_history(run, echoed):
    model = ScriptedChatModel({"hello?": "Hi", "": "$4000"})
    gate = ConfidenceMiddleware(FakeEstimator(0.3), answers=lambda draft: draft.text != "Hi")
    agent = create_agent(model, middleware=[gate], checkpointer=InMemorySaver())
    notice = run(agent, {"messages": "How much?"}, thread("t"))["messages"][-1]
    echo = [AIMessage(notice.text, id=notice.id)] * echoed  # as a front end sends it back
    result = run(agent, {"messages": [*echo, "hello?"]}, thread("t"))
    assert [m.text for m in model.calls[-1].messages] == ["How much?", "hello?"]
    assert [m.text for m in result["messages"]] == ["How much?", "hello?", "Hi"]
    assert run(agent, Command(resume={"decisions": []}), thread("t")) == result


def exchanges(body):
    """Return each call's id and then each result's, in the order of an OpenAI or Anthropic body."""
    found = []
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        calls = [*message.get("tool_calls", ()), *(b for b in blocks if b["type"] == "tool_use")]
        found += [("call", call["id"]) for call in calls]
        results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
        found += [("result", id) for id in results or filter(None, [message.get("tool_call_id")])]
        if not calls and message["role"] != "tool":
            found.append((message["role"], None))
    return found


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize("holder", ["middleware", "tool", "tool beside the middleware"])
def test_every_call_has_a_result_before_the_follow_up(server, shop, inbox, run, provider, holder):
    tools = [*shop.tools, create_confidence_tool(unsure(), inbox=inbox)]
    held = ("answer_with_confidence", {"question": "Which?"})
    if holder == "tool":
        middleware = FollowUpMiddleware(inbox)
    else:
        options = {"tools": ["issue_refund"], "answers": False, "inbox": inbox}
        middleware = ConfidenceMiddleware(FakeEstimator(0.3), **options)
        held = ("issue_refund", refund(4000)["args"]) if holder == "middleware" else held
    turns = [Reply("", calls=[held, ("look_up", {"order": 7})]), Reply("Fine.")]
    server.respond = lambda body: turns.pop(0)
    saver = InMemorySaver()
    agent = create_agent(
        server.client(provider), tools, middleware=[middleware], checkpointer=saver
    )
    ids = [call["id"] for call in run(agent, ASK, thread("t"))["messages"][1].tool_calls]
    assert len(inbox.pending()) == 1
    result = run(agent, {"messages": "Never mind."}, thread("t"))
    pairs = [(kind, id) for kind in ("call", "result") for id in ids]
    assert exchanges(server.requests[-1]) == [("user", None), *pairs, ("user", None)]
    assert (inbox.pending(), shop.refunds, result["messages"][-1].text) == ([], [], "Fine.")
    assert ("was not run" in result["messages"][3].text) is (holder == "middleware")
