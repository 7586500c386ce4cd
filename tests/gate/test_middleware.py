import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, after_model
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from howsure import ConfidenceMiddleware, create_estimator
from howsure.testing import ScriptedChatModel, tool_call
from tests.scripts import THREAD, decide, edit, says

ASK = {"messages": "How is Oslo?"}


@pytest.fixture
def lookups():
    return []


@pytest.fixture
def build(lookups):
    def weather(city: str) -> str:
        """Look up the weather."""
        lookups.append(city)
        return "flakes"

    def build(sample, draft="Snow", **options):
        script = {
            "Reply in exactly": sample,
            "flakes": draft,
            "": tool_call("weather", city="Oslo"),
        }
        model = ScriptedChatModel(script)
        agent = create_agent(
            model,
            [weather],
            system_prompt="You report the weather.",
            middleware=[
                ConfidenceMiddleware(
                    **options if "estimator" in options else {"method": "support", **options}
                )
            ],
            checkpointer=InMemorySaver(),
        )
        return agent, model

    return build


@pytest.fixture(params=["sync", "async"])
def streamed(request):
    """Return the messages that a run streams, from the agent and from every graph inside it."""
    options = {"stream_mode": "messages", "subgraphs": True}

    async def collect(agent, given):
        return [message async for _, (message, _) in agent.astream(given, THREAD, **options)]

    if request.param == "async":
        return lambda agent, given: asyncio.run(collect(agent, given))
    return lambda agent, given: [m for _, (m, _) in agent.stream(given, THREAD, **options)]


def test_an_accepted_answer_is_streamed_once_with_its_confidence(build, lookups, streamed):
    agent, model = build(says("snow", 90))
    messages = streamed(agent, ASK)
    assert [message.text for message in messages] == ["", "flakes", "Snow"]
    assert messages[-1].response_metadata == {"confidence": 0.9, "outcome": "accepted"}
    assert (lookups, len(model.calls)) == (["Oslo"], 8)
    for sample in model.calls[2:]:
        assert (sample.tools, "flakes" in sample.prompt, "Snow" in sample.prompt) == (
            [],
            True,
            False,
        )
        assert "You report the weather." in sample.prompt


@pytest.mark.parametrize(
    ("decision", "outcome", "text"),
    [
        (decide("approve"), "approved", "Snow"),
        (edit("Sleet"), "edited", "Sleet"),
        (decide("respond", message="Look outside."), "responded", "Look outside."),
        (
            decide("reject"),
            "rejected",
            "A reviewer did not approve my answer, so I cannot give it.",
        ),
    ],
)
def test_a_draft_waits_unseen_for_its_review(build, lookups, streamed, decision, outcome, text):
    agent, model = build(says("snow", 30))
    assert "snow" not in str(streamed(agent, ASK)).lower()
    (interrupt,) = agent.get_state(THREAD).interrupts
    assert interrupt.value["action_requests"][0]["args"]["answer"] == "Snow"
    last = streamed(agent, decision)[-1]
    assert (last.text, last.response_metadata) == (text, {"confidence": 0.3, "outcome": outcome})
    history = agent.get_state(THREAD).values["messages"]
    assert [message.text for message in history] == ["How is Oslo?", "", "flakes", text]
    assert (lookups, len(model.calls)) == (["Oslo"], 8)


def test_a_model_that_streams_tokens_leaks_none(streamed):
    model = GenericFakeChatModel(messages=iter(["It will hail today"]))
    estimator = create_estimator(ScriptedChatModel(says("Rain", 90)), judge=False)
    agent = create_agent(model, middleware=[ConfidenceMiddleware(estimator, on_low="abstain")])
    assert [m.text for m in streamed(agent, ASK)] == [
        "I am not sure enough of the answer to give it."
    ]


def test_flag(build, run):
    last = run(build(says("snow", 30), on_low="flag")[0], ASK, THREAD)["messages"][-1]
    assert (last.text, last.response_metadata["outcome"]) == ("Snow", "flagged")


@pytest.mark.parametrize(
    ("sample", "draft"),
    [
        (ConnectionError("down"), "Snow"),
        (says("snow", 90), ""),
        (says("snow", 90), "<think>Hail</think>"),
        (says("snow", 90), AIMessage("Snow", response_metadata={"finish_reason": "length"})),
    ],
)
def test_an_outage_or_a_broken_draft_never_passes(build, sample, draft, run):
    assert "__interrupt__" in run(build(sample, draft, threshold=0)[0], ASK, THREAD)


@pytest.mark.parametrize(("finish", "outcome"), [("stop", "accepted"), ("length", "abstained")])
def test_a_cached_draft_is_scored_like_a_fresh_one(finish, outcome, run):
    draft = AIMessage("Snow", response_metadata={"finish_reason": finish})
    model = ScriptedChatModel({"Reply in exactly": says("snow", 90), "": draft})
    model.cache = InMemoryCache()
    agent = create_agent(model, middleware=[ConfidenceMiddleware(on_low="abstain")])
    outcomes = [run(agent, ASK)["messages"][-1].response_metadata["outcome"] for _ in range(2)]
    assert outcomes == [outcome, outcome]
    drafts = [call for call in model.calls if "Reply in exactly" not in call.prompt]
    assert len(drafts) == 1


def test_the_user_moves_on_without_waiting(build):
    agent, _ = build({"Thanks": says("snow", 90), "": says("snow", 30)})
    agent.invoke(ASK, THREAD)
    result = agent.invoke({"messages": "Thanks, and now?"}, THREAD)
    assert "__interrupt__" not in result
    assert [m.text for m in result["messages"][3:]] == ["Thanks, and now?", "Snow"]
    assert list(result) == ["messages"]


def test_review_without_a_checkpointer_is_a_clear_error():
    model = ScriptedChatModel({"Reply in exactly": says("snow", 30), "": "Snow"})
    with pytest.raises(ValueError, match="give checkpointer="):
        create_agent(model, middleware=[ConfidenceMiddleware()]).invoke(ASK)


def test_other_middleware_sees_what_is_released():
    text = "Write to help@example.com"
    model = ScriptedChatModel({"Reply in exactly": says(text, 30), "": text})

    @after_model
    def sign(state, runtime):
        return {"messages": [AIMessage(f"Signed: {state['messages'][-1].text}")]}

    for order, signed in ((1, text), (-1, "This answer is waiting for review.")):
        middleware = [sign, ConfidenceMiddleware()][::order]
        agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
        assert "__interrupt__" in agent.invoke(ASK, THREAD)
        texts = {
            message.text for message in agent.invoke(decide("approve"), THREAD)["messages"][1:]
        }
        assert texts == {text, f"Signed: {signed}"}


def test_an_earlier_reply_is_not_taken_for_a_broken_draft(build):
    agent, _ = build(says("snow", 90), "")
    result = agent.invoke({"messages": [("user", "flakes"), ("ai", "Earlier")]}, THREAD)
    assert result["__interrupt__"][0].value["action_requests"][0]["args"]["answer"] is None


def test_a_chain_that_loses_the_draft_cannot_vouch_for_it(build, run):
    retrieve = RunnableLambda(lambda asked: {"question": asked.question, "context": "It rains."})
    estimator = retrieve | create_estimator(ScriptedChatModel(says("Rain", 90)), "cot")
    with pytest.raises(ValueError, match="scored another answer"):
        run(build("", estimator=estimator)[0], ASK, THREAD)


def test_an_abandoned_review_does_not_answer_a_later_question(run):
    model = ScriptedChatModel({"Reply in exactly": says("snow", 30), "now": OSError(), "": "Snow"})
    middleware = [ModelRetryMiddleware(max_retries=0), ConfidenceMiddleware()]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    run(agent, ASK, THREAD)
    assert "__interrupt__" not in run(agent, {"messages": "And now?"}, THREAD)


def test_a_tools_artifact_may_be_any_object():
    @tool(response_format="content_and_artifact")
    def radar():
        """Look at the radar."""
        return "flakes", object()

    script = {"Reply in exactly": says("snow", 90), "flakes": "Snow", "": tool_call("radar")}
    agent = create_agent(
        ScriptedChatModel(script), [radar], middleware=[ConfidenceMiddleware(method="support")]
    )
    assert agent.invoke(ASK)["messages"][-1].response_metadata["outcome"] == "accepted"


def test_an_estimator_is_checked_at_once():
    with pytest.raises(ValueError, match=r"must be 0\.9"):
        ConfidenceMiddleware(create_estimator(ScriptedChatModel(""), early_stop=0.9))
