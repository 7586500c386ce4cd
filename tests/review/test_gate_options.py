"""Priority and metadata, `on_low="queue"` and `expires_in`."""

from uuid import UUID

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, SecretStr

from howsure import ConfidenceMiddleware, create_confidence_tool, create_estimator, create_gate
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call
from tests.review.desk import approve_all, statuses, thread, unsure
from tests.review.shapes import ASK, SHAPES, Shape
from tests.scripts import CITIES, says
from tests.shop import gate as gate_calls
from tests.shop import refund, resume, turn

LABELS = {"review_priority": 5, "review_metadata": {"customer": "acme", "order": 7}}


@pytest.mark.parametrize("name", SHAPES)
def test_a_review_has_the_priority_and_metadata_of_its_run(inbox, run, name):
    graph = Shape(name, inbox, InMemorySaver()).graph
    run(graph, ASK, thread("plain"))
    run(graph, ASK, {**thread("urgent"), "metadata": {**LABELS, "api_key": "hidden"}})
    first, *_, last = inbox.pending()
    assert (first.thread_id, first.priority) == ("urgent", 5)
    assert (first.metadata, last.priority, last.metadata) == (LABELS["review_metadata"], 0, {})


def test_the_keys_may_be_configurable_and_reach_an_audit(inbox):
    gate = create_gate(FakeEstimator(0.9, answer="A"), inbox=inbox, audit_rate=1, expires_in=60)
    metadata = {"user": UUID(int=1), "plan": None}
    gate.invoke(
        "Which?", {"configurable": {"review_metadata": metadata}, "metadata": {"priority": "high"}}
    )
    (audit,) = inbox.pending()
    assert (audit.metadata, audit.expires_at) == ({"user": str(UUID(int=1))}, None)


def test_a_resumed_run_hands_them_on_to_its_next_review(inbox):
    gate = create_gate(unsure(), inbox=inbox)
    graph = StateGraph(dict).add_node("both", lambda _: gate.invoke("One?") and gate.invoke("Two?"))
    graph = graph.add_edge(START, "both").compile(InMemorySaver())
    graph.invoke({}, {**thread("t"), "metadata": LABELS})
    approve_all(inbox)
    inbox.apply(graph)
    (second,) = inbox.pending(metadata={"customer": "acme"})
    assert (second.question, second.priority) == ("Two?", 5)


@pytest.mark.parametrize("name", ["node", "answer"])
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"review_priority": "high"}, "review_priority must be a number"),
        ({"review_priority": float("nan")}, "review_priority must be a number"),
        ({"review_metadata": "acme"}, "must be a dict, not str"),
        ({"review_metadata": {1: "a"}}, "must be a line of text"),
        ({"review_metadata": {"due": float("inf")}}, "finite"),
        ({"review_metadata": {"key": SecretStr("hidden")}}, r"\['key'\] must be .*not SecretStr"),
    ],
)
def test_a_bad_value_is_refused_before_any_call(inbox, name, given, cause):
    shape = Shape(name, inbox, InMemorySaver())
    with pytest.raises((TypeError, ValueError), match=cause):
        shape.graph.invoke(ASK, {**thread("t"), "metadata": given})
    assert shape.scored == 0


@pytest.mark.parametrize("make", [create_gate, create_confidence_tool, ConfidenceMiddleware])
def test_options_that_could_not_work_are_refused(inbox, make):
    for options, cause in [
        ({"on_low": "queue"}, "needs an inbox"),
        ({"expires_in": 60}, "needs an inbox"),
        ({"expires_in": 0, "inbox": inbox}, "positive number of seconds"),
        ({"expires_in": "1h", "inbox": inbox}, "positive number of seconds"),
        ({"expires_in": 60, "inbox": inbox, "on_low": "flag"}, "nothing waits"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make(unsure(), **options)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_batch_queues_its_unsure_rows_with_no_thread(inbox, is_async):
    model = ScriptedChatModel({"easy": says("Lima", 95), "down": OSError(), "": says("Oslo", 40)})
    gate = create_gate(create_estimator(model, samples=1), inbox=inbox, on_low="queue")
    rows = ["easy", "hard", "down"]
    configs = [{"metadata": {"review_metadata": {"row": row}}} for row in rows]
    easy, hard, down = await gate.abatch(rows, configs) if is_async else gate.batch(rows, configs)
    assert (easy["outcome"], easy["answer"], easy["review_id"]) == ("accepted", "Lima", None)
    assert [(r["outcome"], r["answer"]) for r in (hard, down)] == [("queued", None)] * 2
    assert {r.metadata["row"]: (r.id, r.kind, r.thread_id, r.answer) for r in inbox.pending()} == {
        "hard": (hard["review_id"], "queued", None, "Oslo"),
        "down": (down["review_id"], "queued", None, None),
    }
    assert inbox.decide(hard["review_id"], {"type": "edit", "answer": "Bern"}).status == "recorded"
    assert [row["reviewer_answer"] for row in inbox.export()] == ["Bern"]


def test_the_tool_does_not_tell_the_agent_a_queued_answer(inbox, run):
    tool = create_confidence_tool(unsure("Oslo"), inbox=inbox, on_low="queue")
    model = ScriptedChatModel([tool_call("answer_with_confidence", question="Which?"), "Done."])
    message = run(create_agent(model, [tool]), ASK)["messages"][2]
    assert message.text.startswith("There is no answer to rely on")
    assert ("Oslo" in message.text, message.artifact["final_answer"]) == (False, None)
    assert message.artifact["review_id"] == inbox.pending()[0].id


def test_a_queued_reply_is_withheld_and_a_follow_up_leaves_it_queued(inbox, run):
    gate = ConfidenceMiddleware(
        FakeEstimator(0.3), inbox=inbox, on_low="queue", notices={"waiting": "We will write."}
    )
    agent = create_agent(ScriptedChatModel("Oslo"), middleware=[gate], checkpointer=InMemorySaver())
    reply = run(agent, ASK, thread("t"))["messages"][-1]
    (review,) = inbox.pending()
    assert (reply.text, review.answer, review.thread_id) == ("We will write.", "Oslo", "t")
    assert reply.response_metadata == {
        "confidence": 0.3,
        "outcome": "queued",
        "review_id": review.id,
    }
    run(agent, ASK, thread("t"))
    approve_all(inbox)
    assert (inbox.apply(agent), inbox.get(review.id).status) == ([], "recorded")


def test_a_queued_structured_response_is_withheld(inbox):
    class City(BaseModel):
        name: str

    gate = ConfidenceMiddleware(FakeEstimator(0.3), inbox=inbox, on_low="queue")
    model = ScriptedChatModel(tool_call("City", name="Oslo"))
    result = create_agent(model, middleware=[gate], response_format=City).invoke(ASK)
    assert (result.get("structured_response"), len(model.calls)) == (None, 1)
    assert [review.answer for review in inbox.pending()] == [{"name": "Oslo"}]


def test_a_queued_call_never_runs_even_if_the_agent_insists(inbox, shop, run):
    def script(call):
        tries = sum(message.type == "tool" for message in call.messages)
        is_dissent = call.sample is not None and not tries
        return "Done." if tries == 2 else turn(refund(40 if is_dissent else 4000), text="Paid.")

    middleware = [gate_calls(inbox=inbox, on_low="queue")]
    agent = create_agent(ScriptedChatModel(script), shop.tools, middleware=middleware)
    _, first, told, again, _, _ = run(agent, ASK)["messages"]
    (review,) = inbox.pending()
    assert (shop.refunds, review.answer, first.text) == ([], [refund(4000)], "")
    assert (first.response_metadata["review_id"], told.status) == (review.id, "error")
    assert again.response_metadata == {"confidence": 1, "outcome": "abstained"}


REFUSALS = {
    "node": "done: None",
    "tool": "nobody reviewed it in time",
    "answer": "A reviewer did not approve",
    "call": "not run: nobody reviewed it in time",
}


@pytest.mark.parametrize("is_direct", [False, True])
@pytest.mark.parametrize("name", REFUSALS)
def test_a_review_that_has_expired_is_rejected_even_by_a_late_approval(
    inbox, later, name, is_direct
):
    shape = Shape(name, inbox, InMemorySaver(), expires_in=60)
    shape.graph.invoke(ASK, thread("t"))
    later(50)
    assert inbox.apply(shape.graph) == []
    shape.graph.invoke(None, thread("t"))  # which does not start the time anew
    later(11)
    if is_direct:
        shape.graph.invoke(resume("approve"), thread("t"))
    assert statuses(inbox.apply(shape.graph)) == ([] if is_direct else ["applied"])
    state, (review,) = shape.graph.get_state(thread("t")), inbox.decided()
    assert REFUSALS[name] in repr(state.values)
    assert (state.next, "Ada" in shape.acted, review.expired) == ((), False, True)
    assert list(inbox.export()) == []


def test_a_decision_that_came_in_time_is_applied_late(inbox, later):
    gate = create_gate(unsure(), inbox=inbox, checkpointer=InMemorySaver(), expires_in=60)
    gate.invoke(CITIES, thread("t"))
    approve_all(inbox)
    later(61)
    assert inbox.apply(gate)[0].result["outcome"] == "approved"


def test_an_expiry_is_no_cause_for_a_retry(inbox, later):
    shape = Shape("answer", inbox, InMemorySaver(), expires_in=60, retries=2)
    shape.graph.invoke(ASK, thread("t"))
    later(61)
    inbox.apply(shape.graph)
    assert (len(shape.model.calls), inbox.pending()) == (1, [])


def test_each_call_of_an_expired_turn_is_rejected(inbox, shop, later):
    draft = turn(refund(4000), refund(10, order=8))
    agent = shop.agent(draft, turn(refund(40)), [gate_calls(inbox=inbox, expires_in=60)])
    agent.invoke(ASK, thread("t"))
    later(61)
    messages = agent.invoke(resume("approve", "approve"), thread("t"))["messages"]
    assert (shop.refunds, [m.status for m in messages if m.type == "tool"]) == ([], ["error"] * 2)
