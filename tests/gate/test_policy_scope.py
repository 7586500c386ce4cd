"""A policy holds for the kind of question, and the version, that it was fitted on."""

import re

import pytest
from pydantic import BaseModel, create_model

from howsure import Policy, create_confidence_tool, create_estimator, create_gate, fit_policy
from howsure._cli import main
from howsure.evals import evaluate, score
from howsure.evals.data import write_rows
from howsure.testing import ScriptedChatModel

MODEL = ScriptedChatModel("Answer: A\nConfidence: 90%")
TEAMS = ["billing", "legal"]
ROWS = [True] * 50, [0.9] * 50


def run_on(folder, choices, **options):
    rows = [
        {"question": f"Ticket {n}", "choices": choices(n), "gold": "billing"} for n in range(50)
    ]
    write_rows(folder / "rows.jsonl", list(rows[0]), rows)
    return evaluate(folder / "rows.jsonl", MODEL, "vanilla", out=folder / "run", **options)


def gate(policy, **options):
    return create_gate(create_estimator(MODEL, "vanilla", **options), policy=policy, on_low="flag")


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teams")
    fit_policy(run_on(folder, lambda n: TEAMS)).save(folder / "policy.json")
    return Policy.load(folder / "policy.json")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ({"choices": ["spam", "abuse"]}, r"choices were \['billing', 'legal'\] and are now"),
        ({"choices": [*TEAMS, "hr"]}, "choices were"),
        ({"answer_type": "text"}, "answer type was choice and is now text"),
        ({"answer_type": "labels", "choices": TEAMS}, "is now labels"),
    ],
)
def test_another_kind_of_question_is_refused_before_any_call(policy, kind, cause):
    before = len(MODEL.calls)
    with pytest.raises(ValueError, match=cause):
        gate(policy, **kind)
    with pytest.raises(ValueError, match=cause):
        gate(policy, choices=TEAMS).invoke({"question": "Ticket", **kind})
    tool = create_confidence_tool(create_estimator(MODEL, "vanilla"), policy=policy)
    assert re.search(cause, tool.invoke({"question": "Ticket", **kind}))
    assert len(MODEL.calls) == before
    assert gate(policy.for_any_setup(), **kind).invoke("Ticket")["outcome"] == "accepted"


def test_the_same_choices_pass_in_any_order(policy):
    assert gate(policy, choices=TEAMS).invoke("Ticket")["outcome"] == "accepted"
    assert gate(policy).invoke({"question": "?", "choices": TEAMS[::-1]})["outcome"] == "accepted"


def test_choices_that_vary_by_row_are_not_fixed(tmp_path):
    policy = fit_policy(run_on(tmp_path, lambda n: ["billing", f"team {n}"]))
    assert gate(policy, choices=["spam", "abuse"]).invoke("Ticket")["outcome"] == "accepted"
    with pytest.raises(ValueError, match="answer type"):
        gate(policy).invoke("Ticket")


def test_score_and_ask_check_their_questions(policy, tmp_path, monkeypatch, capsys):
    (tmp_path / "new.csv").write_text("question\nTicket\n")
    with pytest.raises(ValueError, match="answer type was choice"):
        score(tmp_path / "new.csv", MODEL, "vanilla", out=tmp_path / "out.csv", policy=policy)
    policy.save(tmp_path / "policy.json")
    monkeypatch.setattr("howsure._cli.options.open_models", lambda *_: [MODEL])
    assert (
        main(["ask", "Ticket", "--method", "vanilla", "--policy", f"{tmp_path}/policy.json"]) == 1
    )
    assert "answer type was choice" in capsys.readouterr().err


def test_a_class_with_other_fields_is_another_answer_type():
    class Invoice(BaseModel):
        total: int

    policy = fit_policy(*ROWS, estimator=create_estimator(MODEL, "vanilla", answer_type=Invoice))
    gate(policy, answer_type=create_model("Invoice", total=int))
    with pytest.raises(ValueError, match="answer type was Invoice"):
        gate(policy, answer_type=create_model("Invoice", total=int, tax=int))


@pytest.mark.parametrize("source", ["run", "estimator", "lists"])
def test_a_version_must_match(source, tmp_path):
    if source == "run":
        policy = fit_policy(run_on(tmp_path, lambda n: TEAMS, version="v1"))
    elif source == "estimator":
        policy = fit_policy(*ROWS, estimator=create_estimator(MODEL, "vanilla", version="v1"))
    else:
        policy = fit_policy(*ROWS, version="v1")
    assert gate(policy, choices=TEAMS, version="v1").invoke("Ticket")["outcome"] == "accepted"
    for other in ("v2", None):
        with pytest.raises(ValueError, match=f"version was 'v1' and is now {other!r}"):
            gate(policy, version=other)


def test_a_run_keeps_to_one_version(tmp_path):
    run = run_on(tmp_path, lambda n: TEAMS, version="v1")
    with pytest.raises(ValueError, match="version was 'v1' and is now 'v2'"):
        run_on(tmp_path, lambda n: TEAMS, version="v2")
    with pytest.raises(ValueError, match="scored with version 'v1'"):
        fit_policy(run, version="v2")


@pytest.mark.parametrize(
    ("score", "shown"), [(5 / 6, "83.3%"), (0.9999995, "99.99995%"), (0.9, "90%"), (1.0, "100%")]
)
def test_a_threshold_prints_as_a_percentage(score, shown):
    assert f"confidence of {shown} or more" in str(fit_policy([True] * 50, [score] * 50))


@pytest.mark.parametrize("fitted_on_existing", [False, True])
def test_a_gate_warns_once_of_the_other_kind_of_answer(policy, fitted_on_existing, caplog):
    gated = gate(policy.model_copy(update={"existing_answers": fitted_on_existing}), choices=TEAMS)
    questions = [{"question": "Which team?"}, {"question": "Which team?", "answer": "billing"}]
    gated.invoke(questions[fitted_on_existing])
    assert caplog.messages == []
    for _ in range(2):
        gated.invoke(questions[not fitted_on_existing])
    (warning,) = caplog.messages
    assert ("fitted on existing answers" in warning) == fitted_on_existing
