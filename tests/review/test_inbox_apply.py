from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from threading import Event
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_agent
from langchain_core.tools import tool
from langgraph.config import get_config
from langgraph.types import Command
from pydantic import BaseModel, Field, field_validator

from howsure import ConfidenceMiddleware, Inbox
from howsure.testing import ScriptedChatModel
from tests.private import Intake, ReviewStore, decisions, due, edits
from tests.review.desk import (
    agent_for,
    approve_all,
    ask,
    gate_for,
    last_words,
    queue,
    saver_for,
    statuses,
    thread,
    unsure,
)
from tests.scripts import CITIES

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class Crash(BaseException):
    pass


class Refund(BaseModel):
    amount: int
    reference: str = Field(default_factory=lambda: uuid4().hex)

    @field_validator("amount")
    @classmethod
    def _positive(cls, amount):
        if amount <= 0:
            raise ValueError("a refund is positive")
        return amount


def failing(times, error):
    """Return a hook that fails at first, and the list of its calls."""
    calls = []

    def hook():
        calls.append(1)
        if len(calls) <= times:
            raise error

    return hook, calls


@contextmanager
def crash_on(status, monkeypatch):
    change = ReviewStore.change

    def crashing(self, *args, **values):
        if values.get("status") == status:
            raise Crash
        return change(self, *args, **values)

    with monkeypatch.context() as patch:
        patch.setattr(ReviewStore, "change", crashing)
        with pytest.raises(Crash):
            yield


def test_a_stored_decision_is_applied_once_by_a_later_process(database):
    with saver_for(database) as saver:
        gate_for(inbox := Inbox(database), saver).invoke(CITIES, thread("t"))
        inbox.decide(inbox.pending()[0].id, {"type": "edit", "answer": "Nice"})
    with saver_for(database) as saver:
        gate = gate_for(inbox := Inbox(database), saver)
        (done,) = inbox.apply(gate)
        assert (done.result["answer"], done.result["outcome"]) == ("Nice", "edited")
        assert done.review.status == "applied"
        assert done.review.applied_at >= done.review.decided_at
        assert inbox.apply(gate, retry_now=True) == []


def test_parallel_reviews_each_get_their_own_decision(inbox, apply):
    hook, finishes = failing(0, None)
    ask(agent := agent_for(inbox, on_finish=hook), "0 1 2 3")
    reviews = inbox.pending()
    Random(0).shuffle(reviews)
    for batch in (reviews[:1], reviews[1:]):
        for review in batch:
            city = CITIES["choices"][int(review.question)]
            inbox.decide(review.id, {"type": "edit", "answer": city})
        assert statuses(apply(agent)) == ["applied"] * len(batch)
    assert (last_words(agent), len(finishes)) == ("Paris,Lyon,Nice,Lille", 1)


def test_the_middleware_is_resumed_with_config_and_context(inbox, apply):
    seen = []

    @after_agent
    def note(state, runtime):
        seen.append((runtime.context, get_config()["configurable"]["tenant"]))

    middleware = [ConfidenceMiddleware(unsure("Paris"), inbox=inbox), note]
    saver = gate_for(inbox).checkpointer
    agent = create_agent(ScriptedChatModel("Paris"), middleware=middleware, checkpointer=saver)
    ask(agent, "Which city?")
    approve_all(inbox)
    (done,) = apply(agent, {"configurable": {"tenant": "a"}}, context={"user": 1})
    assert (done.result["messages"][-1].text, seen) == ("Paris", [({"user": 1}, "a")])


def test_a_failed_run_stops_no_other_and_is_finished_later(inbox, apply):
    hook, calls = failing(1, TimeoutError("no reply"))
    agent = agent_for(inbox, on_finish=hook)
    ask(agent, "q", "one"), ask(agent, "q", "two")
    approve_all(inbox)
    failed, fine = apply(agent)
    assert statuses([failed, fine]) == ["decided", "applied"]
    assert failed.review.error == "the run failed: TimeoutError: no reply"
    (retried,) = apply(agent)
    assert (retried.review.status, retried.review.error) == ("applied", None)
    assert (last_words(agent, "one"), len(calls)) == ("Paris", 3)


def test_a_crash_before_marking_runs_nothing_again(inbox, apply, monkeypatch):
    hook, calls = failing(0, None)
    ask(agent := agent_for(inbox, on_finish=hook), "q")
    approve_all(inbox)
    with crash_on("applied", monkeypatch):
        apply(agent)
    ask(agent, "never mind")
    (done,) = apply(agent)
    assert (done.review.status, done.result, len(calls)) == ("applied", None, 1)


def test_recovery_leaves_a_sibling_review_and_a_breakpoint_alone(inbox, monkeypatch):
    ask(agent := agent_for(inbox), "0 1")
    agent.interrupt_before_nodes = ["model"]
    for review, waiting in zip(inbox.pending(), [("tools",), ("model",)], strict=True):
        inbox.decide(review.id, "approve")
        with crash_on("applied", monkeypatch):
            inbox.apply(agent)
        (done,) = inbox.apply(agent)
        assert (done.review.status, done.result) == ("applied", None)
        assert agent.get_state(thread("t")).next == waiting


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_thread_is_not_resumed_until_it_is_at_rest(inbox, durability, monkeypatch):
    release, queued, runs = Event(), Event(), []

    @tool
    def slow() -> str:
        """Take a while."""
        runs.append(release.wait(30))
        return "done"

    add = Intake.add
    monkeypatch.setattr(Intake, "add", lambda *args: (add(*args), queued.set()))
    agent = agent_for(inbox, tools=[slow], calls=["slow"])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ask, agent, "q", durability=durability)
        queued.wait(30)
        (id,) = approve_all(inbox)
        early = [inbox.apply(agent, retry_now=True) for _ in range(10)]
        release.set()
        running.result()
    assert early == [[]] * 10
    assert inbox.get(id).status == "decided"
    assert statuses(inbox.apply(agent, retry_now=True)) == ["applied"]
    assert (last_words(agent), runs) == ("Paris", [True])


def test_a_thread_that_a_worker_holds_is_left_to_it(database):
    inbox, meanwhile = Inbox(database), []
    agent = agent_for(inbox, on_finish=lambda: meanwhile.append(Inbox(database).apply(agent)))
    ask(agent, "q")
    approve_all(inbox)
    assert statuses(inbox.apply(agent)) == ["applied"]
    assert meanwhile == [[]]


@pytest.mark.parametrize("stored_first", [False, True])
def test_a_thread_resumed_by_command_is_not_resumed_again(inbox, stored_first):
    (gate := gate_for(inbox)).invoke(CITIES, thread("t"))
    (review,) = inbox.pending()
    if stored_first:
        inbox.decide(review.id, "approve")
    assert gate.invoke(APPROVE, thread("t"))["outcome"] == "approved"
    assert (inbox.apply(gate), inbox.get(review.id).status) == ([], "direct")


def test_a_command_that_lost_the_race_does_not_spoil_the_thread(inbox):
    ask(agent := agent_for(inbox), "q")
    inbox.decide(inbox.pending()[0].id, {"type": "edit", "answer": "Nice"}, by="day-shift")
    with pytest.raises(ValueError, match="already edited by day-shift"):
        agent.invoke(APPROVE, thread("t"))
    assert statuses(inbox.apply(agent)) == ["applied"]
    assert last_words(agent) == "Nice"


@pytest.mark.parametrize("claimed", [False, True])
def test_a_decision_is_dropped_if_the_thread_moved_on(inbox, apply, claimed, monkeypatch):
    ask(agent := agent_for(inbox), "q")
    approve_all(inbox)
    if claimed:
        with monkeypatch.context() as patch:
            patch.setattr(agent, "invoke", lambda **_: 1 / 0)
            assert statuses(inbox.apply(agent)) == ["decided"]
    ask(agent, "never mind")
    (done,) = apply(agent)
    assert (done.review.status, done.review.applied_at) == ("dropped", None)
    assert last_words(agent) == "Fine."
    assert [row["correct"] for row in inbox.export()] == [True]


def test_a_dropped_decision_is_applied_if_the_thread_asks_again(inbox):
    (gate := gate_for(inbox)).invoke(CITIES, thread("t"))
    approve_all(inbox)
    gate.update_state(thread("t"), {"message": "edited by hand"}, as_node="assess")
    assert statuses(inbox.apply(gate)) == ["dropped"]
    assert "__interrupt__" in gate.invoke(None, thread("t"))
    assert inbox.apply(gate)[0].result["outcome"] == "approved"


def test_another_graph_on_the_same_checkpointer_applies_nothing(inbox):
    ask(agent := agent_for(inbox, on_finish=failing(1, TimeoutError())[0]), "q")
    stranger = gate_for(inbox, agent.checkpointer)
    approve_all(inbox)
    for status in ("decided", "applied"):
        assert inbox.apply(stranger, retry_now=True) == []
        assert statuses(inbox.apply(agent, retry_now=True)) == [status]
    assert last_words(agent) == "Paris"


def test_an_unknown_thread_is_put_off_and_then_given_up(inbox):
    id, audit = queue(inbox), queue(inbox, kind="audit")
    approve_all(inbox)
    gate = gate_for(inbox)
    assert [inbox.apply(gate, retry_now=True) for _ in range(20)] == [[]] * 20
    assert due(inbox._store, everything=False) == []
    assert inbox.get(id).error == (
        "this graph has no thread that is paused on this review (given up after 20 attempts)"
    )
    assert (inbox.get(id).status, inbox.get(audit).status) == ("decided", "recorded")


def test_an_edit_that_the_class_refuses_reopens_the_review(inbox, apply, monkeypatch):
    gate = gate_for(inbox, answer='{"amount": 5}')
    gate.invoke({"question": "How much?", "answer_type": Refund}, thread("t"))
    (review,) = inbox.pending()

    def edit_without_the_class(amount):
        with monkeypatch.context() as patch:
            patch.setattr(decisions, "load_question", lambda data: {}["no such class"])
            patch.setattr(edits, "find_class", lambda stored: {}["no such class"])
            inbox.decide(review.id, {"type": "edit", "answer": {"amount": amount}}, by="day-shift")

    edit_without_the_class(-1)
    (done,) = apply(gate)
    assert (done.review.status, done.review.decision) == ("open", None)
    assert "edited by day-shift" in done.review.error
    assert "a refund is positive" in done.review.error
    edit_without_the_class(7)
    assert apply(gate)[0].result["answer"].amount == 7
