"""The middleware's method, notices, claims, usage and traces."""

from hashlib import sha256
from unittest.mock import MagicMock

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, PIIMiddleware, wrap_model_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import Client

from howsure import ConfidenceMiddleware, create_estimator
from howsure._core.estimate import Claim
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.scripts import THREAD, decide, edit, says

ASK = {"messages": "What is the capital of Peru?"}
NOTICES = {"waiting": "Un instant {0}…", "rejected": "Refusé {x}.", "withheld": "Je ne sais pas {"}


def agent_for(model, *args, before=(), **options):
    model = model if isinstance(model, ScriptedChatModel) else ScriptedChatModel(model)
    middleware = [*before, ConfidenceMiddleware(*args, **options)]
    return create_agent(model, middleware=middleware, checkpointer=InMemorySaver())


def lima(percent):
    return ScriptedChatModel({"Reply in exactly": says("Lima", percent), "": "Lima"})


def last(result):
    return result["messages"][-1]


@pytest.mark.parametrize("method", ["support:samples=2", "support:samples=2:judge=true"])
def test_a_method_runs_on_the_model_that_the_agent_ends_up_with(method, run):
    spare = lima(90)
    agent = agent_for(OSError(), method=method, before=[ModelFallbackMiddleware(spare)])
    assert last(run(agent, ASK, THREAD)).response_metadata["outcome"] == "accepted"
    assert len(spare.calls) == 1 + 3


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"method": "support", "estimator": FakeEstimator()}, "not both"),
        ({"method": "clams"}, "unknown method 'clams'"),
        ({"method": "support:samples=0"}, "samples must be"),
        ({"method": 3}, "method must be text"),
        ({"stream": True}, "on_low='review' could not hold it back"),
        ({"stream": True, "on_low": "abstain", "answers": bool}, "could not hold it back"),
        ({"stream": "no", "on_low": "flag"}, "True or False"),
        ({"retries": -1}, "retries must be a whole number from 0"),
        ({"retries": 1, "on_low": "flag"}, "none is reviewed"),
        ({"retries": 1, "answers": False, "tools": ["pay"]}, "none is reviewed"),
        ({"notices": {"held": "Wait."}}, "use one of waiting, rejected, withheld"),
        ({"notices": {"waiting": " "}}, "not blank"),
        ({"notices": "Wait."}, "notices is a dict"),
    ],
)
def test_a_mistake_in_the_options_shows_at_once(options, error):
    with pytest.raises((ValueError, TypeError), match=error):
        ConfidenceMiddleware(**options)


def test_the_notices_of_a_review_can_be_replaced(run):
    agent = agent_for(lima(30), notices=NOTICES)
    assert last(run(agent, ASK, THREAD)).text == NOTICES["waiting"]
    assert last(run(agent, decide("reject"), THREAD)).text == NOTICES["rejected"]


@pytest.mark.parametrize(("draft", "on_low"), [("Lima", "abstain"), ("", "abstain"), ("", "flag")])
def test_the_withheld_notice_covers_every_reply_that_is_not_given(draft, on_low):
    agent = agent_for(draft, FakeEstimator(0.3), on_low=on_low, notices=NOTICES)
    assert last(agent.invoke(ASK, THREAD)).text == NOTICES["withheld"]


def test_a_notice_that_is_left_out_stays():
    agent = agent_for(lima(30), notices={"rejected": "No."})
    assert last(agent.invoke(ASK, THREAD)).text == "This answer is waiting for review."


def by_line(confidence):
    """An estimator for which each line of an answer is a claim."""

    def with_claims(estimate):
        text = estimate.answer
        places = [(text.index(line), line) for line in text.splitlines()]
        claims = [
            Claim(text=line, start=at, end=at + len(line), confidence=confidence, source="atlas")
            for at, line in places
        ]
        return estimate.model_copy(update={"claims": claims})

    return FakeEstimator(confidence) | RunnableLambda(with_claims)


def marked(message):
    return [
        message.text[c["start"] : c["end"]] for c in message.response_metadata.get("claims", ())
    ]


@pytest.mark.parametrize("options", [{}, {"stream": True, "on_low": "flag"}])
@pytest.mark.parametrize(
    "draft",
    [
        "\n Lima.\nBy the sea.",
        "<think>Lima.</think>\nLima.\nBy the sea.",
        AIMessage([{"type": "text", "text": " Lima.\n"}, {"type": "text", "text": "By the sea."}]),
    ],
)
def test_claims_point_into_the_text_that_is_released(draft, options):
    reply = last(agent_for(draft, by_line(0.9), **options).invoke(ASK, THREAD))
    assert marked(reply) == ["Lima.", "By the sea."]
    assert (
        reply.response_metadata["claims"][0]["source"]
        == f"sha256:{sha256(b'atlas').hexdigest()[:16]}"
    )


@pytest.mark.parametrize(
    ("decision", "claims"),
    [(decide("approve"), ["Lima."]), (edit("Lima. Yes."), []), (decide("reject"), [])],
)
def test_only_the_draft_itself_carries_its_claims(decision, claims):
    agent = agent_for("Lima.", by_line(0.3))
    assert "Lima" not in str(last(agent.invoke(ASK, THREAD)))
    assert marked(last(agent.invoke(decision, THREAD))) == claims


@pytest.mark.parametrize("confidence", [0.3, 0.9])
@pytest.mark.parametrize(("draft", "claims"), [("Ask help@example.com", []), ("Ask.", ["Ask."])])
def test_claims_do_not_undo_a_redaction(confidence, draft, claims, run):
    pii = PIIMiddleware("email", apply_to_output=True)
    agent = agent_for(draft, by_line(confidence), before=[pii])
    inputs = [ASK, decide("approve")][: 1 + (confidence < 0.8)]
    heard = [m for given in inputs for m, _ in agent.stream(given, THREAD, stream_mode="messages")]
    assert (len([m for m in heard if m.text]), "help@" in str(heard)) == (len(inputs), False)
    *_, result = [run(agent, given, THREAD) for given in inputs]
    assert (marked(last(result)), "help@" in str(result)) == (claims, False)


@pytest.mark.parametrize(("draft", "claims"), [("Ask help@example.com", []), ("Ask.", ["Ask."])])
@pytest.mark.parametrize("is_copy", [True, False])
async def test_claims_are_streamed_only_once_a_custom_redactor_is_done(draft, claims, is_copy):
    @wrap_model_call
    async def redact(request, handler):
        (reply,) = (await handler(request)).result
        kept = reply.response_metadata if is_copy else {}
        return AIMessage(reply.text.replace("help@", ""), response_metadata=kept)

    agent = agent_for(draft, by_line(0.9), before=[redact])
    reply, *rest = [m async for m, _ in agent.astream(ASK, THREAD, stream_mode="messages")]
    assert "help@" not in str([reply, rest])
    told = [(m.id, claim["text"]) for m in rest for claim in m.response_metadata["claims"]]
    assert told == [(reply.id, text) for text in claims]
    assert marked(last(agent.get_state(THREAD).values)) == claims


def used(calls):
    return sum(len(call.prompt.split()) for call in calls)


@pytest.mark.parametrize("decision", [decide("approve"), edit("Cusco"), decide("reject")])
def test_usage_covers_an_escalation_outlasts_a_review_and_starts_anew(decision, run):
    model, stronger = lima(30), lima(50)
    agent = agent_for(model, escalate=create_estimator(stronger, samples=2))
    for _ in range(2):
        before = [len(model.calls), len(stronger.calls)]
        run(agent, ASK, THREAD)
        reply = last(run(agent, decision, THREAD))
        calls = [*model.calls[before[0] :], *stronger.calls[before[1] :]]
        usage = reply.additional_kwargs["turn_usage"]
        assert (usage["calls"], usage["input_tokens"]) == (1 + 6 + 3, used(calls))
        assert reply.usage_metadata["input_tokens"] == used(calls[:1])


def test_a_reply_that_is_skipped_costs_only_itself():
    model = lima(30)
    reply = last(agent_for(model, answers=lambda draft: len(draft.text) > 9).invoke(ASK, THREAD))
    assert (len(model.calls), reply.additional_kwargs["turn_usage"]["calls"]) == (1, 1)
    assert reply.response_metadata == {}


class Results(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chain_start(self, serialized, inputs, *, metadata, **kwargs):
        if "howsure_outcome" in metadata:
            self.seen.append((metadata["howsure_confidence"], metadata["howsure_outcome"]))


def test_a_callback_hears_each_outcome_once(run):
    agent = agent_for(["Cusco", "Quito"], FakeEstimator(0.3), retries=1)
    config = {**THREAD, "callbacks": [results := Results()]}
    for given in (ASK, decide("reject", message="No."), edit("Lima")):
        run(agent, given, config)
    assert results.seen == [(0.3, each) for each in ("waiting", "rejected", "waiting", "edited")]


def test_a_callback_hears_of_a_gated_call(shop):
    agent, config = shop.unsure(), {**THREAD, "callbacks": [results := Results()]}
    for given in (ASK, decide("approve")):
        agent.invoke(given, config)
    assert results.seen == [(0, "waiting"), (0, "approved")]


@pytest.mark.parametrize(
    ("percent", "outcomes"), [(90, ["accepted"]), (30, ["waiting", "approved"])]
)
def test_the_root_of_a_trace_gets_the_result(run, percent, outcomes):
    client, agent = MagicMock(spec=Client), agent_for(lima(percent))
    config = {**THREAD, "callbacks": [LangChainTracer(client=client)], "metadata": {"shop": "a"}}
    for given, _ in zip((ASK, decide("approve")), outcomes, strict=False):
        run(agent, given, config)
    updates = [call.kwargs for call in client.update_run.call_args_list]
    roots = [update["extra"]["metadata"] for update in updates if not update["parent_run_id"]]
    assert [(m["howsure_confidence"], m["howsure_outcome"], m["shop"]) for m in roots] == [
        (percent / 100, outcome, "a") for outcome in outcomes
    ]
    assert config["metadata"] == {"shop": "a"}
