"""The middleware with `method="claims"`: what a turn costs, and what counts as evidence."""

import re

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from howsure import ConfidenceMiddleware, create_estimator
from howsure.evals import fit_policy
from howsure.testing import ScriptedChatModel, tool_call
from tests.scripts import THREAD, decide
from tests.shop import ASK, LOOK, refund, turn


def judge(call):
    """A sentence with an amount is a claim, which any passage that has the amount supports."""
    passages = re.findall(r"(?m)^Passage (\d+).* says (.*)", call.prompt)

    def verdict(sentence):
        if not (amount := re.search(r"\$\d+\b", sentence)):
            return "filler"
        found = (f"supported by {n}" for n, text in passages if f'{amount[0]}"' in text)
        return next(found, "unsupported" if passages else "claim")

    sentences = re.findall(r"(?m)^Sentence (\d+) says (.*)", call.prompt)
    return "\n".join(f"Sentence {number}: {verdict(text)}" for number, text in sentences)


@pytest.fixture
def chat(shop, run):
    def start(replies, samples=(), **options):
        def script(call):
            if "Sentence <number>" in call.prompt:
                return judge
            return replies if call.sample is None else samples

        def say(given):
            before = len(model.calls)
            result = run(agent, {"messages": given} if isinstance(given, str) else given, THREAD)
            return result["messages"][-1], len(model.calls) - before

        model = ScriptedChatModel(script)
        gate = ConfidenceMiddleware(method="claims", **options)
        agent = create_agent(model, shop.tools, middleware=[gate], checkpointer=InMemorySaver())
        return say

    return start


def test_each_kind_of_turn_adds_one_call(chat):
    say = chat(["Hello!", turn(LOOK), "Thanks. It was $40.", "You are welcome!", "Yes, $40."])
    turns = [say(text) for text in ("Hi", "What did order 7 cost?", "Thank you", "Really?")]
    assert [(reply.response_metadata["outcome"], calls) for reply, calls in turns] == [
        ("accepted", own + 1) for own in (1, 2, 1, 1)
    ]
    for reply, calls in turns[1::2]:  # the last rests on the result of an earlier turn
        assert reply.response_metadata["claims"][-1]["source"].startswith("tool:")
        assert reply.additional_kwargs["turn_usage"]["calls"] == calls


def test_one_unsupported_sentence_holds_the_reply_and_is_marked(chat):
    say = chat([turn(LOOK), "It was $40. Shipping was $5."])
    assert say(ASK)[0].response_metadata == {"outcome": None}
    reply, calls = say(decide("approve"))
    marks = {claim["text"]: claim["confidence"] for claim in reply.response_metadata["claims"]}
    assert (marks, calls) == ({"It was $40.": 1, "Shipping was $5.": 0}, 0)


def test_a_reviewers_message_is_no_evidence(chat):
    say = chat([turn(LOOK), "Shipping was $5.", "Shipping was $6."], retries=1)
    say(ASK)
    reply, calls = say(decide("reject", message="Shipping was $6"))
    assert (reply.response_metadata, calls) == ({"outcome": None}, 2)


@pytest.mark.parametrize(("sampled", "paid"), [(40, [40]), (4000, [])])
def test_gated_tools_are_sampled_beside_it(chat, shop, sampled, paid):
    say = chat([turn(refund(40)), "Done!"], turn(refund(sampled)), tools=["issue_refund"])
    assert (say(ASK)[1], shop.refunds) == (1 + 5 + 2 * len(paid), paid)


def policy_for(method, **options):
    estimator, labels = create_estimator(ScriptedChatModel(""), method), [1] * 200 + [0] * 50
    return fit_policy(labels, labels, max_error=0.1, estimator=estimator, **options)


@pytest.mark.parametrize("method", ["support", "claims"])
def test_a_tools_policy_holds_whichever_method_scores_the_answers(chat, shop, method):
    tools = {"issue_refund": policy_for(method, tool_calls=True)}
    chat([turn(refund(40)), "Done!"], turn(refund(40)), tools=tools)(ASK)
    assert shop.refunds == [40]


def test_a_policy_has_to_be_for_the_method(chat):
    reply, _ = chat(["Hello!"], policy=policy_for("claims"))("Hi")
    assert reply.response_metadata["calibrated_confidence"] > 0.9
    with pytest.raises(ValueError, match="method was 'support' and is now 'claims'"):
        chat(["Hello!"], policy=policy_for("support"))("Hi")


def test_a_structured_response_is_refused_with_the_reason():
    class Receipt(BaseModel):
        paid: int

    agent = create_agent(
        ScriptedChatModel(tool_call("Receipt", paid=40)),
        middleware=[ConfidenceMiddleware(method="claims", on_low="flag")],
        response_format=ToolStrategy(Receipt),
    )
    with pytest.raises(ValueError, match="'claims' scores text"):
        agent.invoke(ASK)
