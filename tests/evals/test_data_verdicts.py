import pytest
from pydantic import BaseModel

from howsure import fit_policy
from howsure._cli import main
from howsure.evals import evaluate
from howsure.evals.data import open_file, write_rows
from howsure.testing import ScriptedChatModel


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (path := tmp_path / "rows.csv").write_text(text)
        return list(open_file(path, needs_gold=True, columns=columns))

    return read


@pytest.mark.parametrize(
    "pair", ["yes no", "TRUE FALSE", "1 0", "1.0 0.0", "Right Wrong", "WAHR FALSCH", "はい いいえ"]
)
@pytest.mark.parametrize("header", ["answer,correct", "Response,Correct?", "answer,is_correct"])
def test_a_verdict_grades_the_existing_answer(read, header, pair):
    right, wrong = pair.split()
    rows = read(f"question,{header}\nWho?,Ann,{right}\nWhen?,In May,{wrong}\n")
    found = [(row.question.answer, row.correct, row.gold) for row in rows]
    assert found == [("Ann", True, ()), ("In May", False, ())]


@pytest.mark.parametrize(
    "text",
    [
        "question,answer,correct\nIs it?,no,no\nIs it not?,yes,no\n",
        "question,answer,correct\nWho?,Ann,Bea\n",
        "question,answer,label,correct\nWho?,Ann,Bea,no\n",
    ],
)
def test_a_column_that_may_be_gold_must_be_named(read, text):
    with pytest.raises(ValueError, match=r"--gold-column.*--correct-column"):
        read(text)


def test_one_answer_that_could_be_a_flag_does_not_make_verdicts_gold(read):
    assert [row.correct for row in read("question,answer,correct\na,x,1.0\nb,y,0.0\n")] == [
        True,
        False,
    ]


def test_gold_goes_first_unless_the_verdicts_are_named(read):
    text = "question,answer,gold,correct\nWho?,Anne,Ann,yes\nWho else?,Bea,Bea,\nWhen?,May,,no\n"
    with pytest.raises(ValueError, match="the gold answer is empty"):
        read(text)
    found = [(row.correct, row.gold) for row in read(text, correct="correct")]
    assert found == [(True, ("Ann",)), (None, ("Bea",)), (False, ())]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Why?,So,", "'correct' is empty"),
        ("Why?,So,yes but partly", "must be yes or no, not 'yes but partly'"),
        ("Why?,,yes", "there is no answer"),
    ],
)
def test_a_bad_verdict_is_named_with_its_row(read, row, message):
    with pytest.raises(ValueError, match=rf"4.*{message}"):
        read(f"question,answer,correct\nWho?,Ann,yes\nWhen?,May,no\n{row}\n")


def test_the_model_never_sees_a_verdict(read):
    with pytest.raises(ValueError, match="the model would see it"):
        read("question,answer,ok\nWho?,Ann,yes\n", correct="ok", context="ok")
    with pytest.raises(ValueError, match="no answer column"):
        read("question,ok\nWho?,yes\n", correct="ok")


def test_a_changed_verdict_costs_no_call(tmp_path):
    path, model = tmp_path / "rows.csv", ScriptedChatModel("Answer: Ann\nConfidence: 90%")
    for verdict in (True, False):
        path.write_text(f"question,answer,correct\nWho?,Ann,{verdict}\n")
        run = evaluate(path, model, "cot", out=tmp_path / "run")
        assert [result.correct for result in run.results("cot")] == [verdict]
        assert [result.correct for result in run.rescore("cot")] == [verdict]
    assert len(model.calls) == 1


def test_verdicts_on_records_certify_a_field(tmp_path):
    class Total(BaseModel):
        total: int

    rows = [
        {"question": f"Sum {n}?", "answer": {"total": 5 if n else 6}, "correct": bool(n)}
        for n in range(40)
    ]
    write_rows(path := tmp_path / "rows.jsonl", list(rows[0]), rows)
    model = ScriptedChatModel('Answer: {"total": 5}\nConfidence: 90%')
    run = evaluate(path, model, "support:samples=1", answer_type=Total, out=tmp_path / "run")
    assert fit_policy(run, max_error=0.2, field="total").threshold is not None


def test_the_flag_names_the_column(tmp_path, server, capsys):
    (path := tmp_path / "rows.csv").write_text("question,answer,fine\nIs it?,yes,no\n")
    flags = ["--correct-column", "fine", "--out", str(tmp_path / "run"), "--dry-run"]
    assert not main(["eval", str(path), *flags, "--model", "tiny", "--base-url", server.url])
    assert "correct: 'fine'" in capsys.readouterr().err
