import csv
import json

import pytest

from howsure import create_estimator, create_gate, fit_policy
from howsure._cli import main
from howsure.evals import Run, evaluate, score
from howsure.evals.data import write_rows
from howsure.evals.report import write_report
from howsure.evals.report.recommendation import python_for
from howsure.testing import ScriptedChatModel, verdicts
from tests.claims.shop import ANSWER, GROUNDED, HONEST, INVENTED, PASSAGES
from tests.provider_server import Reply

CHECKED = "Sentence 1: filler\nSentence 2: supported by 1\nSentence 3: supported by 2\n"


@pytest.fixture
def rows(tmp_path):
    def rows(count=2, **changes):
        lines = [
            {**GROUNDED, "answer": ANSWER if n % 4 else INVENTED, "correct": bool(n % 4), **changes}
            for n in range(count)
        ]
        write_rows(path := tmp_path / "rows.jsonl", list(lines[0]), lines)
        return path

    return rows


def is_stated(claim, passage):
    return float(claim == "Hello!" or claim in passage)


def confidences(results):
    return [result.estimate.confidence for result in results]


def test_ask_marks_the_doubtful_sentences(server, capsys):
    server.respond = lambda body: Reply(CHECKED + "Sentence 4: unsupported")
    flags = ["--method", "claims", "--model", "m", "--base-url", server.url]
    flags += [flag for passage in PASSAGES for flag in ("--context", passage)]
    assert main(["ask", "What do I get?", "--answer", INVENTED + "\x1b[2J", *flags]) == 0
    out = capsys.readouterr().out
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0].startswith(f"Answer: {INVENTED}")
    assert "\x1b" not in out
    assert "from: The warranty lasts two years." in lines
    assert "100% Shipping is free." in lines
    assert any(line.startswith("0% doubtful You also get a lifetime") for line in lines)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_score_writes_each_claim(rows, tmp_path, suffix):
    score(rows(), ScriptedChatModel(HONEST), "claims", out=(out := tmp_path / f"out.{suffix}"))
    with out.open(encoding="utf-8-sig", newline="") as file:
        first = next(csv.DictReader(file)) if suffix == "csv" else json.loads(file.readline())
    last = (json.loads(first["claims"]) if suffix == "csv" else first["claims"])[-1]
    assert first["answer"][last["start"] : last["end"]] == "You also get a lifetime warranty."
    assert (last["confidence"], last["verdict"]) == (0, "unsupported")


@pytest.mark.parametrize("options", [{}, {"verify": is_stated}])
def test_a_policy_from_verdicts_gates_the_same_estimator(rows, tmp_path, options):
    model = ScriptedChatModel(HONEST)
    run = evaluate(rows(48), model, "claims", out=tmp_path / "run", **options)
    policy = fit_policy(Run.open(run.path), max_error=0.2)
    gate = create_gate(create_estimator(model, "claims", **options), policy=policy, on_low="flag")
    assert gate.invoke({**GROUNDED, "answer": ANSWER})["outcome"] == "accepted"
    assert gate.invoke(GROUNDED)["outcome"] == "flagged"
    other = create_estimator(model, "claims", verify=lambda claim, passage: 1)
    with pytest.raises(ValueError, match="verify"):
        create_gate(other, policy=policy, on_low="flag")


@pytest.mark.parametrize(
    ("changes", "calls"), [({}, 1), ({"context": None}, 11), ({"answer": None}, 2)]
)
def test_a_dry_run_counts_the_calls_that_are_made(rows, tmp_path, changes, calls):
    model, out = ScriptedChatModel(HONEST), tmp_path / "out.jsonl"
    forecast = score(rows(**changes), model, "claims", out=out, dry_run=True)
    run = score(rows(**changes), model, "claims", out=out)
    assert forecast.calls == 2 * forecast.per_row["claims"] == 2 * calls == len(model.calls)
    assert forecast.stops_early == ("context" in changes)
    assert confidences(run.rescore("claims")) == confidences(run.results("claims"))
    assert len(model.calls) == 2 * calls


def test_verify_passes_over_other_methods_and_is_needed_to_rescore(rows, tmp_path):
    model, out = ScriptedChatModel("Answer: A kettle\nConfidence: 90%"), tmp_path / "run"
    evaluate(rows(), model, ["claims", "cot"], out=out, verify=is_stated, judge=False)
    run = Run.open(out)
    assert confidences(run.results("claims")) == [0, 1]
    assert confidences(run.rescore("claims", verify=lambda claim, passage: 0.5)) == [0.5, 0.5]
    with pytest.raises(ValueError, match="Give verify"):
        list(run.rescore("claims"))
    with pytest.raises(ValueError, match="only with the method 'claims'"):
        evaluate(rows(), model, "cot", out=tmp_path / "other", verify=is_stated)


def test_a_run_and_its_policy_need_no_model(rows, tmp_path):
    run = evaluate(rows(48), None, "claims", out=tmp_path / "run", verify=is_stated)
    assert confidences(run.rescore("claims")) == confidences(run.results("claims"))
    policy = fit_policy(Run.open(run.path), max_error=0.2)
    assert "create_estimator(None, 'claims'" in python_for(run, "claims", policy, tmp_path)
    gate = create_gate(create_estimator(None, "claims", verify=is_stated), policy=policy)
    assert gate.invoke({**GROUNDED, "answer": ANSWER})["outcome"] == "accepted"
    with pytest.raises(ValueError, match="model"):
        create_gate(
            create_estimator(ScriptedChatModel(""), "claims", verify=is_stated), policy=policy
        )


def test_a_row_whose_retrieval_found_nothing_is_scored_as_it_is_live(rows, tmp_path):
    model = ScriptedChatModel(ANSWER)
    for _ in range(2):
        run = evaluate(rows(context=[]), model, "claims", out=tmp_path / "run", verify=is_stated)
        assert (confidences(run.results("claims")), model.calls) == ([0, 0], [])


def test_the_commands_take_a_verifier_and_no_model(rows, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("howsure.local.LocalVerifier", lambda: is_stated)
    flags, out = ["--method", "claims", "--verify", "local"], tmp_path / "out.jsonl"
    assert main(["ask", "--context", PASSAGES[0], "--answer", PASSAGES[0], "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["confidence"] == 1
    assert main(["score", str(rows()), "--out", str(out), *flags]) == 0
    assert [json.loads(line)["confidence"] for line in out.read_text().splitlines()] == [0, 1]
    assert main(["ask", "Why?", "--verify", "other"]) != 0
    assert "local or local:NAME" in capsys.readouterr().err


def test_what_claims_cannot_score_is_refused_before_any_call(rows, tmp_path):
    model = ScriptedChatModel(HONEST)
    with pytest.raises(ValueError, match="row 1: 'claims' scores text"):
        score(rows(answer="5"), model, "claims", out=tmp_path / "out.jsonl", answer_type="number")
    assert not model.calls


def test_the_report_marks_the_doubtful_sentences(rows, tmp_path):
    model = ScriptedChatModel(verdicts({"lifetime": "unsupported"}))
    answer = "It is <b>free</b>. A <i>lifetime</i> warranty."
    run = evaluate(rows(answer=answer, context="Free."), model, "claims", out=tmp_path / "run")
    page = write_report(run, tmp_path / "report.html").read_text()
    marked = "It is &lt;b&gt;free&lt;/b&gt;. <mark>A &lt;i&gt;lifetime&lt;/i&gt; warranty. <b>0%"
    assert page.count(marked) == 3  # a right answer, a wrong one, and that as a mistake


def test_the_report_marks_an_answer_that_was_given_as_a_number(rows, tmp_path):
    model = ScriptedChatModel(verdicts({"42": "unsupported"}))
    run = evaluate(rows(answer=42, answer_type="text"), model, "claims", out=tmp_path / "run")
    assert "<mark>42 <b>0%" in write_report(run, tmp_path / "report.html").read_text()
