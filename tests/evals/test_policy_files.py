import json
import subprocess
import sys
from math import nan
from random import Random

import pytest

from howsure import Policy, fit_policy

ROWS = [{"correct": True, "confidence": 0.9}] * 90 + [{"correct": False, "confidence": 0.3}] * 10


@pytest.fixture(scope="module")
def policy():
    return fit_policy(ROWS)


def test_a_policy_survives_its_file(policy, tmp_path):
    policy.save(tmp_path / "new" / "p.json")
    loaded = Policy.load(tmp_path / "new" / "p.json")
    assert (loaded, loaded.id) == (policy, policy.id)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["p.json"]
    scores = (0.9, 0.3 * 3, 1, 0.89, nan, 90, None)
    assert [loaded.accepts(score) for score in scores] == [True] * 3 + [False] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: json.dumps(data)[:40], "not JSON"),
        (lambda data: "[]", "not a howsure policy"),
        (lambda data: json.dumps(data | {"format_version": 2}), "upgrade howsure"),
        (lambda data: json.dumps(data | {"threshold": 0.2}), "was edited"),
        (lambda data: json.dumps(data | {"threshold": nan}), "damaged: threshold"),
    ],
)
def test_a_bad_file_is_refused(policy, tmp_path, change, message):
    policy.save(path := tmp_path / "p.json")
    path.write_text(change(json.loads(path.read_text())))
    with pytest.raises(ValueError, match=message):
        Policy.load(path)


def test_using_a_policy_loads_no_scientific_library(policy, tmp_path):
    policy.save(tmp_path / "p.json")
    code = (
        "import sys, howsure; p = howsure.Policy.load('p.json'); p.calibrate(0.9); "
        "print(p.accepts(0.9), {'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [
        b"True",
        b"set()",
    ]


def test_a_table_gives_the_same_policy(policy, tmp_path):
    lines = ["Correct;Confidence", *["yes;0,9"] * 90, *["FALSE;0,3"] * 10]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    assert fit_policy(tmp_path / "rows.csv") == fit_policy(tmp_path / "rows.jsonl") == policy


@pytest.mark.parametrize(
    "row",
    [
        {"answer": None, "confidence": 0},
        {"answer": nan, "confidence": nan, "correct": nan},
        {"status": "failed", "confidence": "0.0", "correct": ""},
        {"agreeing": [], "confidence": 1, "correct": True},
    ],
)
def test_unanswered_rows_are_never_accepted(row):
    assert fit_policy([*ROWS[:90], *[row] * 10]).coverage == 0.9


@pytest.mark.parametrize(
    "wrong", [{"correct": False, "status": "failed"}, {"correct": "", "kind": "audit"}]
)
def test_no_other_column_hides_a_confident_wrong_row(wrong):
    assert fit_policy([*ROWS[:90], *[{**wrong, "confidence": 0.9}] * 90]).threshold is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([True], [0.5], 5), "max_error must be above 0 and below 1"),
        (([True], [0.5], 0.05, nan), "delta must be"),
        (([True, True], [0.5]), "has 2 items"),
        (([], []), "no rows"),
        (([True, False],), "two lists"),
        (([{"confidence": 0.5}],), "row 1: 'correct' must be"),
        (([{"correct": 1, "confidence": 85}],), "from 0 to 1, not 85"),
        (([{**ROWS[0], "kind": "review"}],), "no fair sample"),
        (([{**ROWS[0], "answer": ""}],), "confidence must be 0, not 0.9"),
        (([{"status": "unfinished", "confidence": 0}],), "never scored"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_policy(*arguments)


def varied(size):
    random = Random(0)
    return [{"correct": True, "confidence": random.choice([0.8, 0.9, 1])} for _ in range(size)]


def test_rows_that_were_pasted_twice_certify_no_more(tmp_path, caplog):
    rows = [{"ID": n, **row} for n, row in enumerate(varied(40))]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows * 2)))
    policy = fit_policy(path)
    assert (policy.rows, policy.threshold) == (40, None)
    assert policy == fit_policy(rows)
    assert caplog.messages == ["40 rows are copies of others, id and all, and are left out"]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (varied(40) * 2, "a stretch of rows comes twice"),
        (
            [{"Prompt": f"Is it {n // 2}?", **ROWS[0]} for n in range(80)],
            "40 of the 80 rows repeat",
        ),
        ([{"question": "Is it?", "context": n, **ROWS[0]} for n in range(80)], None),
        ([{"id": "", **ROWS[0]}] * 80, None),
        (varied(2000), None),
        (sorted(varied(200), key=str), None),
    ],
)
def test_repeats_with_no_id_count_and_get_a_warning(rows, warning, caplog):
    assert fit_policy(rows).rows == len(rows)
    assert [message[: len(warning or "")] for message in caplog.messages] == [warning] * bool(
        warning
    )
