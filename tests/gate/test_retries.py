"""After a rejection with a message, the agent may answer again."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel

from howsure import ConfidenceMiddleware, Inbox
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call
from tests.scripts import THREAD, decide
from tests.shop import ASK, LOOK, refund, turn

NOTE = "See {policy} 4."
SEND_BACK = decide("reject", message=NOTE)
REJECTED = "A reviewer did not approve my answer, so I cannot give it."


def sure_of(*answers):
    return FakeEstimator(lambda question: 0.9 if question.answer in answers else 0.3)


def build(script, estimator, tools=(), before=(), saver=None, response_format=None, **options):
    model = ScriptedChatModel(script)
    middleware = [*before, ConfidenceMiddleware(estimator, **{"retries": 1, **options})]
    saver = saver or InMemorySaver()
    return model, create_agent(
        model, tools, middleware=middleware, checkpointer=saver, response_format=response_format
    )


def held(result):
    (pause,) = result["__interrupt__"]
    return pause.value["action_requests"][0]["args"]


def test_only_the_model_hears_the_reviewer(shop, run):
    estimator = sure_of("$40")
    model, agent = build([turn(LOOK), "$4000", "$40"], estimator, shop.tools)
    run(agent, ASK, THREAD)
    messages = run(agent, SEND_BACK, THREAD)["messages"]
    assert [m.text for m in messages] == ["Refund order 7.", "", "$40", "$40"]
    assert (messages[-1].response_metadata["outcome"], shop.looks) == ("accepted", [7])
    *_, draft, feedback = model.calls[-1].messages
    assert (draft.text, feedback.type, NOTE in feedback.text) == ("$4000", "human", True)
    first, second = estimator.questions
    assert (second.question, second.context) == (first.question, [])
    assert NOTE not in str(messages)
    assert messages[-1].additional_kwargs["turn_usage"]["calls"] == 3


@pytest.mark.parametrize(
    ("retries", "decision"),
    [(0, SEND_BACK), (1, decide("reject")), (1, decide("reject", message=" "))],
)
def test_no_retry_by_default_or_without_a_message(retries, decision):
    model, agent = build(["$4000"], sure_of(), retries=retries)
    agent.invoke(ASK, THREAD)
    assert (agent.invoke(decision, THREAD)["messages"][-1].text, len(model.calls)) == (REJECTED, 1)


def test_the_bound_survives_a_restart_and_is_for_one_turn(tmp_path):
    def anew(draft, given):
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            model, agent = build(draft, sure_of(), saver=saver, retries=2)
            return agent.invoke(given, THREAD), model.calls

    anew("one", ASK)
    assert held(anew("two", SEND_BACK)[0])["answer"] == "two"
    result, (call,) = anew("three", decide("reject", message="Still wrong."))
    assert (held(result)["answer"], held(result)["question"]) == ("three", "Refund order 7.")
    assert [m.text for m in call.messages[1::2]] == ["one", "two"]
    assert [NOTE in m.text for m in call.messages[2::2]] == [True, False]
    result, calls = anew("four", SEND_BACK)
    assert ([m.text for m in result["messages"][1:]], calls) == ([REJECTED], [])
    assert NOTE not in anew("five", {"messages": "And order 8?"})[1][0].prompt
    assert held(anew("six", SEND_BACK)[0])["answer"] == "six"


def test_the_rejected_answer_does_not_pass_on_a_second_draw():
    _, agent = build(["Forty dollars", "forty dollars."], sure_of("forty dollars."))
    agent.invoke(ASK, THREAD)
    assert held(agent.invoke(SEND_BACK, THREAD))["answer"] == "forty dollars."


def test_a_second_draft_is_never_skipped():
    _, agent = build(["$4000", "Lots"], sure_of(), answers=lambda draft: "$" in draft.text)
    agent.invoke(ASK, THREAD)
    assert held(agent.invoke(SEND_BACK, THREAD))["answer"] == "Lots"


def test_a_call_in_a_second_try_is_sampled_with_the_message_and_shown_without(shop, tmp_path):
    estimator, inbox = sure_of(), Inbox(tmp_path / "inbox.db")
    model = ScriptedChatModel(["No.", turn(refund(40))])
    gate = ConfidenceMiddleware(estimator, tools=["issue_refund"], retries=1, inbox=inbox)
    agent = create_agent(model, shop.tools, middleware=[gate], checkpointer=InMemorySaver())
    agent.invoke(ASK, THREAD)
    agent.invoke(SEND_BACK, THREAD)
    assert NOTE in estimator.questions[-1].text
    assert ([review.question for review in inbox.pending()], shop.refunds) == (
        ["Refund order 7."],
        [],
    )


def test_the_message_reaches_the_model_after_the_history_was_rewritten():
    summary = wrap_model_call(
        lambda r, handler: handler(
            r.override(messages=[r.messages[0].model_copy(update={"id": "s"})])
        )
    )
    model, agent = build(["$4000", "$40"], sure_of("$40"), before=[summary])
    agent.invoke(ASK, THREAD)
    agent.invoke(SEND_BACK, THREAD)
    assert [m.type for m in model.calls[-1].messages] == ["human", "ai", "human"]


class Receipt(BaseModel):
    paid: int


def test_a_structured_response(run):
    script = [tool_call("Receipt", paid=4000), tool_call("Receipt", paid=40)]
    estimator = sure_of(Receipt(paid=40))
    model, agent = build(script, estimator, response_format=ToolStrategy(Receipt))
    run(agent, ASK, THREAD)
    assert run(agent, SEND_BACK, THREAD)["structured_response"] == Receipt(paid=40)
    assert model.calls[-1].messages[1].text == '{"paid": 4000}'


def test_through_the_inbox(tmp_path):
    inbox = Inbox(tmp_path / "inbox.db")
    _, agent = build(["$4000", "$40"], sure_of(), inbox=inbox)
    agent.invoke(ASK, THREAD)
    for answer, decision in (("$4000", {"type": "reject", "message": NOTE}), ("$40", "approve")):
        (review,) = inbox.pending()
        inbox.decide(review.id, decision)
        (resumed,) = inbox.apply(agent)
        assert (review.answer, resumed.review.status) == (answer, "applied")
    assert [m.text for m in resumed.result["messages"]] == ["Refund order 7.", "$40"]
    assert [row["correct"] for row in inbox.export()] == [False, True]
