"""Recorded tool calls are scored, evaluated and certified like answers."""

import json

import pytest

from howsure import ConfidenceMiddleware, Question, create_estimator, create_gate
from howsure._cli import main
from howsure.evals import evaluate, fit_policy, score
from howsure.evals.data import open_file
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, THREAD
from tests.shop import ASK, Shop, gate, refund, turn

TOOLS = Question("?", tools=Shop().tools).tools


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def row(order, amount):
    messages = [{"role": "user", "content": f"Refund order {order}."}]
    return {
        "messages": messages,
        "tools": TOOLS,
        "answer": [refund(amount)],
        "gold": [refund(40.0)],
    }


@pytest.fixture
def model():
    return ScriptedChatModel(turn(refund(40)))


@pytest.fixture
def rows(tmp_path):
    return write(tmp_path / "calls.jsonl", [row(n, 40 if n % 4 else 4000) for n in range(16)])


@pytest.fixture
def policy(rows, model, tmp_path):
    return fit_policy(evaluate(rows, model, out=tmp_path / "run"), max_error=0.4)


def test_a_run_grades_rescores_and_reports(rows, model, tmp_path, capsys):
    assert evaluate(rows, model, out=tmp_path / "run", dry_run=True).calls == 80
    run = evaluate(rows, model, out=tmp_path / "run")
    for results in (run.results("support"), run.rescore("support", samples=2)):
        found = [(result.correct, result.estimate.confidence) for result in results]
        assert found == [(False, 0), (True, 1), (True, 1), (True, 1)] * 4
    assert len(model.calls) == 80
    assert not main(["report", str(run.path)])
    assert not main(
        ["calibrate", str(run.path), "--max-error", "0.4", "--out", str(tmp_path / "p")]
    )
    *_, advice, code = capsys.readouterr().out.split("\n\n")
    assert "75%" in advice
    exec(code, names := {"model": model})
    assert "__interrupt__" in Shop().unsure([names["gate"]]).invoke(ASK, THREAD)


def test_the_policy_gates_an_agent_and_a_file(policy, shop, rows, model, tmp_path):
    middleware = [gate(tools={"issue_refund": policy}, answers=False)]
    stamp = shop.sure(middleware).invoke(ASK, THREAD)["messages"][1].response_metadata
    assert (shop.refunds, stamp["calibrated_confidence"]) == ([40], policy.calibrate(1))
    assert "__interrupt__" in shop.unsure(middleware).invoke(ASK, THREAD)
    score(rows, model, out=(out := tmp_path / "scored.jsonl"), policy=policy)
    assert [json.loads(line)["accepted"] for line in out.read_text().splitlines()[:2]] == [
        False,
        True,
    ]


def test_a_policy_vouches_only_for_its_own_kind(policy, model):
    estimator, lists = create_estimator(model), ([True] * 50, [1] * 50)
    for_answers = fit_policy(*lists, estimator=estimator)
    question = {"question": "Refund it.", "tools": TOOLS}
    for attempt in (
        lambda: ConfidenceMiddleware(policy=policy),
        lambda: create_gate(estimator, policy=policy).invoke(CITIES),
        lambda: create_gate(estimator, policy=fit_policy(*lists, tool_calls=True)).invoke(CITIES),
        lambda: gate(tools={"issue_refund": for_answers}),
        lambda: gate(policy=fit_policy(*lists), answers=True),
        lambda: create_gate(estimator, policy=for_answers).invoke(question),
        lambda: for_answers.passes(estimator.invoke(question)),
    ):
        with pytest.raises(ValueError, match="cannot vouch"):
            attempt()
    for_calls = fit_policy(*lists, estimator=estimator, tool_calls=True)
    assert create_gate(estimator, policy=for_calls).invoke(question)["outcome"] == "accepted"


def test_one_argument_can_be_certified(model, tmp_path):
    rows = write(tmp_path / "rows.jsonl", [row(n, 40) | {"gold": [refund(4)]} for n in range(16)])
    run = evaluate(rows, model, out=tmp_path / "run")
    paths = ("issue_refund.order", "issue_refund.amount")
    assert [fit_policy(run, max_error=0.4, field=path).coverage for path in paths] == [1, 0]


def test_gold_may_be_no_call_or_several_turns(tmp_path):
    golds = [[], [[refund(1)], [refund(2)]]]
    path = write(tmp_path / "rows.jsonl", [row(1, 1) | {"gold": gold} for gold in golds])
    assert [r.gold for r in open_file(path, needs_gold=True)] == [([],), tuple(golds[1])]


def test_tools_beside_a_text_answer_are_just_a_column(tmp_path):
    plain = {"question": "Which?", "tools": TOOLS, "gold": "This"}
    assert [r.question for r in open_file(write(tmp_path / "a.jsonl", [plain]))] == [
        Question("Which?")
    ]
    mixed = [plain, {"question": "Which?", "tools": TOOLS, "gold": [refund(1)]}]
    with pytest.raises(ValueError, match=r"line 2: .*in files of their own"):
        open_file(write(tmp_path / "b.jsonl", mixed))


def test_a_panel_is_compared_on_the_replies_of_its_members(rows, tmp_path):
    models = [ScriptedChatModel(turn(refund(n)), model_name=f"m{n}") for n in (40, 4000)]
    assert evaluate(rows, models, out=tmp_path / "run", dry_run=True).calls == 160
    run = evaluate(rows, models, out=tmp_path / "run")
    assert [len(model.calls) for model in models] == [80, 80]
    assert {result.estimate.confidence for result in run.rescore("support@2+1")} == {0.5}
    create_gate(create_estimator(models), policy=fit_policy(run, method="support@1+2"))
    assert not main(["report", str(run.path)])
