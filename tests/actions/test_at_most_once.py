"""One approval, or one passing score, runs a tool at most once."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator

from howsure import ConfidenceMiddleware, Inbox, idempotency_key
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call
from tests.actions.support import FORMS, THREAD, Desk, check_history, refund_once, timing_out
from tests.shop import ASK, gate

BARE_APPROVAL = Command(resume={"decisions": [{"type": "approve"}]})
WAS_PAID = {"type": "respond", "message": "Refunded 40."}


def calls(*each):
    made = [{"name": name, "args": args, "id": id} for id, name, args in each]
    return AIMessage("", tool_calls=made)


@pytest.mark.parametrize(
    ("decision", "paid", "told"),
    [
        ("approve", [40, 40], "Refunded 40."),
        ({"type": "respond", "message": "It was paid."}, [40], "It was paid."),
        ("reject", [40], "it was not run again"),
    ],
)
@pytest.mark.parametrize("score", [0.2, 1])
def test_a_tool_that_raises_after_its_effect_goes_to_a_person(desk, score, decision, paid, told):
    desk.hire(score=score).after_paying = timing_out()
    desk.send("Refund me.")
    first = desk.decide("approve") if score < 1 else None
    for _ in range(3):
        desk.apply()
    (review,) = desk.inbox.pending()
    assert (desk.paid, review.case["unknown_outcome"]) == ([40], True)
    assert "read timed out" in review.case["error"]
    assert not first or [each["status"] for each in desk.inbox.get(first).results] == ["failed"]
    desk.decide(decision)
    for _ in range(3):
        desk.apply()
    (result,) = desk.said("tool")
    assert (desk.paid, told in result, desk.said("ai")[-1]) == (paid, True, "Done.")
    assert not first or desk.inbox.get(first).results[0]["text"] == result
    assert [row["correct"] for row in desk.inbox.export()][-1] is None
    check_history(desk.messages)


@pytest.mark.parametrize("decision", ["reject", WAS_PAID])
def test_the_agent_cannot_repeat_a_call_that_a_person_did_not_run_again(desk, decision):
    twice = [tool_call("refund", amount=40)] * 2
    desk.hire([*twice, "Done."], 1).after_paying = timing_out()
    desk.send("Refund me."), desk.decide(decision), desk.apply()
    assert (desk.paid, desk.inbox.pending()) == ([40], [])
    assert "already stopped" in desk.said("tool")[1]


@pytest.mark.parametrize(
    "other",
    [
        SummarizationMiddleware(
            ScriptedChatModel("In short."), trigger=("messages", 3), keep=("messages", 1)
        ),
        ToolCallLimitMiddleware(thread_limit=1),
    ],
    ids=["summary", "limit"],
)
@pytest.mark.parametrize(("decision", "paid"), [("approve", [40, 40]), (WAS_PAID, [40])])
def test_other_middleware_does_not_take_a_call_in_doubt_for_a_new_one(inbox, other, decision, paid):
    desk = Desk("middleware", "sync", inbox).hire(middleware=[other])
    desk.after_paying = timing_out()
    desk.send("Refund me."), desk.decide("approve"), desk.apply()
    desk.decide(decision), desk.apply()
    assert (desk.paid, desk.said("tool")) == (paid, ["Refunded 40."])


def test_a_call_in_doubt_keeps_the_edit_that_another_review_made(inbox):
    human = HumanInTheLoopMiddleware({"refund": True})
    desk = Desk("middleware", "sync", inbox).hire(score=1, middleware=[human])
    desk.after_paying = timing_out()
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 5}}}
    desk.resume(desk.send("Refund me."), edit)
    desk.decide("approve"), desk.apply()
    assert (desk.paid, desk.messages[-1].text) == ([5, 5], "Done.")


def test_each_further_run_takes_a_decision_of_its_own(desk):
    desk.hire().after_paying = timing_out(2)
    desk.send("Refund me.")
    for runs in (1, 2, 3):
        desk.decide("approve")
        desk.apply(), desk.apply()
        assert len(desk.paid) == runs
    assert (desk.inbox.pending(), desk.said("tool")) == ([], ["Refunded 40."])


def test_a_late_copy_of_the_approval_does_not_run_a_failed_call_again(desk):
    desk.hire().after_paying = timing_out()
    paused = desk.send("Refund me.")
    again = desk.send(BARE_APPROVAL)
    desk.send(BARE_APPROVAL), desk.send(None), desk.resume(paused, "approve")
    assert desk.paid == [40]
    desk.resume(again, "approve")
    assert desk.paid == [40, 40]


@pytest.mark.parametrize("options", [{"on_low": "abstain"}, {"saver": False}])
def test_where_nothing_can_pause_the_call_is_queued_and_the_agent_told(desk, options):
    desk.hire(score=1, **options).after_paying = timing_out()
    result = desk.send("Refund me.")["messages"][-2]
    (review,) = desk.inbox.pending()
    assert (desk.paid, review.kind, "not known" in result.text) == ([40], "queued", True)


@pytest.mark.parametrize("is_outer", [True, False])
def test_a_retrying_middleware_does_not_run_it_again(inbox, is_outer):
    desk = Desk("middleware", "sync", inbox)
    desk.after_paying = timing_out()
    gate = ConfidenceMiddleware(FakeEstimator(1), tools=["refund"], answers=False, inbox=inbox)
    both = [ToolRetryMiddleware(initial_delay=0), gate][:: 1 if is_outer else -1]
    model = ScriptedChatModel(refund_once)
    desk.agent = create_agent(model, [desk.refund], middleware=both, checkpointer=InMemorySaver())
    assert ("__interrupt__" in desk.send("Refund me."), desk.paid) == (True, [40])


def test_an_error_that_the_tool_returns_or_bad_arguments_need_no_person(desk):
    def refund(amount: int) -> str:
        """Pay."""
        raise ToolException("No such order.")

    script = [tool_call("refund", amount="all"), tool_call("refund", amount=40), "Done."]
    desk.hire(script, 1, [StructuredTool.from_function(refund, handle_tool_error=True)])
    assert "__interrupt__" not in desk.send("Refund me.")
    assert (desk.said("tool")[-1], desk.inbox.pending()) == ("No such order.", [])


def test_a_tool_that_returns_directly_is_reviewed_too(inbox):
    desk = Desk("middleware", "sync", inbox)
    desk.after_paying = timing_out()
    desk.hire(score=1, tools=[tool(return_direct=True)(desk.refund)]).send("Refund me.")
    desk.decide({"type": "respond", "message": "Paid."}), desk.apply()
    assert (desk.paid, desk.messages[-1].text) == ([40], "Paid.")


@pytest.mark.parametrize("form", FORMS)
async def test_another_tool_of_the_reply_raises(form, inbox):
    desk, mail = Desk(form, "async", inbox), timing_out(2)
    desk.after_paying = lambda: time.sleep(0.3)

    def send_email() -> str:
        """Write to the customer."""
        time.sleep(0.05)
        return mail() or "Sent."

    script = [calls(("a", "refund", {"amount": 40}), ("b", "send_email", {})), "Done."]
    desk.hire(script, tools=[desk.refund, send_email])
    await desk.agent.ainvoke({"messages": "Refund me."}, THREAD)
    assert inbox.pending()[0].case["others"] == [{"name": "send_email", "args": {}}]
    desk.decide("approve")
    for _ in range(3):
        await inbox.aapply(desk.agent)
    assert (desk.paid, desk.said("tool"), inbox.pending()) == ([40], ["Refunded 40.", "Sent."], [])


def test_the_same_approval_is_sent_twice(desk):
    running = threading.Event()
    desk.hire().after_paying = lambda: running.set() or time.sleep(0.3)
    paused = desk.send("Refund me.")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(desk.resume, paused, "approve")
        assert running.wait(30)
        second = desk.resume(paused, "approve")
    assert desk.paid == [40]
    assert [each["messages"][2].text for each in (first.result(), second)] == ["Refunded 40."] * 2


def test_a_late_approval_by_id_does_not_approve_the_next_call(desk):
    desk.hire([tool_call("refund", amount=40), tool_call("refund", amount=4000), "Done."])
    paused = desk.send("Refund me.")
    desk.resume(paused, "approve")
    assert "__interrupt__" in desk.resume(paused, "approve")
    assert desk.paid == [40]


def test_a_reply_that_makes_the_same_call_twice_means_both(desk):
    twice = calls(("a", "refund", {"amount": 40}), ("b", "refund", {"amount": 40}))
    desk.hire([twice, tool_call("refund", amount=40), "Done."], 1).send("Refund me.")
    assert desk.paid == [40] * 3


def test_a_finished_call_gives_its_command_and_artifact_again(desk):
    @tool
    def refund(amount: float, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay."""
        desk.paid.append(amount)
        result = ToolMessage("Paid.", tool_call_id=id, artifact={"receipt": [1, 2]})
        return Command(update={"messages": [result]})

    desk.hire(score=1, tools=[refund]).send("Refund me.")
    past = desk.agent.get_state_history(THREAD)
    again = desk.agent.invoke(None, [s for s in past if s.next == ("model",)][-1].config)
    assert (desk.paid, again["messages"][2].artifact) == ([40], {"receipt": [1, 2]})
    check_history(again["messages"])


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.parametrize("form", FORMS)
def test_a_worker_loses_its_connection_while_the_tool_runs(database, form):
    import psycopg

    name, started, go_on = uuid4().hex, threading.Event(), threading.Event()
    desk = Desk(form, "sync", Inbox(f"{database}?application_name={name}"))
    desk.hire().after_paying = lambda: started.set() or go_on.wait(30)
    other = Desk(form, "sync", Inbox(database))
    other.hire(tools=[desk.refund], saver=desk.agent.checkpointer)
    desk.send("Refund me."), desk.decide("approve")
    with ThreadPoolExecutor() as pool, psycopg.connect(database) as connection:
        first = pool.submit(desk.apply)
        assert started.wait(30)
        own = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = %s"  # noqa: E501
        connection.execute(own, [name])
        other.apply()
        assert len(desk.inbox.pending()) == 1
        go_on.set()
    first.result()
    assert (desk.paid, desk.said("tool"), desk.inbox.pending()) == ([40], ["Refunded 40."], [])


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_calls_that_run_together_do_not_each_take_a_connection(database):
    import psycopg

    everyone, sessions = asyncio.Barrier(12), []

    async def refund(amount: int) -> str:
        """Pay."""
        if await everyone.wait() == 0:
            with psycopg.connect(database) as connection:
                locks = connection.execute(
                    "SELECT pid FROM pg_locks JOIN pg_database ON database = oid "
                    "WHERE locktype = 'advisory' AND datname = current_database()"
                )
                sessions.extend(locks)
        await everyone.wait()
        return "Paid."

    reply = calls(*((f"call-{n}", "refund", {"amount": n}) for n in range(12)))
    desk = Desk("middleware", "async", Inbox(database)).hire([reply, "Done."], 1, [refund])
    desk.send("Refund them all.")
    assert (len(sessions), len(set(sessions)), desk.said("tool")) == (12, 1, ["Paid."] * 12)


@pytest.mark.parametrize("has_inbox", [True, False])
def test_the_key_is_the_same_for_each_try_and_differs_between_calls(desk, has_inbox):
    keys, fail = [], timing_out()
    desk.after_paying = lambda: keys.append(idempotency_key()) or fail()
    script = [tool_call("refund", amount=40), tool_call("refund", amount=40), "Done."]
    desk.hire(script, 1, inbox=desk.inbox if has_inbox else None)
    with suppress(TimeoutError):
        desk.send("Refund me.")
    (desk.decide("approve"), desk.apply()) if has_inbox else desk.send(None)
    assert keys[0] == keys[1] != keys[2]
    with pytest.raises(LookupError, match="inside a gated tool"):
        idempotency_key()


def test_an_edit_that_the_tools_own_class_refuses_opens_the_review_again(desk):
    class Refund(BaseModel):
        amount: float

        @field_validator("amount")
        @classmethod
        def whole(cls, amount):
            if amount % 1:
                raise ValueError("whole dollars only")
            return amount

    desk.hire(tools=[tool(args_schema=Refund)(desk.refund)]).send("Refund me.")
    id = desk.decide({"type": "edit", "answer": {"amount": 1.5}})
    desk.apply()
    review = desk.inbox.get(id)
    assert (review.status, desk.paid) == ("open", [])
    assert "amount: whole dollars only" in review.error
    desk.decide({"type": "edit", "answer": {"amount": 2}}), desk.apply()
    assert (desk.paid, "amount=2" in desk.said("tool")[0]) == ([2], True)


async def test_a_cancelled_run_lets_its_call_finish_and_keeps_the_result(inbox):
    desk, started = Desk("middleware", "async", inbox), asyncio.Event()

    async def refund(amount: float) -> str:
        """Pay."""
        started.set()
        await asyncio.sleep(0.1)
        desk.paid.append(amount)
        return "Refunded."

    desk.hire(score=1, tools=[refund])
    running = asyncio.create_task(desk.agent.ainvoke({"messages": "Refund me."}, THREAD))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    await desk.agent.ainvoke({"messages": "Hello?"}, THREAD)
    assert (desk.paid, desk.said("tool")) == ([40], ["Refunded."])


@pytest.mark.parametrize("pauses", [False, True])
async def test_a_calls_lock_is_freed_off_the_event_loop(shop, tmp_path, monkeypatch, pauses):
    """`langgraph dev` raises on a blocking call there, and the lock would then be kept."""

    def issue_refund(order: int, amount: float) -> str:
        """Pay money back."""
        return interrupt("Sure?") if pauses else "paid"

    shop.tools[0], unlink, threads = issue_refund, Path.unlink, []
    agent = shop.sure([gate(inbox=Inbox(tmp_path / "inbox.db"))])
    monkeypatch.setattr(
        Path, "unlink", lambda at: (threads.append(threading.get_ident()), unlink(at))
    )
    await agent.ainvoke(ASK, THREAD)
    assert threads
    assert threading.get_ident() not in threads
