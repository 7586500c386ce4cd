"""A chat through the real clients: tokens, the result that follows them, and a second try."""

import asyncio
from functools import reduce
from operator import add

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, wrap_model_call
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver

from howsure import ConfidenceMiddleware
from tests.provider_server import Reply
from tests.scripts import THREAD, decide, says
from tests.shop import ASK, LOOK, gate, refund, resume
from tests.streams import as_asked

TEXT, WORDS = "It was forty dollars.", ["It", " was", " forty", " dollars."]
WAITING = "This answer is waiting for review."
LOOKING = Reply("Looking.", calls=[(LOOK["name"], LOOK["args"])])


@pytest.fixture(params=["openai", "anthropic"])
def build(request, server, shop):
    """The agent gives its replies in turn, and so do the samples of its calls."""

    def build(replies, *middleware, sample=None):
        replies = iter(replies)

        def respond(body):
            is_sample = "Reply in exactly" in str(body)
            reply = Reply(sample or says(TEXT, 60)) if is_sample else next(replies)
            return as_asked(request.param, body, reply)

        server.respond = respond
        model = server.client(request.param, stream_usage=True)
        return create_agent(model, shop.tools, middleware=middleware, checkpointer=InMemorySaver())

    return build


@pytest.fixture(params=["sync", "async"])
def chunks(request):
    """Return what the model is heard to say, also from the graphs inside the agent."""
    options = {"stream_mode": "messages", "subgraphs": True}

    async def collect(agent, given):
        return [item async for item in agent.astream(given, THREAD, **options)]

    def chunks(agent, given=ASK):
        is_sync = request.param == "sync"
        items = (
            agent.stream(given, THREAD, **options)
            if is_sync
            else asyncio.run(collect(agent, given))
        )
        return [message for _, (message, _) in items if message.type != "tool"]

    return chunks


def texts(messages):
    return [message.text for message in messages if message.text]


def sampling(method="support", **options):
    return ConfidenceMiddleware(method=method, **options)


def flagging(**options):
    return sampling(stream=True, on_low="flag", **options)


def last(agent):
    return agent.get_state(THREAD).values["messages"][-1]


@pytest.mark.parametrize(("threshold", "outcome"), [(0.5, "accepted"), (0.8, "flagged")])
def test_tokens_arrive_once_and_the_result_follows(build, chunks, threshold, outcome):
    agent = build([LOOKING, Reply(TEXT)], flagging(threshold=threshold))
    heard, reply = chunks(agent), last(agent)
    assert texts(heard) == ["Looking.", *WORDS]
    assert heard[-1].response_metadata == {"confidence": 0.6, "outcome": outcome}
    whole = reduce(add, [chunk for chunk in heard if chunk.id == reply.id])
    for message in (whole, reply):
        assert (message.text, message.response_metadata["outcome"]) == (TEXT, outcome)
        assert message.usage_metadata["total_tokens"] == 15
        assert message.additional_kwargs["turn_usage"]["total_tokens"] == 8 * 15


def test_the_first_token_comes_before_any_sample_is_asked_for(build, server):
    async def requests_by_then():
        agent = build([Reply(TEXT)], flagging())
        stream = agent.astream(ASK, THREAD, stream_mode="messages")
        return [len(server.requests) async for message, _ in stream if message.text]

    assert asyncio.run(requests_by_then())[0] == 1


def test_events_have_only_the_drafts_tokens_and_then_the_result(build):
    # With no temperature to set, samples use the agent's very model, which may stream.
    agent = build([Reply(TEXT)], flagging(method="support:temperature=none"))

    async def collect():
        return [event async for event in agent.astream_events(ASK, THREAD, version="v2")]

    events = asyncio.run(collect())
    tokens = [e["data"]["chunk"] for e in events if e["event"] == "on_chat_model_stream"]
    ends = [e for e in events if e["event"] == "on_chain_end" and e["name"] == "howsure-result"]
    assert texts(tokens) == WORDS
    assert [e["data"]["output"] for e in ends] == [{"confidence": 0.6, "outcome": "flagged"}]


def test_a_cut_off_reply_that_was_streamed_stays_and_is_flagged(build, chunks):
    agent = build([Reply(TEXT, finish="length")], flagging(threshold=0))
    heard = chunks(agent)
    assert texts(heard) == WORDS
    assert heard[-1].response_metadata == {"confidence": 0, "outcome": "flagged"}
    assert last(agent).text == TEXT


def test_an_empty_reply_gets_the_notice_and_one_result(build, chunks):
    heard = chunks(build([Reply("")], flagging(notices={"withheld": "Pardon ?"})))
    assert [m.text for m in heard if m.text or "outcome" in m.response_metadata] == ["Pardon ?"]


@pytest.mark.parametrize("order", [1, -1], ids=["outside", "inside"])
def test_a_redactor_still_keeps_tokens_off_the_stream(build, chunks, order):
    middleware = [PIIMiddleware("email", apply_to_output=True), flagging()][::order]
    (heard,) = chunks(build([Reply("Ask help@example.com")], *middleware))
    assert (heard.text, heard.response_metadata["outcome"]) == ("Ask [REDACTED_EMAIL]", "flagged")


def test_a_streamed_call_still_waits_and_its_text_is_not_repeated(build, chunks, shop):
    draft, *samples = (
        Reply("Paying now.", calls=[("issue_refund", refund(amount)["args"])])
        for amount in [4000] + [40] * 5
    )
    agent = build([draft, *samples, Reply(TEXT)], gate(stream=True))
    heard = chunks(agent)
    assert (texts(heard), shop.refunds) == (["Paying", " now.", WAITING], [])
    assert heard[-2].response_metadata == {"confidence": 0, "outcome": None}
    assert (texts(chunks(agent, resume("approve"))), shop.refunds) == (WORDS, [4000])


@pytest.mark.parametrize(("offered", "expected"), [(slice(1, None), WORDS), (slice(None), [TEXT])])
def test_a_turn_that_cannot_be_held_streams_unasked(build, offered, expected):
    narrow = wrap_model_call(lambda r, handler: handler(r.override(tools=r.tools[offered])))
    agent = build([Reply(TEXT)], narrow, gate())
    assert texts(m for m, _ in agent.stream(ASK, THREAD, stream_mode="messages")) == expected


def test_the_turns_usage_is_what_langchain_counts(build, run):
    agent = build([LOOKING, Reply(TEXT)], sampling(threshold=0.5))
    counter = UsageMetadataCallbackHandler()
    messages = run(agent, ASK, {**THREAD, "callbacks": [counter]})["messages"]
    (counted,) = counter.usage_metadata.values()
    assert messages[-1].additional_kwargs["turn_usage"] == {**counted, "calls": 8}
    assert sum(m.usage_metadata["total_tokens"] for m in messages if m.type == "ai") == 2 * 15


def test_roles_alternate_after_a_retry_and_nothing_of_ours_is_sent_back(build, server, chunks):
    replies = [LOOKING, Reply("It was free."), LOOKING, Reply(TEXT), Reply("Bye.")]
    agent = build(replies, sampling(retries=1, threshold=0.5))
    chunks(agent)
    assert texts(chunks(agent, decide("reject", message="Look again."))) == [TEXT]
    chunks(agent, {"messages": "Thanks."})
    *_, retried, later = (body["messages"] for body in server.requests if body.get("tools"))
    assert [m["role"] == "assistant" for m in retried] == [False, True] * 3 + [False]
    assert ("It was free." in str(retried[3]), "Look again." in str(retried[4])) == (True, True)
    assert [word for word in ("free", "again", "turn_usage", "outcome") if word in str(later)] == []
