"""Decision models as the model and on a panel, live and in runs and policies."""

import json

import pytest

from howsure import Policy, create_estimator, create_gate, fit_policy
from howsure.evals import evaluate
from howsure.testing import ScriptedChatModel, ScriptedDecisionModel, with_probabilities
from tests.labels.labelling import Person
from tests.scripts import CITIES, says
from tests.shop import refund

LYON = {"Lyon": 0.9, "Paris": 0.1}
TOPICS = {"question": "A ticket.", "choices": ["late", "rude"], "answer_type": "labels"}


def decider(script=LYON, **fields):
    return ScriptedDecisionModel(script, **fields)


def chat(letter="B", percent=70):
    return ScriptedChatModel(says(letter, percent), model_name="chat")


def test_the_graph_is_explicit():
    assert "decide" in create_estimator(decider()).graph.get_graph().nodes
    drawn = create_estimator([decider(), chat()]).graph.get_graph(xray=True).nodes
    assert {"sample:decide", "sample:ask"} <= set(drawn)


def test_an_option_comes_back_as_it_was_given(run):
    estimator = create_estimator(decider({"20": 0.7, "10": 0.3}), choices=[10, 20])
    assert tuple(run(estimator, "How many?")) == (20, 0.7)


@pytest.mark.parametrize(
    ("question", "script", "score"),
    [
        ({**CITIES, "answer": "Paris"}, LYON, 0.1),
        ({"question": "Is it?", "answer_type": "boolean", "answer": True}, 0.3, 0.3),
        ({**TOPICS, "answer": ["rude"]}, {"late": 0.8, "rude": 0.9}, 0.18),
    ],
)
def test_an_existing_answer_gets_its_own_probability(question, script, score):
    estimate = create_estimator(decider(script)).invoke(question)
    assert (*estimate, estimate.is_backed) == (question["answer"], score, False)


def test_no_label_may_apply():
    assert tuple(create_estimator(decider(0.1)).invoke(TOPICS)) == ([], 0.81)


def test_a_refused_label_does_not_make_a_panel_agree():
    panel = [ScriptedChatModel(says('["late"]', 90)), decider({"rude": None, "": 0.9})]
    assert tuple(create_estimator(panel, "self-consistency").invoke(TOPICS)) == (["late"], 0)


def test_own_prompts_and_examples_reach_it():
    model, example = decider(), {**CITIES, "question": "Which is the capital?", "answer": "Paris"}
    options = {"prompts": {"decision": "Where to?"}, "examples": [example]}
    create_estimator(model, **options).invoke(CITIES)
    (call,) = model.calls
    assert [each.instructions for each in call["questions"].values()] == ["Where to?"]
    assert "Answer: A. Paris" in call["state"][0].text


@pytest.mark.parametrize(
    ("method", "score"), [("support", 0.8), ("majority-vote", 1), ("self-probing", 0.8)]
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_mixed_panel_asks_each_member_in_its_own_way(method, score, step, run):
    members = [decider(), chat()][::step]
    estimate = run(create_estimator(members, method), CITIES)
    assert tuple(estimate) == ("Lyon", score)
    assert [s.model for s in estimate.samples] == ["scripted-decider", "chat"][::step]


def test_a_panel_may_stop_early_or_weigh_tokens():
    panel = [chat("B", 90), decider({"Paris": 0.9, "Lyon": 0.1}), decider(model="other")]
    assert create_estimator(panel, early_stop=0.8).invoke(CITIES).confidence < 0.8
    tokens = ScriptedChatModel(with_probabilities("Answer:", {" B": 0.9, " A": 0.1}))
    mixed = create_estimator([tokens, decider()], "token-probability").invoke(CITIES)
    alike = create_estimator([decider(), decider(model="other")], "decision").invoke(CITIES)
    assert mixed.confidence == alike.confidence > 0.5


def test_wrappers_are_opened():
    model = decider(OSError("down")).with_fallbacks([decider(model="spare").with_retry()])
    (sample,) = create_estimator(model).invoke(CITIES).samples
    assert (sample.answer, sample.calls[0].version) == ("Lyon", "spare")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (decider(), {"answer_type": "number"}, "needs choices"),
        (decider(), {"samples": 3}, "samples does not apply"),
        (decider(), {"method": "hybrid"}, "takes no hints"),
        (decider(), {"method": "claims"}, "as judge="),
        ([decider(), chat()], {"sampling": "hints"}, "takes no hints"),
        ([decider(), chat()], {"method": "reasoned-probability"}, "cannot reason"),
        ([decider(), chat()], {"samples": 3}, "agree with itself"),
        ([decider(), decider()], {}, "agree with itself"),
        (chat(), {"method": "decision"}, "needs decision models"),
        (chat(), {"judge": decider()}, "only of the method 'claims'"),
        (chat(), {"method": "claims", "aggregation": "decision"}, "go together"),
        (None, {"method": "claims", "aggregation": "verdicts", "judge": decider()}, "go together"),
        (decider().with_fallbacks([chat()]), {}, "each other's fallback"),
        ("decision:acme:one", {}, "google_genai"),
    ],
)
def test_a_mistake_shows_before_any_call(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        create_estimator(model, **options)


@pytest.mark.parametrize("question", ["Who?", {"question": "Refund me.", "tools": [refund]}])
def test_an_open_question_is_refused(question):
    with pytest.raises(ValueError, match="decision model"):
        create_estimator(model := decider()).invoke(question)
    assert not model.calls


@pytest.mark.parametrize("model", [decider(), [decider(), chat()]])
def test_a_gate_with_no_policy_warns(model, caplog):
    create_gate(create_estimator(model), on_low="abstain")
    assert "Give the gate a policy" in caplog.text


@pytest.fixture
def quiz(tmp_path):
    rows = ({**CITIES, "question": f"Where is {n}?", "gold": "Lyon"} for n in range(50))
    (path := tmp_path / "quiz.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def outcome(model, policy, **options):
    gate = create_gate(create_estimator(model, **options), policy=policy, on_low="abstain")
    return gate.invoke(CITIES)["outcome"]


def test_a_run_shares_its_calls_with_a_panel_and_is_rescored(quiz, tmp_path):
    panel, out = [decider(version="v1"), chat()], tmp_path / "run"
    methods = ["support@1", "support@1+2"]
    assert evaluate(quiz, panel, methods, out=out, dry_run=True).calls == 100
    run = evaluate(quiz, panel, methods, out=out)
    evaluate(quiz, panel, methods, out=out)
    assert [len(member.calls) for member in panel] == [50, 50]
    for label, score in (("decision@1", 0.9), ("majority-vote@1+2", 1)):
        assert {result.estimate.confidence for result in run.rescore(label)} == {score}
    policy = fit_policy(run, method="support@1+2")
    assert outcome(panel, policy) == "accepted"
    assert outcome([decider(version="v2"), chat()], policy) == "abstained"


def test_a_policy_vouches_only_for_the_version_that_answered(quiz, tmp_path, caplog):
    run = evaluate(quiz, decider(version="v1"), out=tmp_path / "run")
    fit_policy(run).save(tmp_path / "policy.json")
    policy, moved = Policy.load(tmp_path / "policy.json"), decider(version="v2")
    assert policy.setup["answered_by"] == ["v1"]
    assert outcome(decider(version="v1"), policy) == "accepted"
    assert (outcome(moved, policy), outcome(moved, policy.for_any_setup())) == (
        "abstained",
        "accepted",
    )
    assert "v2 has answered, but the policy was fitted on v1" in caplog.text
    estimate = policy.apply(create_estimator(moved).invoke(CITIES))
    assert (estimate.calibrated_confidence, policy.passes(estimate)) == (0, False)
    with pytest.raises(ValueError, match="prompts"):
        outcome(decider(version="v1"), policy, prompts={"decision": "Where to?"})


def test_rows_of_two_versions_certify_neither(quiz, tmp_path):
    evaluate(quiz, decider(version="v1"), out=tmp_path / "run", limit=10)
    run = evaluate(quiz, decider(version="v2"), out=tmp_path / "run")
    with pytest.raises(ValueError, match="both v1 and v2"):
        fit_policy(run)


def test_labels_keep_the_version(quiz, tmp_path):
    Person(quiz, decider(version="v1"), tmp_path / "gold.jsonl", 20)
    assert fit_policy(tmp_path / "gold.jsonl").setup["answered_by"] == ["v1"]


def test_a_label_that_is_scored_again_keeps_the_version_that_answered_then(quiz, tmp_path):
    out = tmp_path / "gold.jsonl"
    Person(quiz, [decider(ConnectionError(), version="v1"), chat()], out, 10, method="support")
    Person(quiz, [decider(version="v1"), chat()], out, 10, method="support")
    assert fit_policy(out).setup["answered_by"] == ["v1"]


def test_lists_are_held_to_the_version_that_their_estimator_has_seen():
    estimator, rows = create_estimator(decider(version="v1")), ([True] * 50, [0.9] * 50)
    unseen = fit_policy(*rows, estimator=estimator)
    assert [outcome(decider(version=v), unseen) for v in (None, "v1")] == ["accepted", "abstained"]
    estimator.invoke(CITIES)
    seen = fit_policy(*rows, estimator=estimator)
    assert [outcome(decider(version=v), seen) for v in ("v1", "v2")] == ["accepted", "abstained"]
