import csv
import json

import pytest

from howsure import Question
from howsure.evals.data import Row, is_correct, task_metrics, write_rows

TEXT = Question("What?")
CHOICE = Question("Which?", choices=["x", "y", "z"])
LABELS = Question("Which?", choices=["x", "y"], answer_type="labels")
BOOLEAN = Question("Is it?", answer_type="boolean")
ENTITIES = Question("Which?", answer_type="entities", context="Nitric oxide and zinc react")


@pytest.mark.parametrize(
    ("question", "answer", "gold", "expected"),
    [
        (TEXT, "the Beatles.", ["Wings", "Beatles"], True),
        (TEXT, "not Beatles", ["Beatles"], False),
        (TEXT, None, ["None"], False),
        (TEXT, "a", [], False),
        (TEXT, "3.50", ["3,5"], True),
        (TEXT, "twelve", ["12"], True),
        (TEXT, "-12", ["12"], False),
        (TEXT, "7", ["007"], False),
        (TEXT, "Yes", ["True"], True),
        (TEXT, "Yes, it is.", ["Yes"], True),
        (TEXT, "No, it isn't", ["No"], True),
        (TEXT, "是的", ["Yes"], True),
        (Question("Is Oslo in Norway?"), "Yes, Oslo is in Norway.", ["Yes"], True),
        (TEXT, "Yes, unless it is late", ["Yes"], False),
        (TEXT, "Yes it is for members only", ["Yes"], False),
        (TEXT, "Yes.\nThat ends on Friday.", ["Yes"], False),
        (TEXT, "Yes, it is not", ["Yes"], False),
        (TEXT, "No, except on Sundays", ["No"], False),
        (TEXT, "是的，除非迟到", ["Yes"], False),
        (TEXT, "1,200 km.", ["1200"], True),
        (TEXT, "12, unless late", ["12"], False),
        (TEXT, "12 if late", ["12"], False),
        (TEXT, "12\nMembers pay less.", ["12"], False),
        (Question("How many?", answer_type="number"), 0.1 + 0.2, [0.3], True),
        (BOOLEAN, False, [False], True),
        (BOOLEAN, None, [False], False),
        (CHOICE, "y", ["x"], False),
        (LABELS, ["y", "x"], [["x", "y"]], True),
        (LABELS, ["x"], [["x", "y"]], False),
        (LABELS, [], [[]], True),
        (LABELS, None, [[]], False),
        (ENTITIES, ["ZINC"], [["zinc"]], True),
        (ENTITIES, ["zinc", "iron"], [["zinc"]], False),
    ],
)
def test_is_correct(question, answer, gold, expected):
    assert is_correct(question, answer, gold) is expected


@pytest.mark.parametrize(
    ("metric", "question", "gold", "answers", "expected"),
    [
        ("binary-f1", BOOLEAN, [True, True, False], [True, None, None], [1 / 3, 1 / 2]),
        ("class-f1", CHOICE, list("xxyy"), ["x", "y", "y", None], [1 / 2, 1 / 2, 7 / 12]),
        ("class-f1", CHOICE, ["x"], ["x"], [1, 1, 1]),
        ("class-f1", LABELS, [["x", "y"], []], [["x"], []], [1 / 2, 2 / 3, 1 / 2]),
        ("class-f1-with-none", LABELS, [["x"], [], []], [["x"], [], None], [2 / 3, 2 / 3, 5 / 6]),
        ("bio-f1", ENTITIES, [["Nitric oxide", "zinc"]], [["oxide", "zinc"]], [0, 2 / 5]),
        ("bio-f1", ENTITIES, [[]], [None], [0, 0]),
    ],
)
def test_task_metrics(metric, question, gold, answers, expected):
    rows = [Row(str(n), question, (answer,)) for n, answer in enumerate(gold)]
    assert list(task_metrics(metric, rows, answers).values()) == pytest.approx(expected)


def test_no_rows_have_no_accuracy():
    with pytest.raises(ValueError, match="need rows"):
        task_metrics("accuracy", [], [])


def test_csv_text_cannot_become_a_formula(tmp_path):
    risky = ["=1+1", "+A1", "-1+A1", "@SUM(1)", "\t=1", "  =1", "＝1"]
    values = [*risky, "a;=1+1", -5, "-5.5", None, ["é"], True]
    write_rows(tmp_path / "out.csv", ["=h"], ({"=h": value} for value in values))
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells[0] == "'=h"
    assert all(cell.startswith("'") for cell in cells[1:8])
    assert cells[8:] == ["a;'=1+1", "-5", "-5.5", "", '["é"]', "true"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path, row = tmp_path / "out.jsonl", {"b": "=1\u2028", "a": [1]}
    write_rows(path, ["a", "b"], [row])

    def failing():
        yield {"a": 2}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_rows(path, ["a"], failing())
    assert [json.loads(line) for line in path.read_text().splitlines()] == [row]
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ValueError, match=r"\.jsonl or \.csv"):
        write_rows(tmp_path / "out.xlsx", [], [])
