"""What checks a reply when the middleware is told nothing, and what counts as its evidence."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    before_model,
)
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from howsure import ConfidenceMiddleware, create_estimator, fit_policy
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call, verdicts
from tests.scripts import THREAD, says
from tests.shop import ASK, LOOK, gate, refund, resume, turn

FACTS = {"out": "The outward train is at 08:15.", "back": "The return train is at 18:50."}
RETURNS = "Returns are free for 30 days."


def train(leg: str) -> str:
    """Look up a leg of the trip."""
    return FACTS[leg]


def quoted(claim, passage):
    return float(claim in passage)


def last(run, model, system_prompt=None, **options):
    middleware = ConfidenceMiddleware(**{"on_low": "abstain", **options})
    agent = create_agent(model, system_prompt=system_prompt, middleware=[middleware])
    return run(agent, {"messages": "Can I return it?"})["messages"][-1]


@pytest.mark.parametrize("evidence", ["system prompt", "context"])
@pytest.mark.parametrize(
    ("verdict", "outcome"), [("supported", "accepted"), ("contradicted", "abstained")]
)
def test_a_reply_with_evidence_takes_one_more_call(run, evidence, verdict, outcome):
    model = ScriptedChatModel(verdicts({"Returns": verdict}, otherwise=RETURNS))
    given = (
        {"context": lambda _: [RETURNS]} if evidence == "context" else {"system_prompt": RETURNS}
    )
    assert last(run, model, **given).response_metadata["outcome"] == outcome
    assert len(model.calls) == 2


def test_a_reply_without_evidence_is_sampled(run):
    model = ScriptedChatModel({"Reply in exactly": says("Yes", 90), "": "Yes"})
    assert last(run, model).response_metadata["confidence"] == pytest.approx(0.9)
    assert len(model.calls) == 7


def test_a_structured_response_is_sampled_whatever_its_evidence():
    class Rule(BaseModel):
        days: int

    script = {"Reply in exactly": says('{"days": 30}', 90), "": tool_call("Rule", days=30)}
    agent = create_agent(
        ScriptedChatModel(script),
        system_prompt=RETURNS,
        response_format=Rule,
        middleware=[ConfidenceMiddleware()],
    )
    assert agent.invoke(ASK)["structured_response"] == Rule(days=30)


def test_another_judge_or_a_verifier_checks_it(run):
    model, judge = ScriptedChatModel(RETURNS), ScriptedChatModel(verdicts())
    for checker in ({"judge": judge}, {"verify": quoted}):
        assert last(run, model, RETURNS, **checker).text == RETURNS
    assert (len(model.calls), len(judge.calls)) == (2, 1)


def test_context_may_be_async_and_keeps_its_documents_ids(run):
    async def retrieve(request):
        assert request.messages[-1].text == "Can I return it?"
        return [Document("We ship on Mondays.", id="1"), Document(RETURNS, id="faq-7")]

    reply = last(run, ScriptedChatModel(RETURNS), context=retrieve, verify=quoted)
    assert [claim["source_id"] for claim in reply.response_metadata["claims"]] == ["faq-7"]


@pytest.mark.parametrize("context", [lambda _: [], lambda _: 1 / 0])
def test_a_retrieval_that_finds_nothing_or_fails_lets_nothing_through(run, context):
    model = ScriptedChatModel(
        verdicts(otherwise={"Reply in exactly": says(RETURNS, 99), "": RETURNS})
    )
    assert last(run, model, context=context).response_metadata["outcome"] == "abstained"
    assert len(model.calls) <= 2


LABELS = [True] * 200 + [False] * 50, [0.9] * 200 + [0.2] * 50


@pytest.mark.parametrize(
    ("verdict", "has_policy", "outcome", "calls"),
    [
        ("unsupported", False, "accepted", 12),
        ("contradicted", False, "abstained", 2),
        ("unsupported", True, "abstained", 2),
    ],
)
def test_what_a_context_leaves_open_goes_on_to_samples(run, verdict, has_policy, outcome, calls):
    checks = {"Mondays": f"Sentence 1: {verdict}", "": "Sentence 1: supported by 1"}
    model = ScriptedChatModel({"You check a reply": checks, "": RETURNS})
    policy = fit_policy(*LABELS, estimator=create_estimator(model, "claims"))
    reply = last(
        run, model, context=lambda _: "We ship on Mondays.", policy=policy if has_policy else None
    )
    assert (reply.response_metadata["outcome"], len(model.calls)) == (outcome, calls)


def test_a_policy_that_was_fitted_with_no_model_takes_none(run):
    policy = fit_policy(*LABELS, estimator=create_estimator(None, "claims", verify=quoted))
    reply = last(run, ScriptedChatModel(RETURNS), RETURNS, policy=policy, verify=quoted)
    assert reply.response_metadata["outcome"] == "accepted"


@pytest.mark.parametrize("method", ["claims", "cot", "support"])
def test_a_policy_brings_its_method(method):
    model = ScriptedChatModel(verdicts(otherwise={"Reply in exactly": says("Yes", 99), "": "Yes"}))
    estimator = create_estimator(model, method, **({"samples": 2} if method == "support" else {}))
    policy = fit_policy(*LABELS, estimator=estimator)
    reply = last(lambda agent, given: agent.invoke(given), model, RETURNS, policy=policy)
    assert reply.response_metadata["outcome"] == "accepted"
    assert len(model.calls) == {"claims": 2, "cot": 2, "support": 4}[method]


def trimming(name):
    if name == "summary":
        model = ScriptedChatModel("They asked about trains.")
        return SummarizationMiddleware(model, trigger=("messages", 5), keep=("messages", 2))
    return ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])


@pytest.mark.parametrize("name", ["summary", "editing"])
@pytest.mark.parametrize(
    ("said", "outcome"), [(FACTS["out"], "accepted"), ("It is at 9.", "abstained")]
)
def test_evidence_outlives_other_middleware(run, name, said, outcome):
    def reply(call):
        asked = call.messages[-1]
        if asked.type == "tool":
            return asked.text
        return tool_call("train", leg=asked.text) if asked.text in FACTS else said

    model = ScriptedChatModel(reply)
    both = [trimming(name), ConfidenceMiddleware(verify=quoted, on_low="abstain")]
    agent = create_agent(model, [train], middleware=both, checkpointer=InMemorySaver())
    for text in ("out", "back", "back", "Remind me when I leave?"):
        result = run(agent, {"messages": text}, THREAD)
    assert FACTS["out"] not in [m.text for m in model.calls[-1].messages if m.type == "tool"]
    assert result["messages"][-1].response_metadata["outcome"] == outcome


def test_evidence_that_is_summarised_after_a_restart_is_kept_with_its_id(run):
    @tool(response_format="content_and_artifact")
    def timetable() -> tuple:
        """Look up the train."""
        return FACTS["out"], [Document(FACTS["out"], id="out")]

    model = ScriptedChatModel([tool_call("timetable"), "It is at 9.", FACTS["out"]])
    saver = InMemorySaver()

    def agent(*others):
        middleware = [*others, ConfidenceMiddleware(verify=quoted, retries=1)]
        return create_agent(model, [timetable], middleware=middleware, checkpointer=saver)

    run(agent(), {"messages": "When?"}, THREAD)

    @before_model
    def summarise(state, runtime):
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("A summary.")]}

    rejection = Command(resume={"decisions": [{"type": "reject", "message": "Look again."}]})
    reply = run(agent(summarise), rejection, THREAD)["messages"][-1]
    assert [claim["source_id"] for claim in reply.response_metadata["claims"]] == ["out"]


def test_and_so_is_evidence_that_is_summarised_after_a_pause_in_a_tool(run):
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Go on?")

    @before_model
    def summarise(state, runtime):
        summary = {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("A summary.")]}
        return summary if state["messages"][-1].name == "confirm" else None

    model = ScriptedChatModel([tool_call("train", leg="out"), tool_call("confirm"), FACTS["out"]])
    both = [summarise, ConfidenceMiddleware(verify=quoted, on_low="abstain")]
    agent = create_agent(model, [train, confirm], middleware=both, checkpointer=InMemorySaver())
    run(agent, {"messages": "When?"}, THREAD)
    assert run(agent, Command(resume="Yes."), THREAD)["messages"][-1].text == FACTS["out"]


def shown(agent, given=ASK):
    chunks = agent.stream(given, THREAD, stream_mode="messages")
    return [message.text for message, _ in chunks if message.type != "tool" and message.text]


@pytest.mark.parametrize("call", [LOOK, refund(40)])
@pytest.mark.parametrize(
    ("text", "is_shown"), [("One moment.", True), ("You qualify for $500 back.", False)]
)
def test_text_beside_a_call_goes_out_only_if_it_passes(shop, call, text, is_shown):
    estimator = FakeEstimator(lambda question: float("$500" not in str(question.answer)))
    agent = shop.agent(turn(call, text=text), None, [gate(estimator=estimator, answers=True)])
    assert shown(agent) == [text] * is_shown + ["Done."]
    assert (text in repr(agent.get_state(THREAD).values["messages"])) == is_shown
    assert shop.looks or shop.refunds


def test_no_samples_are_drawn_for_such_text(shop):
    middleware = ConfidenceMiddleware(method="support", on_low="abstain")
    agent = shop.agent(turn(LOOK, text="One moment."), says("Done.", 99), [middleware])
    assert (shown(agent), len(shop.model.calls)) == (["Done."], 8)


def test_nor_for_what_the_system_prompt_leaves_open_of_it():
    script = {"You check": "Sentence 1: unsupported", "": turn(LOOK, text="I will look it up.")}
    model = ScriptedChatModel(script)

    @tool(LOOK["name"], return_direct=True)
    def look(**_: object) -> str:
        """Look it up."""
        return "A kettle."

    middleware = [ConfidenceMiddleware()]
    agent = create_agent(model, [look], system_prompt=RETURNS, middleware=middleware)
    assert (agent.invoke(ASK)["messages"][1].text, len(model.calls)) == ("", 2)


def test_text_that_a_reviewer_has_seen_goes_out_with_its_calls(shop):
    estimator = FakeEstimator(lambda question: float(question.answer == "Done."))
    agent = shop.unsure([gate(estimator=estimator, answers=True)], "You qualify.")
    agent.invoke(ASK, THREAD)
    assert shown(agent, resume("approve")) == ["You qualify.", "Done."]
