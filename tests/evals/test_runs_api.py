import asyncio
import csv
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from langchain_core.exceptions import ModelAuthenticationError

from howsure.evals import Run, RunStoppedError, evaluate, score
from howsure.evals.runs.store import RunStore
from howsure.testing import ScriptedChatModel, with_probabilities
from tests.scripts import VOTING, says

CHOICES = ["red", "green", "blue"]
VOTES = [says("A", 90), says("A", 80), says("B", 60), says("A", 70), says("A", 60), says("B", 50)]
RIGHT = says("A", 80)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def quiz(tmp_path):
    def make(size=3, **more):
        rows = [
            {"question": f"Colour {n}?", "choices": CHOICES, "gold": CHOICES[n % 2], **more}
            for n in range(size)
        ]
        return write(tmp_path / "quiz.jsonl", rows)

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


def confidences(results):
    return [r.estimate and round(r.estimate.confidence, 3) for r in results]


def test_methods_share_their_calls(quiz, out):
    model = ScriptedChatModel(VOTES)
    run = evaluate(quiz(), model, "cot,self-consistency,hybrid-sampled,support", out=out)
    assert len(model.calls) == 3 * 6
    assert (run.size, run.model, len(run.methods)) == (3, "ScriptedChatModel", 4)
    assert confidences(run.results("cot")) == [0.9] * 3
    assert confidences(run.results("self-consistency")) == [0.6] * 3
    assert confidences(Run.open(out).results("support")) == [0.5] * 3
    assert [r.correct for r in run.results("support")] == [True, False, True]
    assert next(run.results("support")).estimate.usage.calls == 6


def test_equal_questions_do_not_share_samples(tmp_path, out):
    row = {"question": "Colour?", "choices": CHOICES, "gold": "red"}
    model = ScriptedChatModel(RIGHT)
    evaluate(write(tmp_path / "twice.jsonl", [row, row]), model, "cot", out=out, concurrency=1)
    assert len(model.calls) == 2


def test_a_dry_run_foresees_the_calls_of_every_method(quiz, out):
    reply = "Step 1: x\nConfidence: 80%\nFinal answer: A\nAnswer: A\nConfidence: 80%"
    model = ScriptedChatModel({"G1": "G1: A\nP1: 80%", "": with_probabilities(reply)})
    labels = [*VOTING, "hybrid:hints=strong", "support:prompt=metacognitive:samples=2"]
    options = {"out": out, "repair": False}
    forecast = evaluate(quiz(1), model, labels, dry_run=True, **options)
    assert (model.calls, out.exists()) == ([], False)
    run = evaluate(quiz(1), model, labels, **options)
    assert forecast.calls == len(model.calls) == 42
    assert forecast.per_row == {k: next(run.results(k)).estimate.usage.calls for k in labels}
    assert evaluate(quiz(1), model, labels, dry_run=True, **options).calls == 0
    assert run.setup("hybrid:hints=strong")["hints"] == "strong"


def test_the_cap_is_hard_and_leaves_no_half_drawn_row(quiz, out):
    model = ScriptedChatModel(VOTES)
    with pytest.raises(RunStoppedError, match="cap of 8 calls") as stop:
        evaluate(quiz(), model, out=out, max_calls=8, concurrency=1)
    assert len(model.calls) == 8
    assert confidences(stop.value.run.results("support")) == [0.5, None, None]
    assert confidences(stop.value.run.rescore("support")) == [0.5, None, None]
    assert evaluate(quiz(), model, out=out, dry_run=True).calls == 10
    assert (
        confidences(evaluate(quiz(), model, out=out, max_calls=10).results("support")) == [0.5] * 3
    )
    assert len(model.calls) == 18


def test_failed_rows_and_lost_samples_are_retried(quiz, out):
    lossy = [*VOTES[:1], TimeoutError("slow"), *VOTES[2:]]
    flaky = ScriptedChatModel({"Colour 0": OSError("down"), "Colour 1": lossy, "": VOTES})
    run = evaluate(quiz(), flaky, out=out)
    assert confidences(run.results("support")) == [None, 0.367, 0.5]
    assert confidences(run.rescore("support")) == [None, 0.367, 0.5]
    assert next(run.results("support")).error == "OSError: down"
    assert run.counts("support") == {"done": 1, "lost": 1, "failed": 1, "unfinished": 0}
    model = ScriptedChatModel(VOTES)
    assert confidences(evaluate(quiz(), model, out=out).results("support")) == [0.5] * 3
    assert len(model.calls) == 7


def test_an_outage_stops_the_run_and_bad_rows_do_not_block_it(quiz, out):
    model = ScriptedChatModel({"Colour 12": RIGHT, "": OSError("down")})
    options = {"out": out, "concurrency": 1}
    evaluate(quiz(13), ScriptedChatModel(RIGHT), "vanilla", **options)
    with pytest.raises(RunStoppedError, match=r"10 consecutive rows failed \(OSError: down\)"):
        evaluate(quiz(13), model, "cot", **options)
    assert len(model.calls) == 10
    with pytest.raises(RunStoppedError) as stop:
        evaluate(quiz(13), model, "cot", **options)
    assert stop.value.run.counts("cot") == {"done": 1, "lost": 0, "failed": 12, "unfinished": 0}


def test_a_refused_key_stops_at_once_and_binds_no_settings(quiz, out):
    model = ScriptedChatModel(ModelAuthenticationError("bad key"))
    with pytest.raises(RunStoppedError, match="API key"):
        evaluate(quiz(), model, out=out, concurrency=1)
    assert len(model.calls) == 1
    assert evaluate(quiz(), ScriptedChatModel(RIGHT), "cot", out=out, seed=1).methods == ["cot"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"samples": 3}, "support samples was 1 and is now 3"),
        ({"seed": 4}, "seed was None and is now 4"),
        ({"prompts": {"cot": "Think."}}, "support prompts cot"),
        ({"limit": 1}, "had 2 rows and now has 1"),
    ],
)
def test_other_settings_are_refused(quiz, out, change, named):
    model = ScriptedChatModel(RIGHT)
    evaluate(quiz(2), model, out=out, samples=1)
    with pytest.raises(ValueError, match=named):
        evaluate(quiz(2), model, out=out, **{"samples": 1, **change})
    with pytest.raises(ValueError, match="row 1 of the data is not the same"):
        evaluate(quiz(2, context="New."), model, out=out, samples=1)
    assert len(model.calls) == 4


def test_a_run_takes_more_methods_and_a_higher_limit(quiz, out):
    model = ScriptedChatModel(
        lambda call: says("B" if int(call.prompt.split("?")[0][-1]) % 2 else "A", 80)
    )
    evaluate(quiz(9), model, "cot", out=out, limit=3, seed=1)
    assert evaluate(quiz(9), model, "cot", out=out, limit=7, seed=1, dry_run=True).calls == 4
    run = evaluate(quiz(9), model, "cot,vanilla", out=out, limit=7, seed=1)
    assert (run.methods, run.size, len(model.calls)) == (["cot", "vanilla"], 7, 14)
    assert [result.correct for result in [*run.results("cot"), *run.rescore("cot")]] == [True] * 14


def test_rescoring_needs_no_model(quiz, out, tmp_path):
    run = evaluate(quiz(1), ScriptedChatModel(VOTES), out=out)
    assert list(run.rescore("support")) == list(run.results("support"))
    assert confidences(run.rescore("support", samples=2)) == [0.567]
    assert confidences(run.rescore("self-consistency")) == [0.6]
    saved = run.save_rescored(tmp_path / "again", "cot,support:samples=1")
    assert [confidences(saved.results(label)) for label in saved.methods] == [[0.9], [0.85]]
    for label, samples in [("hybrid", None), ("vanilla", None), ("support", 6)]:
        with pytest.raises(ValueError, match="never made"):
            run.rescore(label, samples=samples)
    with pytest.raises(ValueError, match="already a run"):
        run.save_rescored(saved.path)


def test_a_rescored_label_keeps_the_options_of_its_stored_method(quiz, out):
    evaluate(quiz(1), ScriptedChatModel(RIGHT), "support", out=out, samples=6)
    run = evaluate(quiz(1), ScriptedChatModel(RIGHT), "cot", out=out)
    assert run.describe("support:early_stop=0.8")["samples"] == 6


def test_a_tilde_is_the_home_folder(quiz, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    evaluate(quiz(1), ScriptedChatModel(RIGHT), "cot", out="~/run")
    Run.open("~/run").save_rescored("~/again")
    score(quiz(1), ScriptedChatModel(RIGHT), "cot", out="~/out.csv")
    assert {path.name for path in tmp_path.iterdir()} == {"home", "quiz.jsonl"}


@pytest.mark.parametrize("start", [evaluate, score])
def test_rows_in_memory_are_refused_by_name(start, tmp_path):
    with pytest.raises(TypeError, match="a file or a benchmark, not a list"):
        start([{"question": "A?"}], ScriptedChatModel(RIGHT), out=tmp_path / "out.csv")


def test_free_text_rescored_with_fewer_samples_never_gains_confidence(tmp_path, out):
    source = write(tmp_path / "text.jsonl", [{"question": "Who?", "gold": "Eliot"}])
    votes = [says(name, 90) for name in ("Eliot", "George Eliot", "Dickens", "Eliot", "Eliot")]
    script = {
        "You compare": "Answer 2: same as 1\nAnswer 3: different",
        "G1": "G1: Hardy",
        "": votes,
    }
    run = evaluate(source, ScriptedChatModel(script), "support:samples=2,hybrid", out=out)
    assert confidences(run.rescore("support:samples=2")) == [0.6]
    assert confidences(run.rescore("support", samples=1)) == [0.45]  # no judge saw just these two
    with pytest.raises(ValueError, match="another number of samples"):
        list(run.rescore("hybrid", samples=1))


def test_half_a_surrogate_pair_in_a_reply_is_stored(quiz, out):
    run = evaluate(quiz(1), ScriptedChatModel(f"Reasoning: \ud83d\n{RIGHT}"), "cot", out=out)
    assert confidences(run.results("cot")) == [0.8]


def test_what_is_not_a_run_is_refused(quiz, out):
    with pytest.raises(FileNotFoundError, match="no run at"):
        Run.open(out)
    evaluate(quiz(1), ScriptedChatModel(RIGHT), "cot", out=out)
    with RunStore.write(out), pytest.raises(ValueError, match="in use"):
        evaluate(quiz(1), ScriptedChatModel(RIGHT), "cot", out=out)
    for pragma, message in [("user_version = 3", "upgrade"), ("application_id = 1", "another")]:
        with closing(sqlite3.connect(out / "run.sqlite")) as db:
            db.execute(f"PRAGMA {pragma}")
        with pytest.raises(ValueError, match=message):
            Run.open(out)
    (out / "run.sqlite").write_text("words " * 100)
    with pytest.raises(ValueError, match="cannot be read as a howsure run"):
        Run.open(out)


@pytest.mark.parametrize(
    ("label", "message"),
    [("best", "unknown method"), ("hybrid:hint=x", "unknown option"), ("cot:guesses=x", "'x'")],
)
def test_a_bad_label_writes_nothing(quiz, out, label, message):
    with pytest.raises(ValueError, match=message):
        evaluate(quiz(), ScriptedChatModel(RIGHT), label, out=out)
    assert not out.exists()


def test_sixteen_calls_are_in_flight(quiz, out):
    class Counting(ScriptedChatModel):
        async def _agenerate(self, *args, **kwargs):
            flying.append(flying[-1] + 1)
            if flying[-1] == 16:
                full.set()
            await asyncio.wait_for(full.wait(), 30)
            flying.append(flying[-1] - 1)
            return await super()._agenerate(*args, **kwargs)

    flying, full = [0], asyncio.Event()
    evaluate(quiz(6), Counting(VOTES), out=out)
    assert max(flying) == 16


async def test_it_works_inside_a_running_loop(quiz, out):
    run = evaluate(quiz(1), ScriptedChatModel(VOTES), out=out)
    assert confidences(run.rescore("cot")) == [0.9]


def test_score_keeps_the_rows_and_their_columns(tmp_path):
    rows = [{"question": f"Sum {n}?", "status": "open", "input_status": n} for n in range(3)]
    model = ScriptedChatModel({"Sum 1": OSError("down"), "": says(4, 70)})
    source, target = write(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    run = score(source, model, "vanilla", out=target, answer_type="number")
    first, second, third = read(target)
    assert first == {
        "question": "Sum 0?",
        "input_input_status": "open",
        "input_status": 0,
        "answer": 4,
        "confidence": 0.7,
        "status": "ok",
        "call_error": None,
    }
    assert (second["status"], second["confidence"], second["call_error"]) == (
        "failed",
        0,
        "OSError: down",
    )
    assert (third["question"], run.path.name) == ("Sum 2?", "out.jsonl.run")


def test_score_marks_what_a_cap_left_out(quiz, tmp_path):
    target = tmp_path / "out.csv"
    with pytest.raises(RunStoppedError):
        score(quiz(2), ScriptedChatModel(RIGHT), "cot", out=target, max_calls=1, concurrency=1)
    rows = csv.DictReader(target.read_text("utf-8-sig").splitlines())
    assert [(row["answer"], row["status"]) for row in rows] == [("red", "ok"), ("", "unfinished")]


def test_score_checks_its_output_first(quiz, tmp_path):
    model, source = ScriptedChatModel(RIGHT), quiz()
    for target, message in [(source, "is the input"), (tmp_path / "out.txt", ".jsonl or a .csv")]:
        with pytest.raises(ValueError, match=message):
            score(source, model, out=target)
    assert model.calls == []


def test_the_package_loads_no_graph_until_a_run_is_wanted():
    code = (
        "import sys, howsure.evals, howsure._cli; print({'langgraph', 'pydantic'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
