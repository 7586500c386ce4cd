import json

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from howsure import (
    ConfidenceMiddleware,
    Inbox,
    create_confidence_tool,
    create_estimator,
    create_gate,
    fit_policy,
)
from howsure._cli import main
from howsure._estimator import fingerprint
from howsure._estimator.setup import describe_setup
from howsure.evals import watch
from howsure.graphs.methods import PROMPTS
from howsure.testing import ScriptedChatModel

MODEL = ScriptedChatModel(
    {
        "offline": RuntimeError("outage"),
        "hard": "Answer: Lima\nConfidence: 50%",
        "": "Answer: Lima\nConfidence: 70%",
    }
)
ESTIMATOR = create_estimator(MODEL, "cot")
LABELS = [True] * 98 + [False] * 20, [0.7] * 98 + [0.5] * 20


@pytest.fixture(scope="module")
def policy():
    return fit_policy(*LABELS, estimator=ESTIMATOR)


def test_the_gate_decides_on_the_raw_score_and_adds_the_calibrated(policy):
    gate = create_gate(ESTIMATOR.with_config(tags=["x"]), policy=policy, on_low="abstain")
    results = [gate.invoke(question) for question in ("easy", "hard", "offline")]
    assert [(r["outcome"], r["confidence"]) for r in results] == [
        ("accepted", 0.7),
        ("abstained", 0.5),
        ("abstained", 0),
    ]
    chances = [r["calibrated_confidence"] for r in results]
    assert chances == pytest.approx([99 / 100, 1 / 22, 0], abs=0.005)


def test_an_uncertified_policy_accepts_nothing(caplog):
    gate = create_gate(ESTIMATOR, policy=fit_policy([True] * 5, [0.7] * 5), on_low="flag")
    assert gate.invoke("easy")["outcome"] == "flagged"
    assert "accepts nothing" in caplog.text


def test_the_tool_and_the_middleware_take_a_policy(policy):
    tool = create_confidence_tool(ESTIMATOR, policy=policy, on_low="abstain")
    assert "You may rely on this answer (confidence 99%)" in tool.invoke({"question": "easy"})
    middleware = ConfidenceMiddleware(ESTIMATOR, policy=policy, on_low="abstain")
    agent = create_agent(ScriptedChatModel("Lima"), middleware=[middleware])
    for question, outcome in (("easy", "accepted"), ("hard", "abstained")):
        last = agent.invoke({"messages": question})["messages"][-1]
        assert last.response_metadata["outcome"] == outcome


def test_a_broken_draft_is_calibrated_to_nothing(policy):
    middleware = ConfidenceMiddleware(ESTIMATOR, policy=policy, on_low="abstain")
    result = create_agent(ScriptedChatModel(""), middleware=[middleware]).invoke({"messages": "Q"})
    assert result["messages"][-1].response_metadata["calibrated_confidence"] == 0


@pytest.mark.parametrize("existing", [True, False])
def test_a_policy_for_the_other_kind_of_answer_is_warned_of(policy, caplog, existing):
    policy = policy.model_copy(update={"existing_answers": existing})
    for create, fits in ((create_confidence_tool, not existing), (ConfidenceMiddleware, existing)):
        caplog.clear()
        create(ESTIMATOR, policy=policy)
        assert ("For its certificate to hold" not in caplog.text) == fits


@pytest.mark.parametrize("create", [create_gate, create_confidence_tool, ConfidenceMiddleware])
def test_what_would_void_the_certificate_is_refused(policy, create):
    other = create_estimator(MODEL, "cot", prompts={"scale": "Be bold."})
    for estimator, options, message in (
        (ESTIMATOR, {"threshold": 0.5}, "not both"),
        (ESTIMATOR, {"escalate": other}, "covers one estimator"),
        (other, {}, "another set-up: prompts"),
    ):
        with pytest.raises(ValueError, match=message):
            create(estimator, policy=policy, **options)
    with pytest.raises(TypeError, match=r"Policy\.load"):
        create(ESTIMATOR, policy="policy.json")
    create(other, policy=policy.for_any_setup())


def test_the_record_follows_what_changes_scores_and_nothing_else():
    def setup(model, **options):
        return describe_setup(create_estimator(model, "cot", **options)).dump()

    model = ChatOpenAI(model="a", api_key="sk-not-a-real-key")
    other, usual = model.model_copy(update={"model_name": "b"}), setup(model)
    assert "sk-" not in json.dumps(usual)
    assert usual == setup(model.bind(temperature=1), seed=1, timeout=5, prompts={"top-k": "Guess."})
    assert usual != setup(model.bind(max_tokens=5))
    assert usual != setup(model.with_fallbacks([other]))
    assert usual != setup(model, judge=other)


def test_the_probes_reach_every_prompt(monkeypatch):
    heard = []
    monkeypatch.setattr(fingerprint, "digest", lambda data: heard.append(data) or "")
    others = ("metacognitive", "reasoned-probability", "claims")
    for method, prompt in (("hybrid", "self-probing"), *((other, None) for other in others)):
        describe_setup(create_estimator(MODEL, method, prompt=prompt))
    text = " ".join(part[1] for data in heard if isinstance(data[0], tuple) for part in data)
    unheard = {name for name, words in PROMPTS.items() if words not in text}
    unheard -= {"decision", "verdict"}  # which only a decision model is sent
    assert unheard == {"vanilla", "plan-and-solve", "multi-step", "top-k", "metacognitive-single"}


def test_watch_counts_this_policy_s_audits_alone(policy, tmp_path, capsys, caplog):
    inbox = Inbox(tmp_path / "inbox.db")
    options = {"inbox": inbox, "audit_rate": 1, "checkpointer": InMemorySaver()}
    gate = create_gate(ESTIMATOR, policy=policy, **options)
    plain = create_gate(ESTIMATOR, threshold=0.6, **options)
    for number, (graph, question) in enumerate([(gate, "hard"), (plain, "easy")]):
        graph.invoke(question, {"configurable": {"thread_id": f"other {number}"}})
        inbox.decide(inbox.pending()[0].id, "reject")
    assert watch(inbox, policy).error_rate is None

    for number in range(10):
        gate.invoke("easy", {"configurable": {"thread_id": str(number)}})
    for review, decision in zip(inbox.pending(), ["reject"] * 6 + ["approve"] * 2, strict=False):
        inbox.decide(review.id, decision)
    found = watch(inbox, policy)
    assert (found.audited, found.wrong, found.undecided, found.error_rate) == (8, 6, 2, 0.75)
    assert 0.05 < found.bounds[0] < found.interval[0] < 0.75 < found.interval[1]
    assert "contradicts the policy's 5%" in caplog.text

    policy.save(tmp_path / "p.json")
    assert main(["watch", str(tmp_path / "p.json"), "--inbox", str(tmp_path / "inbox.db")]) == 3
    assert "6 of 8 audited answers are wrong" in capsys.readouterr().out
