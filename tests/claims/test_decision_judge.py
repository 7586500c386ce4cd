"""A decision model as the judge of claims."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver

from howsure import ConfidenceMiddleware, create_estimator, create_gate, fit_policy
from howsure.evals import evaluate
from howsure.testing import ScriptedChatModel, ScriptedDecisionModel, tool_call
from tests.scripts import THREAD

SURE = {"supported": 0.9, "unsupported": 0.1}
GROUNDED = {"question": "How long?", "context": "30 days.", "answer": "You have 30 days."}


def checker(script=SURE, model=None, version=None, **options):
    judge = ScriptedDecisionModel(script, version=version)
    return create_estimator(model, "claims", judge=judge, **options)


def test_the_source_is_the_passage_most_like_the_sentence(run):
    context = [Document("Postage is free.", id="post"), Document("Returns: 30 days.", id="back")]
    question = {"context": context, "answer": "Returns take 30 days. Postage is free."}
    claims = run(checker(), question).claims
    assert [claim.source_id for claim in claims[:2]] == ["back", "post"]
    assert run(checker(), {"context": context, "answer": "Quite so."}).claims[0].source is None


def test_a_sentence_scores_at_most_a_half_if_another_verdict_is_likelier():
    estimate = checker({"contradicted": 0.4, "supported": 0.3, "filler": 0.3}).invoke(GROUNDED)
    assert (estimate.confidence, estimate.claims[0].verdict) == (0.5, "contradicted")


def test_without_evidence_it_screens_and_then_checks_samples(run):
    def script(state, question):
        if "claim" in question.criteria:
            return {"Hello": "filler", "": "claim"}
        return SURE

    model = ScriptedChatModel("Hello! It is in Lyon.")
    estimate = run(checker(script, model, samples=2), "Where?")
    assert [claim.confidence for claim in estimate.claims] == [1, 0.9]
    assert [call.purpose for call in estimate.calls] == ["screen", "check", "check"]


@pytest.mark.parametrize(("unsupported", "score"), [(0.9, 0.9), (0.5, 0)])
def test_samples_decide_only_what_the_evidence_plainly_leaves_open(unsupported, score):
    script = {"Be brief": {"unsupported": unsupported, "contradicted": 1 - unsupported}, "": SURE}
    estimator = checker(script, ScriptedChatModel("It is in Lyon."), samples=2)
    asked = [SystemMessage("Be brief."), HumanMessage("Where?")]
    assert estimator.invoke(asked).confidence == score


def test_a_gate_with_no_policy_warns(caplog):
    create_gate(checker(), on_low="abstain")
    assert "Give the gate a policy" in caplog.text


def test_a_run_is_rescored_and_its_policy_holds_the_version(tmp_path):
    rows = ({**GROUNDED, "question": f"Order {n}?", "correct": True} for n in range(50))
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    judge = ScriptedDecisionModel(SURE, version="v1")
    run = evaluate(path, None, "claims", judge=judge, out=tmp_path / "run")
    assert {result.estimate.confidence for result in run.rescore("claims")} == {0.9}
    assert len(judge.calls) == 50
    policy = fit_policy(run)

    def outcome(**options):
        gate = create_gate(checker(**options), policy=policy, on_low="abstain")
        return gate.invoke(GROUNDED)["outcome"]

    assert [outcome(version="v1"), outcome(version="v2")] == ["accepted", "abstained"]
    with pytest.raises(ValueError, match="prompts"):
        outcome(version="v1", prompts={"verdict": "Is it so?"})


def test_an_agents_replies_are_checked_in_one_request_each(run):
    def look_up(order: int) -> str:
        """Look up an order."""
        if order == 2:
            return "There is no such order."
        return "It ships on Monday."

    def reply(call):
        last = call.messages[-1]
        if last.type == "human":
            return tool_call("look_up", order=int(last.text[-1]))
        return "It ships on Monday." if "Monday" in last.text else "It ships on Friday."

    judge = ScriptedDecisionModel({"Friday": "unsupported", "": SURE})
    gate = ConfidenceMiddleware(create_estimator(None, "claims", judge=judge))
    agent = create_agent(
        ScriptedChatModel(reply),
        [look_up],
        system_prompt="You help with orders.",
        middleware=[gate],
        checkpointer=InMemorySaver(),
    )
    assert run(agent, {"messages": "Order 1"}, THREAD)["messages"][-1].text == "It ships on Monday."
    assert "__interrupt__" in run(agent, {"messages": "Order 2"}, THREAD)
    assert len(judge.calls) == 2
