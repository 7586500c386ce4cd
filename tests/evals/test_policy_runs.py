import json
import re

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.runnables import ConfigurableField, RunnablePassthrough
from langchain_openai import ChatOpenAI

from howsure import Policy, create_estimator, create_gate, fit_policy
from howsure._cli import main
from howsure._model.description import describe_model
from howsure.evals import RunStoppedError, evaluate, score
from howsure.nodes import messages
from howsure.testing import ScriptedChatModel

METHODS = ["support:samples=4", "cot"]


def reply(call):
    """Questions below 14 are answered right and surely, the next four wrongly, the rest not."""
    number = int(re.search(r"Is it (\d+)", call.prompt)[1])
    if number >= 18:
        return ""
    return "Answer: yes\nConfidence: 90%" if number < 14 else "Answer: no\nConfidence: 40%"


def quiz(folder, rows=20):
    path = folder / "quiz.csv"
    lines = (f"Is it {n}?,yes,boolean" for n in range(rows))
    path.write_text("\n".join(["question,gold,answer_type", *lines]))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    return evaluate(quiz(folder), ScriptedChatModel(reply), METHODS, out=folder / "run")


@pytest.fixture(scope="module")
def policy(run):
    return fit_policy(run, max_error=0.2, method="cot")


def test_calibrate_recommends_the_cheaper_method_and_the_report_marks_it(run, tmp_path, capsys):
    out = tmp_path / "p.json"
    assert main(["calibrate", str(run.path), "--max-error", "0.25", "--out", str(out)]) == 0
    assert "Recommended: cot" in capsys.readouterr().out
    policy = Policy.load(out)
    assert (policy.threshold, policy.coverage) == (0.9, 0.7)
    assert [(each.coverage, each.calls) for each in policy.compared] == [(0.7, 5), (0.7, 1)]
    create_gate(create_estimator(ScriptedChatModel(reply), "cot"), policy=policy)
    assert main(["report", str(run.path)]) == 0
    page = (run.path / "report.html").read_text("utf-8")
    assert page.count("70% accepted") == 1
    assert "at most 25% of such answers are wrong" in page


def test_the_choice_of_a_method_is_paid_for(run):
    assert fit_policy(run, max_error=0.17, method="cot").threshold == 0.9
    assert fit_policy(run, max_error=0.17).threshold is None


def test_score_adds_the_decision_and_refuses_another_method(policy, tmp_path):
    model, out = ScriptedChatModel(reply), tmp_path / "out.jsonl"
    with pytest.raises(ValueError, match="method was 'cot' and is now 'vanilla'"):
        score(quiz(tmp_path), model, "vanilla", out=out, policy=policy)
    assert not model.calls
    score(quiz(tmp_path), model, "cot", out=out, policy=policy)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [line["accepted"] for line in lines] == [True] * 14 + [False] * 6
    assert lines[0]["confidence"] == 0.9
    assert lines[0]["calibrated_confidence"] == pytest.approx(15 / 16, abs=0.01)
    assert lines[-1]["calibrated_confidence"] == 0


def test_a_policy_for_own_answers_does_not_judge_existing_ones(policy, tmp_path):
    (source := tmp_path / "new.csv").write_text("question,answer\nIs it 1?,yes")
    model, options = ScriptedChatModel(reply), {"out": tmp_path / "out.csv", "dry_run": True}
    with pytest.raises(ValueError, match="own answers, but would judge existing answers"):
        score(source, model, "cot", policy=policy, **options)
    score(
        source,
        model,
        "cot",
        policy=policy,
        columns={"answer": ""},
        answer_type="boolean",
        **options,
    )
    score(source, model, "cot", policy=policy.for_any_setup(), **options)


def test_the_record_names_the_model_that_a_call_would_reach():
    model, other = ChatOpenAI(model="a", api_key="none"), {"model": "b"}
    switch = model.configurable_fields(model_name=ConfigurableField("model"))
    for wrapped in (
        switch.with_config(configurable=other),
        switch.with_retry().with_config(configurable=other),
        RunnablePassthrough() | model.bind(model="b"),
    ):
        assert describe_model(wrapped) == {**describe_model(model), "name": "b"}
    thinking = model.bind(reasoning={"effort": "low"})
    assert describe_model(thinking)["reasoning"] == {"effort": "low"}

    for wrapped in (
        switch,
        init_chat_model("a", model_provider="openai", configurable_fields=["model"], api_key="x"),
    ):
        estimator = create_estimator(wrapped, "vanilla")
        policy = fit_policy([True], [1], estimator=estimator)
        with pytest.raises(ValueError, match="name was 'a' and is now 'b'"):
            create_gate(estimator.with_config(configurable=other), policy=policy)


def test_a_runs_setup_makes_the_estimator_of_its_policy(run, policy):
    create_gate(create_estimator(ScriptedChatModel(reply), **run.setup("cot")), policy=policy)


def test_failed_rows_are_mentioned(tmp_path, caplog):
    model = ScriptedChatModel({"Is it 0": OSError("down"), "": reply})
    fit_policy(evaluate(quiz(tmp_path, 2), model, "cot", out=tmp_path / "run"))
    assert "1 of 2 rows failed" in caplog.text


def test_mistakes_in_the_source_are_named(run):
    with pytest.raises(TypeError, match=r"did you mean max_error=0\.05"):
        fit_policy(run, 0.05)
    with pytest.raises(FileNotFoundError, match="no run or file"):
        fit_policy(run.path / "rows.csv")


def test_ask_takes_a_policy(policy, server, tmp_path, capsys):
    policy.save(tmp_path / "p.json")
    command = ["ask", "Which?", "--choice", "x", "--choice", "y", "--method", "cot", "--json"]
    command += ["--model", "tiny", "--base-url", server.url, "--policy", str(tmp_path / "p.json")]
    assert main(command) == 1
    assert "is now 'tiny'" in capsys.readouterr().err
    assert main([*command, "--any-setup", "--timeout", "30"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["accepted"] == (result["confidence"] >= 0.9)
    assert result["calibrated_confidence"] == policy.calibrate(result["confidence"])


def test_ask_refuses_an_existing_answer_to_a_policy_for_its_own(
    policy, tmp_path, capsys, monkeypatch
):
    policy.save(tmp_path / "p.json")
    monkeypatch.setattr("howsure._cli.options.open_models", lambda *_: [ScriptedChatModel(reply)])
    command = ["ask", "Is it 1?", "--type", "boolean", "--method", "cot"]
    command += ["--policy", str(tmp_path / "p.json")]
    assert (main(command), main([*command, "--answer", "yes"])) == (0, 1)
    assert "would judge existing answers" in capsys.readouterr().err


def test_a_stopping_rule_is_certified_on_the_scores_that_it_gives(run, tmp_path):
    label, model = "support:samples=4:early_stop=0.5", ScriptedChatModel(reply)
    policy = fit_policy(run, max_error=0.2, method=label)
    assert policy.threshold == 0.9
    create_gate(create_estimator(model, samples=4, early_stop=0.5), policy=policy)
    with pytest.raises(ValueError, match=r"early_stop was 0\.5 and is now None"):
        create_gate(create_estimator(model, samples=4), policy=policy)

    options = {"out": tmp_path / "run", "samples": 4, "early_stop": 0.5}
    forecast = evaluate(quiz(tmp_path, 2), model, ["cot", "support"], dry_run=True, **options)
    stopped = evaluate(quiz(tmp_path, 2), model, ["cot", "support"], **options)
    assert (forecast.calls, forecast.stops_early, len(model.calls)) == (10, True, 6)
    with pytest.raises(ValueError, match="never made"):
        stopped.rescore("self-consistency")


def test_other_wording_is_refused_by_runs_and_by_calibration(run, monkeypatch):
    monkeypatch.setattr(messages, "_REMINDER", "Answer now.")
    with pytest.raises(ValueError, match="words the messages"):
        fit_policy(run, method="cot")
    with pytest.raises(ValueError, match="words the messages"):
        evaluate(run.path.parent / "quiz.csv", ScriptedChatModel(reply), "cot", out=run.path)


def test_an_unfinished_run_is_refused(tmp_path):
    with pytest.raises(RunStoppedError):
        evaluate(quiz(tmp_path), ScriptedChatModel(reply), "cot", out=tmp_path / "r", max_calls=2)
    with pytest.raises(ValueError, match="has not finished"):
        fit_policy(tmp_path / "r")


def test_a_run_counts_a_row_that_was_pasted_twice_once(tmp_path, caplog):
    lines = [f"{n},Is it {n}?,yes,boolean" for n in range(5)]
    (path := tmp_path / "quiz.csv").write_text(
        "\n".join(["id,question,gold,answer_type", *lines * 2])
    )
    run = evaluate(path, ScriptedChatModel(reply), ["cot", "vanilla"], out=tmp_path / "run")
    assert fit_policy(run).rows == 5
    assert caplog.text.count("5 rows are copies of others") == 1


def test_the_advice_names_the_cheaper_method_and_prints_a_gate_that_works(tmp_path, capsys):
    def script(
        call,
    ):  # ten first answers are unsure, and only further samples show six of them right
        number = int(re.search(r"Ticket (\d+)", call.prompt)[1])
        if number < 4:
            return f"Answer: B\nConfidence: {60 if call.sample == 0 else 10}%"
        return f"Answer: A\nConfidence: {60 if number < 10 and call.sample == 0 else 70}%"

    rows = (f"Ticket {n},billing" for n in range(30))
    (source := tmp_path / "q.csv").write_text("\n".join(["question,gold", *rows]))
    model, options = ScriptedChatModel(script), {"choices": ["billing", "legal"]}
    run = evaluate(source, model, ["support:samples=2", "cot"], out=tmp_path / "run", **options)
    assert main(["calibrate", str(run.path), "--max-error", "0.25"]) == 0
    *_, advice, code = capsys.readouterr().out.split("\n\n")
    assert "At a threshold of 66.7% it automates 87%" in advice
    assert "cot costs less: it automates 67% for 1.0 calls" in advice
    exec(code, names := {"model": model})
    outcomes = [names["gate"].invoke(f"Ticket {n}")["outcome"] for n in (1, 5)]
    assert outcomes == ["abstained", "accepted"]

    assert main(["report", str(run.path)]) == 0
    assert "cot has the model reason step by step" in capsys.readouterr().out
    page = (run.path / "report.html").read_text("utf-8")
    assert "<td>66.7%</td><td>86.7</td><td>0.0</td>" in page
    assert "0.6666" not in re.sub("<.*?>", "", page)
