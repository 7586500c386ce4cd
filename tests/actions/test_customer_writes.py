"""The customer writes during a review."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from howsure import ConfidenceMiddleware
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call
from tests.actions.support import FORMS, THREAD, Desk, build, check_history, timing_out
from tests.private import decide, store_of
from tests.provider_server import Reply


def until_paid(call):
    return "Done." if "Refunded" in call.prompt else tool_call("refund", amount=40)


def sure_once_asked(question):
    return 1.0 if "Any news" in question.text else 0.2


def streamed(desk, text):
    chunks = desk.agent.stream({"messages": text}, THREAD, stream_mode="messages")
    return [message.text for message, _ in chunks if message.text]


def test_a_held_call_streams_the_waiting_notice(desk):
    desk.hire(notices={"waiting": "One moment."})
    assert streamed(desk, "Refund me.") == ["One moment."]
    assert "One moment." not in desk.said("ai")


@pytest.mark.parametrize(
    ("decision", "paid", "told"),
    [
        ("approve", [40], "Refunded 40."),
        ({"type": "edit", "answer": {"amount": 5}}, [5], "Refunded 5."),
        ({"type": "reject", "message": "Too late."}, [], "Too late."),
        ({"type": "respond", "message": "Paid by hand."}, [], "Paid by hand."),
    ],
)
def test_a_decision_that_was_stored_first_is_carried_out_first(desk, events, decision, paid, told):
    desk.hire().send("Refund me.")
    id = desk.decide(decision)
    result = desk.send("Any news?")
    assert (desk.apply(), desk.paid, desk.inbox.get(id).status) == ([], paid, "applied")
    assert [message.type for message in result["messages"]] == [
        "human",
        "ai",
        "tool",
        "human",
        "ai",
    ]
    assert [m.type for m in desk.model.calls[-1].messages[1:]] == ["human", "ai", "tool", "human"]
    assert (told in result["messages"][2].text, len(desk.model.calls)) == (True, 2)
    assert events == ["opened", "decided", "applied"]


def test_a_decision_that_can_still_be_undone_is_waited_for(desk):
    desk.hire().send("Refund me.")
    decide(store_of(desk.inbox), desk.inbox.pending()[0], "approve", None, undo_for=0.3)
    desk.send("Any news?")
    assert desk.paid == [40]


def test_an_open_review_is_dropped_with_an_event_and_the_agent_told(desk, events):
    desk.hire().send("Refund me.")
    desk.send("Any news?")
    assert (desk.paid, desk.inbox.pending(), events) == ([], [], ["opened", "dropped"])
    assert "was not run" in desk.said("tool")[0]
    check_history(desk.messages)


def test_a_review_of_another_middleware_is_not_skipped(inbox):
    human = HumanInTheLoopMiddleware({"refund": True})
    desk = Desk("middleware", "sync", inbox).hire(middleware=[human])
    desk.send("Refund me."), desk.decide("approve")
    paused = desk.send("Any news?")
    assert desk.paid == []
    desk.resume(paused, "approve")
    assert desk.paid == [40]
    check_history(desk.messages)


def test_an_approved_answer_goes_out_redacted_before_the_next(inbox):
    model = ScriptedChatModel(["Write to help@example.com", "You are welcome."])
    gate = ConfidenceMiddleware(FakeEstimator(sure_once_asked), inbox=inbox)
    both = [PIIMiddleware("email", apply_to_output=True), gate]
    desk = Desk("middleware", "sync", inbox)
    desk.agent = create_agent(model, middleware=both, checkpointer=InMemorySaver())
    desk.send("Whom do I ask?")
    id = desk.decide("approve")
    desk.send("Any news?")
    texts = ["Whom do I ask?", "Write to [REDACTED_EMAIL]", "Any news?", "You are welcome."]
    assert ([m.text for m in desk.messages], inbox.get(id).status) == (texts, "applied")


@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize("is_insisting", [False, True])
def test_a_message_that_arrives_while_a_worker_runs_the_tool(desk, is_bare, is_insisting):
    if is_bare and desk.form == "middleware":
        pytest.skip("the middleware always sees new input")
    desk.form = "bare" if is_bare else desk.form
    script = until_paid if is_insisting else {"Any news": "One moment.", "": until_paid}
    started = threading.Event()
    desk.hire(script, sure_once_asked).after_paying = lambda: started.set() or time.sleep(0.5)
    desk.send("Refund me."), desk.decide("approve")
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(desk.apply)
        assert started.wait(30)
        desk.send("Any news?")
    assert [each.review.status for each in worker.result()] == ["applied"]
    assert (desk.paid, desk.said("human")) == ([40], ["Refund me.", "Any news?"])
    assert desk.said("tool") == ["Refunded 40."]
    check_history(desk.messages)


def test_a_call_in_doubt_stays_with_a_person_and_is_not_made_anew(desk):
    script = lambda call: "Sorry." if call.messages[-1].type == "tool" else until_paid(call)  # noqa: E731
    desk.hire(script, 1).after_paying = timing_out()
    desk.send("Refund me.")
    assert "__interrupt__" not in desk.send("Any news?")
    (review,) = desk.inbox.pending()
    assert (desk.paid, review.kind, review.case["unknown_outcome"]) == ([40], "queued", True)
    assert "not known whether it took effect" in desk.said("tool")[0]
    check_history(desk.messages)


@pytest.mark.parametrize("score", [0.2, 1])
@pytest.mark.parametrize(
    ("decision", "paid"),
    [("approve", [40, 40]), ({"type": "respond", "message": "Refunded 40."}, [40])],
)
def test_a_decision_on_a_call_in_doubt_is_carried_out_first(desk, score, decision, paid):
    desk.hire(score=score).after_paying = timing_out()
    desk.send("Refund me.")
    if score < 1:
        desk.decide("approve"), desk.apply()
    id = desk.decide(decision)
    desk.send("Any news?")
    assert (desk.paid, desk.said("tool")) == (paid, ["Refunded 40."])
    assert (desk.inbox.get(id).status, desk.inbox.pending()) == ("applied", [])
    check_history(desk.messages)


def test_held_text_is_streamed_once_though_its_call_is_tried_twice(inbox):
    reply = tool_call("refund", amount=40).model_copy(update={"content": "On it."})
    desk = Desk("middleware", "sync", inbox).hire([reply, "Done."])
    desk.after_paying, said = timing_out(), []
    desk.send("Refund me.")
    for text in ("Any news?", "And now?"):
        desk.decide("approve")
        chunks = desk.agent.stream({"messages": text}, THREAD, stream_mode="messages")
        said += [message.text for message, _ in chunks]
    assert (desk.paid, said.count("On it.")) == ([40, 40], 1)


@pytest.mark.parametrize("keep", [1, 2, 3])
def test_a_summary_neither_loses_an_approved_call_nor_parts_it_from_its_result(inbox, keep):
    summariser = SummarizationMiddleware(
        ScriptedChatModel("In short."), trigger=("messages", 3), keep=("messages", keep)
    )
    script = ["Hello.", tool_call("refund", amount=40), "Done."]
    desk = Desk("middleware", "sync", inbox).hire(script, middleware=[summariser])
    desk.send("Hi."), desk.send("Refund me."), desk.decide("approve"), desk.send("Any news?")
    assert (desk.paid, desk.said("tool")) == ([40], ["Refunded 40."])
    check_history(desk.model.calls[-1].messages), check_history(desk.messages)


def test_all_of_a_tools_command_is_kept(desk):
    def refund(amount: int, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Pay."""
        said = [ToolMessage("Paid.", tool_call_id=id), SystemMessage("The case is closed.")]
        return Command(update={"messages": said})

    desk.hire(tools=[refund])
    desk.send("Refund me."), desk.decide("approve"), desk.send("Any news?")
    assert (desk.said("tool"), desk.said("system")) == (["Paid."], ["The case is closed."])
    check_history(desk.messages)


def test_a_tool_that_returns_directly_and_raises_leaves_the_conversation_in_order(inbox):
    desk = Desk("middleware", "sync", inbox)
    desk.hire(tools=[tool(desk.refund, return_direct=True)]).after_paying = timing_out()
    desk.send("Refund me."), desk.decide("approve"), desk.send("Any news?")
    desk.decide("reject"), desk.apply()
    assert [each.type for each in desk.messages] == ["human", "ai", "tool", "human", "ai"]


@pytest.mark.parametrize("provider", ["responses", "anthropic", "gemini"])
@pytest.mark.parametrize("form", FORMS)
def test_signed_history_outlasts_one_overtaken_decision_after_another(
    server, inbox, form, provider
):
    amounts = iter([40, 7])

    def respond(body):
        if amount := next(amounts, None):
            return Reply("On it.", calls=[("refund", {"amount": amount})], thinking="Pay.")
        return Reply("Done.", thinking="It is paid.")

    desk, server.respond = Desk(form, "sync", inbox), respond
    options = {"estimator": FakeEstimator(0.2), "inbox": inbox}
    desk.agent = build(form, server.client(provider), [desk.refund], **options)
    texts = ["Refund me.", "And postage?", "Any news?", "Well?", "Thanks."]
    desk.send(texts[0]), desk.decide("approve"), desk.send(texts[1]), desk.decide("approve")
    desk.after_paying = timing_out()
    for text in texts[2:]:
        desk.send(text)
    assert (desk.paid, desk.said("human"), server.refused) == ([40, 7], texts, [])
    assert {each.status for each in inbox.decided() if each.decision} == {"applied"}
    check_history(desk.messages)


@pytest.mark.parametrize("is_applied", [False, True])
def test_calls_that_share_an_id_keep_their_own_results(desk, is_applied):
    calls = [{"name": "refund", "args": {"amount": n}, "id": "same"} for n in (40, 7)]
    desk.hire([AIMessage("", tool_calls=calls), *[OSError("down")] * is_applied, "Done."])
    desk.send("Refund me."), desk.decide("approve")
    if is_applied:
        desk.apply()
    desk.send("Any news?")
    assert (sorted(desk.paid), desk.said("tool")) == ([7, 40], ["Refunded 40.", "Refunded 7."])
    check_history(desk.messages)


def test_a_result_that_other_middleware_has_redacted_stays_so(inbox):
    @wrap_tool_call
    def redact(request, handler):
        return handler(request).model_copy(update={"content": "[redacted]"})

    desk = Desk("middleware", "sync", inbox)
    desk.hire(score=1, tools=[tool(desk.refund, return_direct=True)], middleware=[redact])
    desk.send("Refund me."), desk.send("Thanks.")
    assert desk.said("tool") == ["[redacted]"]
