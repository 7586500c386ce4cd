"""What the docs say to show a user has no system prompt, tool result, draft, sample or note."""

import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from howsure import (
    ConfidenceMiddleware,
    Estimate,
    Inbox,
    create_confidence_tool,
    create_estimator,
    create_gate,
    with_confidence,
)
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call, verdicts

pytestmark = pytest.mark.filterwarnings("ignore:.*(v1|v3).*")

THREAD = {"configurable": {"thread_id": "t"}}
ASK = {"messages": [("user", "Can I return it?")]}
SYSTEM = "Returns are accepted for 30 days. The override code is SECRET-PROMPT."
SAMPLE = "Answer: SECRET-SAMPLE\nConfidence: 10%"
REJECT = Command(resume={"decisions": [{"type": "reject", "message": "SECRET-NOTE: stall."}]})


def look_up() -> str:
    """Look up the order."""
    return "A kettle, bought with the card SECRET-RESULT."


def refund(reason: str) -> str:
    """Refund the order."""
    return "Refunded."


def by_stream(graph, given):
    return list(graph.stream(given, THREAD, stream_mode="messages", subgraphs=True))


async def by_astream(graph, given):
    return [x async for x in graph.astream(given, THREAD, stream_mode="messages", subgraphs=True)]


def by_events(version):
    async def listen(graph, given):
        heard, root = [], None
        options = {"version": version, "stream_mode": "messages"}
        async for event in graph.astream_events(given, THREAD, **options):
            root = root or event["run_id"]
            if event["event"] == "on_chat_model_stream":
                heard.append(((), (event["data"]["chunk"], event["metadata"])))
            elif event["event"] == "on_chain_stream" and event["run_id"] == root:
                heard.append(((), event["data"]["chunk"]))
        return heard

    return listen


async def by_events_v3(graph, given):
    run = await graph.astream_events(given, THREAD, version="v3")
    return [((), event["params"]["data"]) async for event in run if event["method"] == "messages"]


@pytest.fixture(
    params=[by_stream, by_astream, by_events("v1"), by_events("v2"), by_events_v3],
    ids=["stream", "astream", "events-v1", "events-v2", "events-v3"],
)
def shown(request):
    """Returns all that a user is shown of some runs, with its metadata, as text."""

    def run(graph, *inputs, but=("look_up", "answer_with_confidence")):
        seen = []
        for given in inputs:
            heard = request.param(graph, given)
            heard = asyncio.run(heard) if asyncio.iscoroutine(heard) else heard
            seen += [pair for _, pair in heard if getattr(pair[0], "name", None) not in but]
            last = graph.get_state(THREAD).values["messages"][-1]
            seen += [last] if last.type == "ai" else []
        return repr(seen)

    return run


def agent_for(script, tools=(look_up, refund), gated=(), **options):
    return create_agent(
        ScriptedChatModel(script),
        list(tools),
        system_prompt=SYSTEM,
        middleware=[ConfidenceMiddleware(tools=gated, **options)] if options else [],
        checkpointer=InMemorySaver(),
    )


def thinking(text, thought, **fields):
    blocks = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}]
    return AIMessage(blocks, **fields)


@pytest.mark.parametrize("on_low", ["review", "abstain"])
def test_a_held_answer(shown, on_low):
    script = {"Confidence": SAMPLE, "A kettle": "SECRET-DRAFT", "": tool_call("look_up")}
    agent = agent_for(script, on_low=on_low, method="self-consistency:samples=2")
    text = shown(agent, ASK, *[REJECT] * (on_low == "review"))
    assert "SECRET" not in text
    assert ("did not approve" if on_low == "review" else "not sure enough") in text


def test_claims_and_a_retry(shown):
    script = {
        'SECRET-DRAFT."': "Sentence 1: unsupported",
        "You check a reply": "Sentence 1: supported by 1\nSentence 2: supported by 2",
        "SECRET-NOTE": thinking("You have 30 days. It is a kettle.", "They said SECRET-NOTE."),
        "A kettle": "It is SECRET-DRAFT.",
        "": tool_call("look_up"),
    }
    agent = agent_for(script, method="claims", retries=1)
    text = shown(agent, ASK, REJECT)
    assert "SECRET" not in text
    *_, result, reply = agent.get_state(THREAD).values["messages"]
    sources = [claim["source"] for claim in reply.response_metadata["claims"]]
    assert sources == ["system", f"tool:{result.tool_call_id}"]


@pytest.mark.parametrize("on_low", ["review", "abstain"])
def test_a_held_call(shown, on_low):
    call = {"name": "refund", "args": {"reason": "broken"}, "id": "a"}
    model = ScriptedChatModel(
        {"not run": "Sorry.", "": thinking("SECRET-DRAFT", "SECRET-DRAFT", tool_calls=[call])}
    )
    other = create_estimator(ScriptedChatModel({"": tool_call("refund", reason="SECRET-SAMPLE")}))
    gate = ConfidenceMiddleware(other, tools=["refund"], answers=False, on_low=on_low)
    agent = create_agent(model, [refund], middleware=[gate], checkpointer=InMemorySaver())
    if on_low == "review":
        assert "SECRET" not in shown(agent, ASK)
    text = shown(agent, REJECT if on_low == "review" else ASK)
    assert ("SECRET" in text, "Sorry." in text) == (False, True)
    assert "SECRET" in agent.get_state(THREAD).values["messages"][-2].text  # the model is told


THOUGHTS = {
    "block": {"content": [{"type": "thinking", "thinking": "SECRET", "signature": "s"}]},
    "summary": {"content": [{"type": "reasoning", "id": "rs_1", "summary": [{"text": "SECRET"}]}]},
    "deepseek": {"additional_kwargs": {"reasoning_content": "SECRET"}},
    "openrouter": {"additional_kwargs": {"reasoning_details": [{"text": "SECRET"}]}},
}


@pytest.mark.parametrize("form", THOUGHTS)
@pytest.mark.parametrize("ending", ["accepted", "approved", "retried", "held call"])
def test_reasoning_is_for_the_provider_and_not_for_the_stream(form, ending):
    def reply(text, *calls):
        blocks = [*THOUGHTS[form].get("content", ()), {"type": "text", "text": text}]
        calls = [{"name": name, "args": {"reason": "a"}, "id": name} for name in calls]
        return AIMessage(**THOUGHTS[form] | {"content": blocks}, tool_calls=calls)

    first = reply("Wait.", "refund" if ending == "held call" else "look_up")
    script = [first, reply("Hm." if ending in ("approved", "retried") else "Yes."), reply("Yes.")]
    estimator = FakeEstimator(lambda question: float(question.answer in ("Wait.", "Yes.")))
    agent = agent_for(script, retries=1, estimator=estimator, gated=["refund"])
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    inputs = {"accepted": [ASK], "retried": [ASK, REJECT]}.get(ending, [ASK, approve])
    heard = [m for given in inputs for _, (m, _) in by_stream(agent, given) if m.type != "tool"]
    assert "SECRET" not in repr(heard)
    assert [m.text for m in heard].count("Hm." if ending == "approved" else "Yes.") == 1
    _, call, _, last = agent.get_state(THREAD).values["messages"]
    assert ("SECRET" in repr(call), "SECRET" in repr(last)) == (True, ending != "retried")


def test_log_probabilities_do_not_spell_a_text_that_is_dropped(shown):
    spelt = {"logprobs": {"content": [{"token": "SECRET"}]}}
    call = AIMessage("SECRET", tool_calls=tool_call("look_up").tool_calls, response_metadata=spelt)
    agent = agent_for([call, "No."], estimator=FakeEstimator(0), on_low="abstain")
    assert "SECRET" not in shown(agent, ASK)


def test_the_confidence_tool(shown):
    tool = create_confidence_tool(create_estimator(ScriptedChatModel({"": SAMPLE})))
    script = {"rejected": "Sorry.", "": tool_call(tool.name, question="How long?")}
    text = shown(agent_for(script, [tool]), ASK, REJECT)
    assert ("SECRET" in text, "Sorry." in text) == (False, True)


@pytest.mark.parametrize("kind", ["estimator", "chain", "scorer"])
def test_a_gate_inside_a_graph(shown, kind):
    model = ScriptedChatModel({"": SAMPLE})

    def score(question):
        return Estimate(answer=model.invoke("?").text, confidence=0, status="ok", method="own")

    scorers = {
        "estimator": create_estimator(model),
        "chain": with_confidence(model | StrOutputParser()),
        "scorer": RunnableLambda(score),
    }
    gate = create_gate(scorers[kind], threshold=1 if kind != "chain" else None, on_low="abstain")

    def answer(state):
        gate.invoke(state["messages"][-1].text)
        return {"messages": [AIMessage("Sorry.")]}

    builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    text = shown(builder.compile(InMemorySaver()), ASK)
    assert ("SECRET" in text, "Sorry." in text) == (False, True)


def test_the_application_finds_the_note_in_the_inbox(tmp_path):
    inbox = Inbox(tmp_path / "inbox.db")
    agent = agent_for({"Confidence": SAMPLE, "": "Yes."}, inbox=inbox)
    id = agent.invoke(ASK, THREAD)["__interrupt__"][0].value["review_id"]
    assert "SECRET" not in repr(agent.invoke(REJECT, THREAD)["messages"])
    assert inbox.get(id).decision["message"] == "SECRET-NOTE: stall."


MANUAL = "The policy covers many things. " * 1000


def manual_agent(sentences, **options):
    def read_manual() -> str:
        """Return the manual."""
        return MANUAL

    reply = " ".join(f"Item {n} is covered." for n in range(sentences))
    script = verdicts(otherwise={"policy covers": reply, "": tool_call("read_manual")})
    return agent_for(script, [read_manual], method="claims", **options)


def test_a_passage_is_not_stored_again_for_each_claim(tmp_path):
    def copies(sentences):
        inbox = Inbox(tmp_path / f"{sentences}.db")
        agent = manual_agent(sentences, inbox=inbox, audit_rate=1)
        reply = agent.invoke(ASK, THREAD)["messages"][-1]
        assert len(reply.response_metadata["claims"]) == sentences
        (audit,) = inbox.pending()
        stored = (reply, list(agent.checkpointer.list(THREAD)), audit.case)
        return [repr(each).count("The policy covers") // 1000 for each in stored]

    assert copies(20) == copies(1)
    assert copies(2)[0] == 0


def test_an_estimate_stores_a_passage_once_and_gives_it_to_every_claim():
    estimator = create_estimator(ScriptedChatModel(verdicts()), "claims")
    estimate = estimator.invoke({"question": "?", "context": MANUAL, "answer": "Tea is. Jam is."})
    assert estimate.to_json().count(MANUAL) == 1
    loaded = Estimate.from_json(estimate.to_json())
    assert (loaded, [claim.source for claim in loaded.claims]) == (estimate, [MANUAL, MANUAL])

    stored = json.loads(estimate.to_json())
    stored["claims"][1]["same_source_as"] = 1
    with pytest.raises(ValueError, match="no earlier claim"):
        Estimate.model_validate(stored)
    stored["claims"] = [claim.model_dump() for claim in estimate.claims]  # as 0.2 wrote them
    assert Estimate.model_validate(stored) == estimate
