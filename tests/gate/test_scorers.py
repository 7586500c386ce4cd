"""Any runnable that returns an `Estimate` can be a gate's scorer."""

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from starlette.testclient import TestClient

from howsure import (
    ConfidenceMiddleware,
    Estimate,
    Inbox,
    create_confidence_tool,
    create_gate,
    fit_policy,
)
from howsure.testing import ScriptedChatModel
from tests.private import create_app
from tests.scripts import THREAD
from tests.shop import ASK, gate, resume


def scorer(confidence, **fields):
    def score(question):
        answer = "Lima" if question.answer is None else question.answer
        return Estimate(**{"answer": answer, "confidence": confidence, **fields})

    return RunnableLambda(score)


def policy(**options):
    return fit_policy([True] * 200 + [False] * 50, [0.95] * 200 + [0.2] * 50, **options)


SCORES = pytest.mark.parametrize(("score", "outcome"), [(0.99, "accepted"), (0.5, "abstained")])


@SCORES
def test_in_a_gate(run, score, outcome):
    assert run(create_gate(scorer(score), on_low="abstain"), "Which?")["outcome"] == outcome


@SCORES
def test_in_the_tool(run, score, outcome):
    tool = create_confidence_tool(scorer(score), on_low="abstain")
    call = {"type": "tool_call", "id": "1", "name": tool.name, "args": {"question": "Which?"}}
    assert run(tool, call).artifact["outcome"] == outcome


@SCORES
def test_on_a_reply(run, score, outcome):
    middleware = ConfidenceMiddleware(scorer(score), on_low="abstain")
    result = run(create_agent(ScriptedChatModel("Cusco"), middleware=[middleware]), ASK)
    assert result["messages"][-1].response_metadata["outcome"] == outcome


@pytest.mark.parametrize(("score", "refunds"), [(0.99, [40]), (0.5, [])])
@pytest.mark.parametrize("has_policy", [False, True])
def test_on_a_call(run, shop, score, refunds, has_policy):
    tools = {"issue_refund": policy(tool_calls=True) if has_policy else 0.8}
    agent = shop.sure([gate(estimator=scorer(score), tools=tools)])
    assert ("__interrupt__" in run(agent, ASK, THREAD), shop.refunds) == (not refunds, refunds)


def test_as_the_stronger_scorer_and_under_a_policy():
    assert create_gate(scorer(0.1), escalate=scorer(0.99)).invoke("Which?")["answer"] == "Lima"
    result = create_gate(scorer(0.99), policy=policy()).invoke("Which?")
    assert (result["outcome"], result["calibrated_confidence"] > 0.9) == ("accepted", True)


@pytest.mark.parametrize(
    "fields",
    [{"answer": None}, {"status": "no_answer"}, {"samples": [{"index": 0, "answer": "Cusco"}]}],
)
def test_no_answer_passes_nor_one_that_its_own_samples_did_not_give(fields):
    result = create_gate(scorer(0.99, **fields), on_low="abstain").invoke("Which?")
    assert result["outcome"] == "abstained"


def test_its_held_answer_is_reviewed_on_the_page(tmp_path):
    inbox = Inbox(tmp_path / "inbox.db")
    graph = create_gate(scorer(0.5), inbox=inbox, checkpointer=InMemorySaver())
    graph.invoke("Which?", THREAD)
    client = TestClient(create_app(inbox), base_url="http://127.0.0.1")
    assert "Lima" in client.get("/").text
    assert graph.invoke(resume("approve"), THREAD)["answer"] == "Lima"
