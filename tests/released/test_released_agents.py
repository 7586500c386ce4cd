"""An agent that a release paused on tool calls or on claims goes on, and runs no tool twice."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from howsure import Inbox, Policy
from tests.released.files import each
from tests.released.models import WARRANTY, refund_call
from tests.released.shop import PREAMBLE, SECOND_DRAFT, THREADS, Shop, shown

each_decision = pytest.mark.parametrize("kind", ["approve", "edit", "reject", "respond"])
WORDS = "It is in hand."


@pytest.fixture
def shop(name, saver, inbox_file):
    return Shop(name, saver, Inbox(inbox_file, queue=name))


def settle(shop, direct, stored=None):
    """Resume a thread with decisions, through its inbox if a form of them is given for that."""
    if stored is None:
        (pause,) = shop.agent.get_state(shop.config).interrupts
        result = shop.agent.invoke(Command(resume={pause.id: {"decisions": direct}}), shop.config)
    else:
        (review,) = shop.inbox.pending()
        shop.inbox.decide(review.id, stored)
        (resumed,) = shop.inbox.apply(shop.agent)
        assert (resumed.review.status, resumed.review.error) == ("applied", None)
        result = resumed.result
    assert "__interrupt__" not in result
    if shop.inbox:
        assert (shop.inbox.pending(), shop.inbox.apply(shop.agent)) == ([], [])
    return result["messages"]


def results_of(messages):
    """Return the result of each of the last turn's calls, once every call is seen to have one."""
    asked = [m.tool_calls for m in messages if m.type == "ai" and m.tool_calls]
    results = [m for m in messages if m.type == "tool"]
    ids = sorted(call["id"] for calls in asked for call in calls)
    assert ids == sorted(m.tool_call_id for m in results)
    texts = {m.tool_call_id: m.text for m in results}
    return [texts[call["id"]] for call in asked[-1]]


def assert_nothing_was_scored_again(shop):
    """The agent has one turn left, in which it reads its tools' results."""
    turns = [call for call in shop.model.calls if call.tools]
    assert [(call.sample, call.messages[-1].type) for call in turns] == [(None, "tool")]


def decide_calls(shop, pinned, kind, through_inbox):
    """Give the first call this kind of decision, and approve any other."""
    first, *others = [[args["order"], args["amount"]] for args in pinned["actions"]]
    decision = {
        "approve": {},
        "edit": {"edited_action": refund_call(7, 40)},
        "reject": {"message": WORDS},
        "respond": {"message": WORDS},
    }[kind] | {"type": kind}
    decisions = [decision, *({"type": "approve"} for _ in others)]
    messages = settle(shop, decisions, {"decisions": decisions} if through_inbox else None)

    assert sorted(shop.paid) == {"approve": [first], "edit": [[7, 40]]}.get(kind, []) + others
    assert shop.looked_up == ([7] if others else [])
    assert (WORDS if "message" in decision else "Refunded.") in results_of(messages)[0]
    assert messages[-1].text == "Done."
    if "text" in shop.name:
        assert any(PREAMBLE in m.text for m in messages) == (kind == "approve")
    assert_nothing_was_scored_again(shop)


def decide_reply(shop, kind, through_inbox):
    draft = SECOND_DRAFT if shop.name.endswith("retry") else WARRANTY
    decision = {"approve": {}, "edit": {"answer": WORDS}}.get(kind, {"message": WORDS})
    decision = {"type": kind, **decision}
    reply = settle(shop, [decision], decision if through_inbox else None)[-1]

    outcome, text = {
        "approve": ("approved", draft),
        "edit": ("edited", WORDS),
        "reject": ("rejected", "A reviewer did not approve my answer, so I cannot give it."),
        "respond": ("responded", WORDS),
    }[kind]
    assert (reply.response_metadata["outcome"], reply.text) == (outcome, text)
    if kind == "approve":
        claims = reply.response_metadata["claims"]
        assert " ".join(draft[claim["start"] : claim["end"]] for claim in claims) == draft
        assert (claims[-1]["verdict"], claims[-1]["confidence"]) == ("unsupported", 0)
    # A rejection asks for no new draft either: a thread that was retried has used its one retry.
    assert (shop.model.calls, shop.paid, shop.looked_up) == ([], [], [])


def each_with_an_inbox(index):
    return each(index, only=[name for name in THREADS if not name.endswith("no-inbox")])


@each("shop/call.json")
@each_decision
def test_held_calls_take_a_decision_directly(shop, pinned, kind):
    decide_calls(shop, pinned, kind, through_inbox=False)


@each_with_an_inbox("shop/call.json")
@each_decision
def test_held_calls_take_a_decision_through_the_inbox(shop, pinned, kind):
    assert shown(shop.inbox) == pinned["reviews"]
    decide_calls(shop, pinned, kind, through_inbox=True)


@each("shop/claims.json")
@each_decision
def test_a_held_reply_takes_a_decision_directly(shop, pinned, kind):
    decide_reply(shop, kind, through_inbox=False)


@each_with_an_inbox("shop/claims.json")
@each_decision
def test_a_held_reply_takes_a_decision_through_the_inbox(shop, pinned, kind):
    assert shown(shop.inbox) == pinned["reviews"]
    decide_reply(shop, kind, through_inbox=True)


@each("shop/call.json", only=["call", "calls-with-text-no-inbox"])
async def test_held_calls_are_approved_in_an_async_process(name, pinned, threads_file, inbox_file):
    async with AsyncSqliteSaver.from_conn_string(str(threads_file)) as saver:
        shop = Shop(name, saver, Inbox(inbox_file, queue=name))
        approval = {"decisions": [{"type": "approve"} for _ in pinned["actions"]]}
        await shop.agent.ainvoke(Command(resume=approval), shop.config)
    assert sorted(shop.paid) == [[args["order"], args["amount"]] for args in pinned["actions"]]
    assert_nothing_was_scored_again(shop)


@each("shop/call.json")
def test_held_calls_never_run_once_the_user_has_moved_on(shop, pinned):
    messages = shop.agent.invoke({"messages": "Never mind."}, shop.config)["messages"]
    assert (shop.paid, messages[-1].text) == ([], "Done.")
    assert "Refunded." not in results_of(messages)
    if shop.inbox:
        assert shop.inbox.get(pinned["reviews"][0][0]).status == "dropped"


@each("shop/call.json", only=["call"])
def test_a_stored_approval_is_carried_out_once(name, pinned, saver, inbox_file):
    shop = Shop("call-decided", saver, Inbox(inbox_file, queue="call-decided"))
    (resumed,) = shop.inbox.apply(shop.agent)
    assert (resumed.review.status, resumed.review.decided_by) == ("applied", "day-shift")
    assert (shop.inbox.apply(shop.agent), shop.paid) == ([], [[7, 4000]])
    assert_nothing_was_scored_again(shop)


@each_with_an_inbox("shop/call.json")
def test_an_approval_that_the_user_overtakes_is_carried_out_first(shop, pinned):
    review = shop.inbox.decide(pinned["reviews"][0][0], "approve")
    messages = shop.agent.invoke({"messages": "Never mind."}, shop.config)["messages"]
    assert sorted(shop.paid) == [[args["order"], args["amount"]] for args in pinned["actions"]]
    assert [each.type for each in messages[-3:]] == ["tool", "human", "ai"]
    assert shop.inbox.get(review.id).status == "applied"


@each("policies/facts.json", only=["calls"])
def test_a_policy_for_calls_gates_its_tool(release, name, pinned):
    tools = {"refund": Policy.load(release / "policies/calls.json")}
    shop = Shop("call", InMemorySaver(), tools=tools)
    assert (shop.pause()["confidence"], shop.paid) == (0, [])
