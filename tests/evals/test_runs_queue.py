"""`score` queues its unsure rows, and merges their verdicts."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from howsure import Inbox, create_estimator, fit_policy
from howsure._cli import main
from howsure.evals import RunStoppedError, evaluate, merge_verdicts, score
from howsure.testing import ScriptedChatModel
from tests.provider_server import Reply
from tests.scripts import says

OWN = {"note": " =1+1\r\n", "outcome": "mine"}


@pytest.fixture(autouse=True)
def _questions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HOWSURE_INBOX", raising=False)
    rows = [{"question": text, **OWN} for text in ["Easy?", *["Hard?"] * 5]]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))


def model():
    return ScriptedChatModel({"Easy?": says("Paris", 90), "": says("Lyon", 40)})


def read(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file))


def outcomes(path):
    return [(row["outcome"], row["final_answer"] or None) for row in read(path)]


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv"])
def test_each_row_is_queued_once_and_gets_its_own_verdict(database, out):
    events, asked = [], model()
    inbox = Inbox(database, on_event=lambda event, review: events.append(event))
    for _ in range(2):
        score("in.jsonl", asked, "vanilla", out=out, inbox=inbox)
    assert events == ["opened"] * 5
    assert outcomes(out) == [("accepted", "Paris"), *[("queued", None)] * 5]
    before = read(out)

    reviews = {review.metadata["row"]: review.id for review in inbox.pending()}
    inbox.decide(reviews["6"], "approve", by="day-shift")
    inbox.decide(reviews["2"], {"type": "edit", "answer": "=A1"})
    inbox.decide(reviews["3"], {"type": "reject", "message": "@all no"})
    inbox.decide(reviews["5"], {"type": "respond", "message": "Nice"})
    for _ in range(2):
        counts = merge_verdicts(out, inbox)
    guard = "'" if out.endswith(".csv") else ""
    assert outcomes(out) == [
        ("accepted", "Paris"),
        ("edited", f"{guard}=A1"),
        ("rejected", None),
        ("queued", None),
        ("responded", "Nice"),
        ("approved", "Lyon"),
    ]
    assert counts == {outcome: 1 for outcome, _ in outcomes(out)}
    merged = read(out)
    assert (merged[2]["review_message"], merged[5]["reviewed_by"]) == (
        f"{guard}@all no",
        "day-shift",
    )
    kept = ("question", "note", "input_outcome", "answer", "confidence")
    assert [[row[k] for k in kept] for row in merged] == [[row[k] for k in kept] for row in before]
    assert merged[0]["note"] == guard + OWN["note"]

    score("in.jsonl", asked, "vanilla", out=out, inbox=inbox, threshold=0.1)
    assert read(out) == merged
    assert (len(asked.calls), len(inbox.pending())) == (6, 1)


def test_a_run_that_resumes_or_grows_queues_only_what_is_new():
    inbox, options = Inbox("inbox.db"), {"out": "out.jsonl", "seed": 3, "concurrency": 1}
    with pytest.raises(RunStoppedError):
        score("in.jsonl", model(), "vanilla", inbox=inbox, limit=3, max_calls=2, **options)
    assert outcomes("out.jsonl")[2] == (None, None)
    for limit in (3, 6):
        score("in.jsonl", model(), "vanilla", inbox=inbox, limit=limit, **options)
    assert sorted(review.metadata["row"] for review in inbox.pending()) == list("23456")


def test_two_runs_of_one_file_share_no_review():
    inbox = Inbox("inbox.db")
    for out in ("a.jsonl", "b.jsonl"):
        score("in.jsonl", model(), "vanilla", out=out, inbox=inbox)
    assert len(inbox.pending()) == 10


def test_a_verdict_stays_with_the_answer_that_the_reviewer_saw():
    inbox, options = Inbox("inbox.db"), {"out": "out.jsonl", "samples": 3, "limit": 1}
    options |= {"choices": ["Paris", "Lyon"], "inbox": inbox}
    for rest in (TimeoutError(), says("B", 90)):
        votes = ScriptedChatModel([says("A", 90), rest, rest])
        score("in.jsonl", votes, "self-consistency", **options)
    (review,) = inbox.pending()
    inbox.decide(review.id, "approve")
    merge_verdicts("out.jsonl", inbox)
    (row,) = read("out.jsonl")
    assert (row["answer"], row["final_answer"]) == ("Paris", "Paris")


def test_the_verdicts_on_queued_rows_certify_nothing():
    inbox = Inbox("inbox.db")
    score("in.jsonl", model(), "vanilla", out="out.jsonl", inbox=inbox)
    for review in inbox.pending():
        inbox.decide(review.id, "approve")
    Path("verdicts.jsonl").write_text("\n".join(map(json.dumps, inbox.export())))
    for source in ("verdicts.jsonl", evaluate("verdicts.jsonl", model(), "vanilla", out="run")):
        with pytest.raises(ValueError, match="no fair sample"):
            fit_policy(source)


def test_an_existing_answer_is_queued_with_its_unit():
    inbox, row = Inbox("inbox.db"), {"question": "Dose?", "answer_type": "number", "answer": "5 g"}
    Path("in.jsonl").write_text(json.dumps(row))
    score("in.jsonl", ScriptedChatModel(says("5 mg", 90)), out="out.jsonl", inbox=inbox)
    assert [review.case["question"]["answer"] for review in inbox.pending()] == ["5 g"]


def test_a_policy_says_which_rows_are_unsure():
    estimator, inbox = create_estimator(model(), "vanilla"), Inbox("inbox.db")
    policy = fit_policy([True] * 100, [0.95] * 100, estimator=estimator)
    score("in.jsonl", model(), "vanilla", out="out.jsonl", inbox=inbox, policy=policy)
    assert [review.case["threshold"] for review in inbox.pending()] == [0.95] * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5, "inbox": None}, "needs an inbox"),
        ({"threshold": 80}, "from 0 to 1"),
        ({"threshold": 0.5, "policy": fit_policy([True] * 50, [0.9] * 50)}, "not both"),
        ({"threshold": 0.5, "early_stop": 0.9}, "must be 0.9 too"),
    ],
)
def test_a_bad_rule_is_refused_before_any_call(options, message):
    asked = model()
    with pytest.raises(ValueError, match=message):
        score("in.jsonl", asked, out="out.jsonl", **{"inbox": Inbox("inbox.db"), **options})
    assert asked.calls == []


def test_the_command_merges_into_a_sorted_file_with_no_model_and_no_run(server, capsys):
    server.respond = lambda body: Reply(says("Lyon", 90 if "Easy" in str(body) else 60))
    command = ["score", "in.jsonl", "--out", "out.csv", "--inbox", "inbox.db"]
    scoring = ["--model", "tiny", "--base-url", server.url, "--method", "cot", "--threshold", "0.7"]
    assert main([*command, *scoring]) == 0
    assert capsys.readouterr().out == "6 rows written to out.csv\n5 queued, 1 accepted\n"
    rows = [{**row, "Später": "ja"} for row in reversed(read("out.csv"))]
    with Path("out.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    shutil.rmtree("out.csv.run")
    Inbox("inbox.db").decide(rows[0]["review_id"], "approve")

    assert main([*command, "--merge", "--queue", "other"]) == 1
    assert "in the queue 'other'" in capsys.readouterr().err
    assert main([*command, "--merge"]) == 0
    assert capsys.readouterr().out == "4 queued, 1 approved, 1 accepted\n"
    assert read("out.csv") == [
        {**rows[0], "outcome": "approved", "final_answer": "Lyon"},
        *rows[1:],
    ]
    assert len(server.requests) == 6


def test_only_the_output_of_a_queued_run_is_merged():
    score("in.jsonl", model(), "vanilla", out="out.jsonl")
    with pytest.raises(ValueError, match="were not queued"):
        merge_verdicts("out.jsonl", Inbox("inbox.db"))
