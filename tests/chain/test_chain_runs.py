"""A chain in runs and policies, and a policy for one field."""

import json
import re

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableParallel

from howsure import Policy, create_estimator, create_gate, fit_policy, with_confidence
from howsure import _question as stored
from howsure._cli import main
from howsure.evals import Run, RunStoppedError, evaluate, score
from howsure.evals.report import write_report
from howsure.testing import ScriptedChatModel
from tests.chain.invoices import JAM, PROMPT, TEA, Invoice, invoice, reader
from tests.scripts import says

FIELDS = {"lines": "unordered", "summary": "ignore"}


def reply(call):
    """Every fifth total is wrong and unsure. Every line is right, in some order."""
    number = int(re.search(r"number (\d+)", call.prompt)[1])
    total = number if number % 5 else 1000 + call.sample
    return invoice(total, [TEA, JAM] if call.sample else [JAM, TEA], f"Note {call.sample}")


def rows(path, count, column="text", **more):
    gold = {"lines": [TEA, JAM], **more}
    lines = ({column: f"number {n}", "gold": {"total": n, **gold}} for n in range(count))
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    estimator = with_confidence(reader(reply)[0], samples=2, fields=FIELDS)
    return evaluate(rows(folder / "rows.jsonl", 40), estimator, out=folder / "run"), estimator


def test_a_run_grades_by_the_chains_rules(finished, tmp_path):
    run, _ = finished
    results = list(run.results("chain"))
    assert [(r.correct, r.estimate.confidence) for r in results[:2]] == [(False, 0), (True, 1)]
    assert type(results[1].estimate.answer) is Invoice
    assert write_report(run, tmp_path / "report.html").exists()


def test_a_run_is_rescored_with_other_rules(finished, tmp_path):
    run = Run.open(finished[0].path)
    assert [r.estimate for r in run.rescore("chain", samples=2)][1].confidence == 1
    strict = run.save_rescored(tmp_path / "strict", fields={"summary": "ignore"})
    assert not any(r.estimate.confidence for r in strict.results("chain"))
    assert fit_policy(run, max_error=0.2, method="chain:samples=1").setup["samples"] == 1


def test_a_policy_refuses_another_chain(finished):
    policy = fit_policy(finished[0], max_error=0.2)
    assert (policy.threshold, policy.coverage) == (1, 0.8)
    same = with_confidence(reader(reply)[0], samples=2, fields=FIELDS)
    assert create_gate(same, policy=policy).invoke({"text": "number 3"})["outcome"] == "accepted"

    class Other(Invoice):
        due: str = ""

    reworded = ChatPromptTemplate([("system", "Read it."), ("human", "Invoice: {text}")])
    for changes in ({"prompt": reworded}, {"kind": Other}, {"temperature": 1}):
        other = with_confidence(reader(reply, **changes)[0], samples=2, fields=FIELDS)
        with pytest.raises(ValueError, match="another set-up"):
            create_gate(other, policy=policy)


def test_a_policy_for_one_field_gates_on_that_field(finished):
    run, estimator = finished
    policy = fit_policy(run, max_error=0.2, field="lines")
    assert policy.coverage == 1
    assert "field 'lines' alone" in str(policy)
    result = create_gate(estimator, policy=policy).invoke({"text": "number 5"})
    assert (result["outcome"], result["confidence"]) == ("accepted", 0)
    assert fit_policy(run, max_error=0.2, field="total").coverage == 0.8
    with pytest.raises(ValueError, match="has the field 'summary'; they have total"):
        fit_policy(run, field="summary")


def test_the_command_certifies_a_field_without_the_class(tmp_path, monkeypatch):
    model = ScriptedChatModel(lambda call: says(reply(call), 90))
    options = {"samples": 1, "answer_type": Invoice, "fields": FIELDS}
    evaluate(rows(tmp_path / "rows.jsonl", 40, "question"), model, out=tmp_path / "run", **options)
    with monkeypatch.context() as patch:
        patch.setattr(stored, "classes_named", lambda name, base: ())
        flags = ["--field", "total", "--max-error", "0.2", "--out", str(tmp_path / "policy.json")]
        main(["calibrate", str(tmp_path / "run"), *flags])
    policy = Policy.load(tmp_path / "policy.json")
    assert (policy.field, policy.threshold, policy.coverage) == ("total", 0.9, 0.8)
    gate = create_gate(create_estimator(model, **options), policy=policy, on_low="abstain")
    assert [gate.invoke(f"number {n}")["outcome"] for n in (4, 5)] == ["accepted", "abstained"]


def test_a_stopped_run_pays_only_for_the_rest(tmp_path):
    chain, model = reader(reply)
    arguments = rows(tmp_path / "rows.jsonl", 3), with_confidence(chain, samples=2)
    with pytest.raises(RunStoppedError):
        evaluate(*arguments, out=tmp_path / "run", max_calls=4)
    assert evaluate(*arguments, out=tmp_path / "run", dry_run=True).calls == 5
    assert evaluate(*arguments, out=tmp_path / "run").counts("chain")["done"] == 3
    assert len(model.calls) == 9


def test_key_grades_too_and_is_needed_to_rescore(tmp_path):
    (tmp_path / "rows.csv").write_text("Sum;gold\n1+1;2\n1+2;4\n")
    chain = PROMPT | ScriptedChatModel({"1+1": ["2.0", "02"], "": "3"}) | StrOutputParser()
    estimator = with_confidence(chain, samples=1, key=float)
    with pytest.raises(ValueError, match="no column 'text'"):
        evaluate(tmp_path / "rows.csv", estimator, out=tmp_path / "run")
    run = evaluate(tmp_path / "rows.csv", estimator, out=tmp_path / "run", columns={"text": "Sum"})
    reopened = Run.open(run.path)
    for results in (
        reopened.results("chain"),
        run.rescore("chain"),
        reopened.rescore("chain", key=float),
    ):
        assert [(r.correct, r.estimate.confidence) for r in results] == [(True, 1), (False, 1)]
    with pytest.raises(ValueError, match="does not store your functions"):
        list(reopened.rescore("chain"))


def test_score_gives_any_chain_its_columns_but_not_the_gold(tmp_path):
    (tmp_path / "rows.csv").write_text("city,day,expected\nLima,Monday,dry\n")
    model = ScriptedChatModel("dry")
    estimator = with_confidence((lambda row: json.dumps(row)) | model, samples=1)
    score(tmp_path / "rows.csv", estimator, out=tmp_path / "out.jsonl")
    assert model.calls[0].prompt == '{"city": "Lima", "day": "Monday"}'
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["answer"], row["confidence"]) == ("dry", 1)


def test_records_inside_an_output_are_graded_and_the_policy_fits_its_chain(tmp_path):
    def nested(**options):
        return with_confidence(RunnableParallel(found=reader(invoice())[0]), 1, **options)

    golds = [{"found": json.loads(invoice(total))} for total in [10] * 19 + [11]]
    lines = (json.dumps({"text": str(n), "gold": gold}) for n, gold in enumerate(golds))
    (path := tmp_path / "rows.jsonl").write_text("\n".join(lines))
    policy = fit_policy(evaluate(path, nested(version="1"), out=tmp_path / "run"), max_error=0.3)
    gate = create_gate(nested(version="1"), policy=policy, on_low="abstain")
    assert gate.invoke({"text": "tea"})["outcome"] == "accepted"
    with pytest.raises(ValueError, match="version was '1'"):
        create_gate(nested(version="2"), policy=policy, on_low="abstain")


def test_calibrating_one_field_of_a_run_names_no_columns(finished, capsys):
    main(["calibrate", str(finished[0].path), "--field", "total", "--max-error", "0.2"])
    out, err = capsys.readouterr()
    assert "total" in out
    assert "Columns" not in err
