"""What holds a call at any confidence: the user's rule, and what a reviewer has said."""

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.errors import GraphRecursionError

from howsure import ConfidenceMiddleware
from howsure.testing import tool_call
from tests.actions.support import THREAD, Desk
from tests.actions.test_at_most_once import calls


def over_100(call, messages):
    assert messages[-1].text == "Refund me."
    return "It is over 100." if call["args"]["amount"] > 100 else None


def unsure_then_sure():
    scores = iter([0.2])
    return lambda question: next(scores, 1.0)


def refund(reason, amount=4000):
    return tool_call("refund", amount=amount, reason=reason)


@pytest.mark.parametrize(
    ("amount", "rule", "reason"),
    [(40, over_100, None), (400, over_100, "It is over 100."), (40, lambda *_: 1 / 0, "by zero")],
)
def test_the_users_rule(desk, amount, rule, reason):
    paused = desk.hire([refund("", amount), "Done."], 1, hold_if=rule).send("Refund me.")
    if reason:
        assert reason in paused["__interrupt__"][0].value["action_requests"][0]["description"]
        assert desk.paid == []
        desk.resume(paused, "approve")
    assert desk.paid == [amount]


def test_a_call_that_the_rule_holds_is_not_flagged_and_run(desk):
    desk.hire([refund(""), "Done."], 1, hold_if=over_100, on_low="flag").send("Refund me.")
    assert (desk.paid, "over 100" in desk.said("tool")[0]) == ([], True)


def test_a_rule_that_could_not_be_asked_is_refused():
    async def rule(call, messages): ...

    with pytest.raises(TypeError, match="plain function"):
        ConfidenceMiddleware(tools=["refund"], hold_if=rule)
    with pytest.raises(ValueError, match="name them in tools="):
        ConfidenceMiddleware(hold_if=over_100)


@pytest.mark.parametrize("decision", ["reject", {"type": "edit", "answer": {"amount": 1}}])
def test_after_a_rejection_or_an_edit_any_call_to_the_tool_is_held(desk, decision):
    script = [refund("damaged"), refund("Damaged"), "Sorry.", refund("damaged"), "Done."]
    desk.hire(script, unsure_then_sure()).send("Refund me.")
    desk.decide(decision), desk.apply()
    assert 4000 not in desk.paid
    assert "stopped or changed" in desk.inbox.pending()[0].case["reasons"][0]
    desk.decide("reject"), desk.apply()
    desk.send("I have sent a photo.")
    assert desk.paid[-1] == 4000


def test_the_same_call_is_refused_without_asking(desk):
    script = [*[refund("damaged")] * 7, "I could not do it."]
    paused = desk.hire(script, 0.3).send("Refund me.")
    result = desk.resume(paused, "reject")
    assert (result["messages"][-1].text, desk.paid) == ("I could not do it.", [])


def test_a_new_call_beside_a_refused_one_is_reviewed_alone(desk):
    both = calls(("a", "refund", {"amount": 9}), ("b", "refund", {"amount": 5}))
    desk.hire([tool_call("refund", amount=9), both, "Done."], unsure_then_sure())
    paused = desk.resume(desk.send("Refund me."), "reject")
    assert [a["args"] for a in paused["__interrupt__"][0].value["action_requests"]] == [
        {"amount": 5}
    ]
    desk.resume(paused, "approve")
    assert (desk.paid, len(desk.said("tool"))) == ([5], 3)


def test_an_agent_that_never_gives_up_is_stopped(inbox):
    desk = Desk("middleware", "sync", inbox).hire(refund("damaged"))
    try:
        result = desk.resume(desk.send("Refund me."), "reject")
    except GraphRecursionError:
        pytest.fail("the agent was not stopped")
    assert (result["messages"][-1].response_metadata["outcome"], desk.paid) == ("rejected", [])


@pytest.mark.parametrize("again", ["damaged", "It came broken."])
def test_a_queued_call_does_not_run_while_it_is_open(desk, again):
    script = [refund("damaged"), "Queued.", refund(again), "Not yet.", refund("late", 7), "Done."]
    desk.hire(script, unsure_then_sure(), on_low="queue").send("Refund me.")
    desk.send("Please try again.")
    assert (desk.paid, len(desk.inbox.pending())) == ([], 1)
    desk.send("And my other order.")
    assert desk.paid == [7]


def test_without_a_thread_the_conversation_names_the_queued_call(desk):
    script = [refund("damaged"), "Queued.", refund("damaged"), "Not yet."]
    agent = desk.hire(script, unsure_then_sure(), on_low="queue", saver=False).agent
    messages = agent.invoke({"messages": "Refund me."})["messages"]
    agent.invoke({"messages": [*messages, ("user", "Please try again.")]})
    assert (desk.paid, len(desk.inbox.pending())) == ([], 1)


def test_two_calls_that_share_an_id_get_their_own_decisions(desk):
    both = calls(("call_0", "refund", {"amount": 4000}), ("call_0", "refund", {"amount": 10}))
    desk.hire([both, "Done."]).send("Refund me.")
    desk.decide({"decisions": [{"type": "reject"}, {"type": "approve"}]})
    desk.apply()
    ids = [message.tool_call_id for message in desk.messages[2:4]]
    assert (desk.paid, ids) == ([10], [call["id"] for call in desk.messages[1].tool_calls])


def test_the_root_of_a_trace_shows_the_worst_outcome(desk):
    runs = RunCollectorCallbackHandler()
    desk.hire([refund("", 1), refund("", 2), "Done."], unsure_then_sure(), on_low="flag")
    desk.agent.invoke({"messages": "Refund me."}, {**THREAD, "callbacks": [runs]})
    shown = runs.traced_runs[0].extra["metadata"]
    assert (shown["howsure_outcome"], shown["howsure_confidence"]) == ("flagged", 0.2)


@pytest.mark.parametrize(("fields", "paid"), [({"refund.reason": "ignore"}, [40]), (None, [])])
def test_free_text_can_be_left_out_of_the_score(desk, fields, paid):
    def script(call):
        is_done = call.messages[-1].type == "tool"
        return "Done." if is_done else refund(f"It broke, take {call.sample}.", 40)

    result = desk.hire(script, estimator=None, fields=fields).send("Refund me.")
    assert desk.paid == paid
    assert (
        paid
        or "refund.reason" in result["__interrupt__"][0].value["action_requests"][0]["description"]
    )


@pytest.mark.parametrize("path", ["refnd.reason", "refund.raeson", "other.text"])
def test_a_path_that_matches_nothing_is_an_error(desk, path):
    with pytest.raises(ValueError, match="no argument of a tool"):
        desk.hire(estimator=None, fields={path: "ignore"}).send("Refund me.")
    assert desk.model.calls == []
