"""By the time that a review is queued, the checkpointer has all that its decision needs."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Event
from typing import Annotated

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from howsure import Inbox, create_gate
from tests.private import ReviewStore
from tests.review.desk import agent_for, approve_all, ask, gate_for, statuses, thread, unsure
from tests.review.shapes import ASK, SHAPES, Shape
from tests.scripts import CITIES
from tests.shop import resume

DURABILITIES = ["sync", "async", "exit"]


class Lagging(InMemorySaver):
    def put(self, *args):
        time.sleep(0.02)
        return super().put(*args)

    async def aput(self, *args):
        return await asyncio.to_thread(self.put, *args)


def frozen_at_queueing(saver, monkeypatch):
    """Return a checkpointer that gets what this one holds as a review is queued, and no more."""
    frozen, add = InMemorySaver(), ReviewStore.add

    def freezing(*args, **kwargs):
        if is_new := add(*args, **kwargs):
            for name in ("storage", "writes", "blobs"):
                getattr(frozen, name).update(deepcopy(getattr(saver, name).copy()))
        return is_new

    monkeypatch.setattr(ReviewStore, "add", freezing)
    return frozen


@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("name", [name for name in SHAPES if name != "tools"])
def test_a_worker_finishes_a_run_that_died_as_it_paused(inbox, run, monkeypatch, name, durability):
    frozen = frozen_at_queueing(saver := Lagging(), monkeypatch)
    run(Shape(name, inbox, saver).graph, ASK, thread("t"), durability=durability)
    approve_all(inbox)
    after = Shape(name, inbox, frozen, "another answer")
    assert not after.graph.get_state(thread("t")).interrupts
    assert statuses(inbox.apply(after.graph)) == ["applied"]
    assert (after.acted, after.scored, inbox.pending()) == (["Ada"], 0, [])


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_question_that_is_sent_again_after_a_crash_has_one_review(inbox, monkeypatch, durability):
    frozen = frozen_at_queueing(saver := Lagging(), monkeypatch)
    gate_for(inbox, saver).invoke(CITIES, thread("t"), durability=durability)
    monkeypatch.undo()
    (pause,) = gate_for(inbox, frozen).invoke(CITIES, thread("t"))["__interrupt__"]
    assert [review.id for review in inbox.pending()] == [pause.value["review_id"]]


def test_saving_early_leaves_the_history_that_exit_would(inbox, run):
    class Log(TypedDict, total=False):
        question: str
        lines: Annotated[list, DeltaChannel(lambda kept, new: kept + [x for n in new for x in n])]

    def history(inbox):
        graph = StateGraph(Log).add_node("note", lambda _: {"lines": ["noted"]})
        graph.add_node("gate", create_gate(unsure(), inbox=inbox)).add_edge("note", "gate")
        graph = graph.add_edge(START, "note").compile(InMemorySaver())
        for line in ("one", "two"):
            run(graph, {"question": "Which?", "lines": [line]}, thread("t"), durability="exit")
        past = graph.get_state_history(thread("t"))
        return [(state.values, state.next, len(state.interrupts)) for state in past]

    assert history(inbox) == history(None)
    assert history(None)[0][0]["lines"] == ["one", "noted", "two", "noted"]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_more_reviews_than_threads_do_not_wait_for_one_another(inbox, run, durability, caplog):
    agent, config = agent_for(inbox, Lagging()), {**thread("t"), "max_concurrency": 2}
    run(agent, {"messages": "a b c d e f g h"}, config, durability=durability)
    approve_all(inbox)
    assert (statuses(inbox.apply(agent)), caplog.messages) == (["applied"] * 8, [])


async def test_a_sync_gate_in_an_async_node_still_pauses(inbox):
    gate = create_gate(unsure(), inbox=inbox)

    async def node(state):
        return {"answer": gate.invoke(CITIES)["answer"]}

    graph = StateGraph(dict).add_node(node).add_edge(START, "node").compile(InMemorySaver())
    await graph.ainvoke({}, thread("t"))
    approve_all(inbox)
    assert (await inbox.aapply(graph))[0].result == {"answer": "Paris"}


def test_a_branch_that_runs_beside_a_nested_gate_is_not_run_twice(inbox):
    release, runs = Event(), []
    inner = StateGraph(dict).add_node("gate", lambda _: gate.invoke(CITIES) and None)
    inner.add_node("slow", lambda _: runs.append(release.wait(30)))
    inner = inner.add_edge(START, "gate").add_edge(START, "slow").compile()
    gate = create_gate(unsure(), inbox=inbox)
    graph = StateGraph(dict).add_node("inner", inner).add_edge(START, "inner")
    graph = graph.compile(InMemorySaver())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(graph.invoke, {}, thread("t"))
        while not (approve_all(inbox) or running.done()):
            time.sleep(0.01)
        early = inbox.apply(graph)
        release.set()
    assert (early, statuses(inbox.apply(graph)), runs) == ([], ["applied"], [True])


@pytest.mark.parametrize("durability", DURABILITIES)
def test_a_hook_may_decide_and_apply_before_the_run_has_returned(tmp_path, durability):
    def approve(event, review):
        if event == "opened":
            inbox.decide(review.id, "approve")
            done.extend(inbox.apply(agent))
            finished.set()

    inbox, done, finished = Inbox(tmp_path / "inbox.db", on_event=approve), [], Event()
    ask(agent := agent_for(inbox), "q", durability=durability)
    finished.wait(30)
    state = agent.get_state(thread("t"))
    assert (statuses(done), state.next) == (["applied"], ())
    assert [message.text for message in state.values["messages"][3:]] == ["Paris"]


def test_a_decision_that_was_given_up_is_due_again_once_the_thread_asks(inbox):
    (gate := gate_for(inbox)).invoke(CITIES, thread("t"))
    approve_all(inbox)
    for _ in range(20):
        inbox.apply(gate_for(inbox), retry_now=True)
    assert inbox.apply(gate) == []
    gate.invoke(None, thread("t"))
    assert statuses(inbox.apply(gate)) == ["applied"]


@pytest.mark.parametrize("name", ["node", "call"])
def test_a_refused_command_does_not_go_out_with_a_worker(inbox, monkeypatch, name):
    saver = InMemorySaver()
    shape = Shape(name, inbox, saver)
    save = saver.put_writes

    def but_interrupts(config, writes, *args):  # as if the process died before it saved them
        save(config, [write for write in writes if write[0] != "__interrupt__"], *args)

    with monkeypatch.context() as patch:
        patch.setattr(saver, "put_writes", but_interrupts)
        shape.graph.invoke(ASK, thread("t"))
    inbox.decide(inbox.pending()[0].id, "reject")
    with pytest.raises(ValueError, match="already rejected"):
        shape.graph.invoke(resume("approve"), thread("t"))
    (resumed,) = inbox.apply(shape.graph)
    assert "Ada" not in shape.acted
    assert (resumed.review.status, shape.graph.get_state(thread("t")).next) == ("applied", ())
