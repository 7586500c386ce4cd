import csv
import json
from datetime import date, datetime, time, timedelta

import pytest
from langchain_core.prompts import ChatPromptTemplate
from openpyxl import Workbook
from pydantic import BaseModel

from howsure import Inbox, create_estimator, create_gate, fit_policy, with_confidence
from howsure._cli import main
from howsure.evals import evaluate, score
from howsure.evals.data import open_file, write_rows
from howsure.testing import ScriptedChatModel

Q, SAID, TRUE, PASSAGES = "How long is leave?", "40 days", "25 days", ["It is 25 days.", "Ask HR."]


@pytest.fixture
def read(tmp_path):
    def read(kind, *rows, **options):
        path = tmp_path / f"rows.{kind}"
        if kind == "csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                cells = (
                    [json.dumps(c) if isinstance(c, dict) else c for c in row.values()]
                    for row in rows
                )
                csv.writer(file).writerows([rows[0], *cells])
        else:
            path.write_text("\n".join(map(json.dumps, rows)))
        return next(iter(open_file(path, **{"needs_gold": True, **options})))

    return read


LAYOUTS = {
    "old Ragas": {"question": Q, "contexts": PASSAGES, "answer": SAID, "ground_truths": [TRUE]},
    "Ragas": {
        "user_input": Q,
        "retrieved_contexts": PASSAGES,
        "reference_contexts": ["Ideal."],
        "response": SAID,
        "reference": TRUE,
        "answer_correctness": 0.1,
    },
    "DeepEval": {
        "input": Q,
        "actual_output": SAID,
        "expected_output": TRUE,
        "retrieval_context": PASSAGES,
        "context": ["Ideal."],
    },
    "DeepEval with no retriever": {
        "input": Q,
        "actual_output": SAID,
        "expected_output": TRUE,
        "retrieval_context": None,
        "context": PASSAGES,
    },
    "promptfoo": {
        "query": Q,
        "context": PASSAGES,
        "__providerOutput": SAID,
        "__expected": f"equals: {TRUE}",
    },
    "LangSmith experiment": {
        "inputs": {"text": Q},
        "reference_outputs": {"answer": TRUE},
        "outputs": {"answer": SAID, "contexts": [{"page_content": p} for p in PASSAGES]},
    },
    "LangSmith data frame": {
        "inputs.question": Q,
        "inputs.context": PASSAGES,
        "outputs.output": SAID,
        "reference.answer": TRUE,
    },
    "ideal": {"prompt": Q, "passage": PASSAGES, "answer": SAID, "ideal": TRUE},
}


@pytest.mark.parametrize("needs_gold", [True, False])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_tools_layouts_are_read(read, layout, kind, needs_gold):
    row = read(kind, LAYOUTS[layout], needs_gold=needs_gold)
    assert (row.question.text, row.question.context, row.question.answer) == (Q, PASSAGES, SAID)
    assert row.gold == (TRUE,) or not needs_gold
    assert list(row.columns) == list(LAYOUTS[layout])


@pytest.mark.parametrize(
    ("kind", "entry"),
    [
        ("jsonl", {"inputs": {"question": Q}, "outputs": {"answer": TRUE}, "metadata": {}}),
        ("csv", {"inputs": {"question": Q}, "outputs": {"days": TRUE}}),
        ("csv", {"input_question": Q, "output_answer": TRUE}),
        ("jsonl", {"vars": {"question": Q}, "assert": [{"type": "equals", "value": TRUE}]}),
        ("csv", {"question": Q, "__expected": TRUE}),
        ("csv", {"question": Q, "answer": TRUE, "topic": "HR", "gold_passage": "Ideal."}),
        ("csv", {"question": Q, "answer": TRUE, "predicted_answer": SAID}),
    ],
)
def test_a_data_set_has_gold_and_no_answer(read, kind, entry):
    row = read(kind, entry)
    assert (row.question.text, row.question.answer, row.gold) == (Q, None, (TRUE,))


def test_a_group_or_one_of_its_members_can_be_named(read):
    class Leave(BaseModel):
        days: int
        paid: bool

    entry = {"inputs": {"ask": Q, "lang": "en"}, "outputs": {"days": 25, "paid": True}}
    columns = {"question": "inputs.ask", "gold": "outputs"}
    for kind in ("csv", "jsonl"):
        row = read(kind, entry, columns=columns, answer_type=Leave)
        assert (row.question.text, row.gold) == (Q, (entry["outputs"],))


@pytest.mark.parametrize(
    "other",
    ["correctedAnswer", "Model answer", "correct_option", "response", "confidence", "contexts"],
)
def test_an_answer_that_may_be_the_models_is_not_gold(read, other):
    entry = {"question": Q, "answer": SAID, other: TRUE}
    with pytest.raises(ValueError, match=f"beside '{other}', the column 'answer'.*--gold-column"):
        read("csv", entry)
    assert read("csv", entry, columns={"gold": "answer"}).gold == (SAID,)


def test_a_second_column_of_answers_is_known_by_its_cells(read):
    rows = [{"question": Q, "answer": said, "Lösung": TRUE} for said in (SAID, TRUE)]
    with pytest.raises(ValueError, match="beside 'Lösung'"):
        read("csv", *rows)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"inputs": {"q": Q}, "outputs": {"answer": SAID}, "run_type": "chain"}, "no gold column"),
        ({"question": Q, "response": SAID, "label": 0}, "'label' may not be the gold"),
        ({"question": Q, "label": SAID, "true_label": TRUE}, "beside 'true_label'"),
        ({"question": Q, "answer": "a", "response": "b", "gold": "c"}, "--answer-column"),
        ({"question": Q, "__expected": "llm-rubric: is polite"}, "is an assertion"),
        ({"question": Q, "__expected": "is-json"}, "is an assertion"),
    ],
)
def test_a_doubt_stops_the_reading(read, entry, message):
    with pytest.raises(ValueError, match=message):
        read("jsonl", entry)


@pytest.mark.parametrize(
    ("entry", "role"),
    [
        ({"question": Q, "gold": TRUE, "retrieved_docs": "Text."}, "context"),
        ({"question": Q, "gold": TRUE, "gpt4_output": SAID}, "answer"),
        ({"question": Q, "gold": TRUE, "expected_output": SAID}, "gold"),
        ({"question": Q, "answer": SAID, "正解": TRUE}, "gold"),
    ],
)
def test_a_column_that_might_matter_is_not_left_in_silence(read, caplog, entry, role):
    read("csv", entry)
    assert repr(list(entry)[-1]) in caplog.text
    assert f"--{role}-column" in caplog.text


def test_a_plain_file_gives_no_warning(read, caplog):
    read("csv", {"question": Q, "answer": TRUE})
    read("csv", LAYOUTS["old Ragas"] | {"context_recall": 1, "topic": "HR"})
    assert not caplog.text


def test_the_commands_say_which_columns_they_use(tmp_path, server, capsys):
    write_rows(path := tmp_path / "rows.csv", LAYOUTS["DeepEval"], [LAYOUTS["DeepEval"]])
    flags = ["--model", "tiny", "--base-url", server.url, "--dry-run"]
    for command in ("score", "eval"):
        assert main([command, str(path), *flags, "--out", str(tmp_path / "out.csv")]) == 0
        assert (
            "Columns of rows.csv: question: 'input'; context: 'retrieval_context'; "
            "answer: 'actual_output'; gold: 'expected_output'; not used: 'context'"
        ) in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "gold", ["grep FAIL app.log | wc -l", "|x-1|", "[2, 5]", "P(A|B)", "a||b", r"a\|b", "[a]"]
)
def test_gold_with_a_bar_or_brackets_stays_whole(read, kind, gold):
    assert read(kind, {"question": Q, "gold": gold}).gold == (gold,)


@pytest.mark.parametrize(
    "cell", ["Ann Roe|A. Roe", "['Ann Roe', 'A. Roe']", "['Ann Roe'\n 'A. Roe']"]
)
def test_only_a_table_writes_a_list_as_text(read, cell):
    assert read("csv", {"question": Q, "answers": cell}).gold == ("Ann Roe", "A. Roe")
    assert read("jsonl", {"question": Q, "answers": cell}).gold == (cell,)


def test_a_worked_solution_gives_its_result(read):
    assert read("jsonl", {"question": Q, "answer": "7*6=<<7*6=42>>42\n#### 42"}).gold == ("42",)


@pytest.mark.parametrize(
    ("value", "code", "kind", "gold"),
    [
        (0.5, "0%", "number", 50),
        (0.125, "0.0%", "text", "12.5%"),
        (2134, "00000", "text", "02134"),
        (2125551234, r"\(000\)\ 000\-0000", "text", "(212) 555-1234"),
        (19.98999, "0.00", "number", 19.99),
        (1234.5, "#,##0.00", "text", "1234.5"),
        (-1234.5, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_)', "number", -1234.5),
        (0, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_)', "number", 0),
        (1234.5, r"#,##0.00\ [$€-407]", "number", 1234.5),
        (-0.04, "0%;[Red]0%", "number", -4),
        (1.5, "# ?/?", "number", 1.5),
        (12300, "0.00E+00", "number", 12300),
        (date(2024, 3, 1), "d mmm yyyy", "text", "1 Mar 2024"),
        (date(2024, 3, 1), "DD.MM.YYYY", "text", "01.03.2024"),
        (date(2024, 3, 1), "mm-dd-yy", "text", "2024-03-01"),
        (datetime(2024, 3, 1), "YYYY-MM-DD HH:MM:SS", "text", "2024-03-01"),
        (time(19, 30), "h:mm AM/PM", "text", "7:30 PM"),
        (2.675, "0.00", "number", 2.68),
        (5551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "text", "555-1234"),
        (2125551234, r"[<=9999999]###\-####;\(###\)\ ###\-####", "text", "(212) 555-1234"),
        (42, '"INV-"0000', "text", "INV-0042"),
        (1234567, '#,##0,"K"', "text", "1,235K"),
        (5, 'General" kg"', "text", "5 kg"),
        (timedelta(hours=30, minutes=5), "[h]:mm", "text", "30:05"),
        (datetime(2024, 3, 1, 9, 5), "m/d/yyyy hh:mm", "text", "3/1/2024 09:05"),
        (date(2024, 3, 1), r"[$-409]dddd\,\ mmmm\ d;@", "text", "Friday, March 1"),
    ],
)
def test_a_workbook_cell_reads_as_it_is_shown(tmp_path, value, code, kind, gold):
    book = Workbook()
    book.active.append(["question", "gold"])
    book.active.append([Q, value])
    book.active["B2"].number_format = code
    book.save(path := tmp_path / "rows.xlsx")
    assert [row.gold for row in open_file(path, answer_type=kind, needs_gold=True)] == [(gold,)]


@pytest.mark.parametrize(
    ("value", "code", "stored"),
    [(date(2024, 3, 1), r"[$-407]d\.\ mmmm", "2024-03-01"), (12, "[DBNum1]0", "12")],
)
def test_a_format_that_cannot_be_shown_is_refused_where_it_counts(tmp_path, value, code, stored):
    book = Workbook()
    book.active.append(["question", "note"])
    book.active.append([Q, value])
    book.active["B2"].number_format = code
    book.save(path := tmp_path / "rows.xlsx")
    assert [row.columns["note"] for row in open_file(path)] == [stored]
    with pytest.raises(ValueError, match=f"row 2: the context {stored} has a format"):
        open_file(path, columns={"context": "note"})


def test_a_chain_is_given_a_workbooks_cells_as_they_are_shown(tmp_path, model):
    book = Workbook()
    book.active.append(["zip"])
    book.active.append([2134])
    book.active["A2"].number_format = "00000"
    book.save(path := tmp_path / "rows.xlsx")
    chain = with_confidence(ChatPromptTemplate([("user", "Where is {zip}?")]) | model)
    score(path, chain, out=tmp_path / "out.csv")
    assert "Where is 02134?" in str(model.calls[0])


def test_a_confidence_keeps_the_digits_that_its_format_hides(tmp_path):
    book = Workbook()
    for row in [["correct", "confidence"], *[[True, 0.946]] * 60]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = "0%"
    book.save(path := tmp_path / "rows.xlsx")
    assert fit_policy(path) == fit_policy([True] * 60, [0.946] * 60)


@pytest.fixture
def model():
    return ScriptedChatModel("Answer: billing\nConfidence: 90%")


def test_the_output_of_score_holds_answers_and_no_gold(tmp_path, model):
    write_rows(source := tmp_path / "in.jsonl", ["question"], [{"question": "-D or -d?"}])
    score(source, model, "vanilla", out=(out := tmp_path / "out.csv"))
    (row,) = open_file(out)
    assert (row.question.text, row.question.answer) == ("-D or -d?", "billing")
    with pytest.raises(ValueError, match="beside 'confidence', the column 'answer' may not be"):
        open_file(out, needs_gold=True)


def test_a_run_without_gold_resumes_once_its_file_has_some(tmp_path, model):
    rows = [{"question": Q, "expected_output": TRUE}]
    write_rows(source := tmp_path / "in.csv", rows[0], rows)
    options = {"out": tmp_path / "out.csv"}
    score(source, model, "vanilla", columns={"gold": ""}, **options)
    (result,) = score(source, model, "vanilla", max_calls=0, **options).results("vanilla")
    assert (result.estimate.answer, result.row.gold) == ("billing", (TRUE,))


def test_a_run_that_stored_a_list_of_passages_as_one_resumes(tmp_path, model):
    rows, out = [{"question": Q, "contexts": str(PASSAGES)}], tmp_path / "out.csv"
    for name in ("whole.jsonl", "split.csv"):
        write_rows(tmp_path / name, rows[0], rows)
    score(tmp_path / "whole.jsonl", model, "vanilla", out=out)
    run = score(tmp_path / "split.csv", model, "vanilla", out=out, max_calls=0)
    assert [result.row.question.context for result in run.results("vanilla")] == [PASSAGES]


def test_a_run_that_stored_a_number_without_its_unit_resumes(tmp_path):
    model = ScriptedChatModel("Answer: 5\nConfidence: 90%")
    options = {"out": tmp_path / "out.csv", "answer_type": "number"}
    for name, answer in (("bare", "5"), ("unit", "$5"), ("other", "$6")):
        (tmp_path / f"{name}.csv").write_text(f"question,answer\nHow much?,{answer}\n")
    score(tmp_path / "bare.csv", model, "vanilla", **options)
    assert score(tmp_path / "unit.csv", model, "vanilla", max_calls=0, **options).size == 1
    with pytest.raises(ValueError, match="row 1 of the data is not the same"):
        score(tmp_path / "other.csv", model, "vanilla", **options)


def test_an_inboxs_export_cannot_certify_a_wrong_model(tmp_path, model):
    inbox = Inbox(tmp_path / "inbox.db")
    estimator = create_estimator(model, "vanilla", choices=["billing", "legal"])
    gate = create_gate(estimator, on_low="flag", inbox=inbox, audit_rate=1.0)
    for n in range(4):
        gate.invoke(f"Ticket {n}")
    for n, review in enumerate(inbox.pending()):
        inbox.decide(review.id, {"type": "edit", "answer": "legal"} if n % 2 else "approve")
    verdicts = list(inbox.export())

    def run(name, changes, **options):
        write_rows(path := tmp_path / name, verdicts[0], [row | changes for row in verdicts])
        return evaluate(path, model, "vanilla", out=tmp_path / f"{name}.run", **options)

    for name in ("audits.jsonl", "audits.csv"):
        audits = run(name, {})
        assert [result.correct for result in audits.results("vanilla")] == [True, False] * 2
        assert fit_policy(audits, max_error=0.4).threshold is None
    with pytest.raises(ValueError, match="no fair sample"):
        fit_policy(run("reviews.jsonl", {"kind": "review"}))
    with pytest.raises(ValueError, match="the reviewer did not accept"):
        fit_policy(run("own.jsonl", {}, columns={"gold": "answer"}))
    for changes in ({"reviewer_answer": None}, {"correct": None}):
        with pytest.raises(ValueError, match="the reviewer gave no right answer"):
            run("rejected.jsonl", changes)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "code", ["    a = 1\n    b = 2", "\treturn 1", "a|b", "[1, 2]", "x\n#### 42", "'\xa0e\u0301'"]
)
def test_a_cell_of_code_is_taken_as_it_is(read, kind, code):
    cells = {"question": Q, "answer": f"\n{code}\n", "gold": f"```py\n{code}\n```"}
    row = read(kind, cells, answer_type="code")
    assert (row.question.answer, row.gold) == (code, (code,))
    assert read(kind, {"question": Q, "gold": code}, answer_type="code").gold == (code,)


def test_a_list_of_code_is_several_answers_and_a_table_says_so(read, caplog):
    def gold(kind, cell):
        return read(kind, {"question": Q, "gold": cell}, answer_type="code").gold

    assert gold("jsonl", ["  a", "b"]) == ("  a", "b")
    assert gold("jsonl", '["a", "b"]') == gold("csv", '```\n["a", "b"]\n```') == ('["a", "b"]',)
    assert gold("csv", " ls") == ("ls",)
    assert not caplog.text
    assert gold("csv", '["a", "b"]') == ("a", "b")
    assert "read as 2 accepted answers" in caplog.text


def test_a_run_grades_a_number_with_its_unit(tmp_path):
    rows = {
        ",5 g": False,
        ",5 milligrams": True,
        ",5": True,
        ",5 g|5 mg": True,
        ",5 g|7 mg": False,
        "5 g,5 mg": False,
        "5 g,5 grams": True,
    }
    (path := tmp_path / "rows.csv").write_text(
        "question,answer,gold\n" + "".join(f"Dose?,{row}\n" for row in rows)
    )
    model = ScriptedChatModel("Answer: 5 mg\nConfidence: 90%")
    run = evaluate(path, model, "support", out=tmp_path / "run", answer_type="number")
    assert [result.correct for result in run.results("support")] == list(rows.values())


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_text_with_its_source_needs_no_question(tmp_path, kind):
    path, out = tmp_path / f"rows.{kind}", tmp_path / "scored.jsonl"
    rows = [{"context": PASSAGES[0], "answer": answer} for answer in (TRUE, SAID)]
    lines = ["context,answer", *(",".join(row.values()) for row in rows)]
    path.write_text("\n".join(lines if kind == "csv" else map(json.dumps, rows)))
    score(path, None, "claims", verify=lambda claim, text: float(claim in text), out=out)
    assert [json.loads(line)["confidence"] for line in out.read_text().splitlines()] == [1, 0]
