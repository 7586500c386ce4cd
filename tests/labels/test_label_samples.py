"""The draw, stopping and resuming, and the certificate that comes of it."""

from collections import Counter
from pathlib import Path

import pytest

from howsure import create_estimator, create_gate, fit_policy
from howsure.evals import evaluate, score
from howsure.evals.data import open_file
from howsure.testing import ScriptedChatModel
from tests.labels.labelling import (
    TEAMS,
    Person,
    always_billing,
    lines,
    number_in,
    router,
    team_of,
    tickets,
    write,
)
from tests.scripts import says

READING = {"columns": {"question": "Text"}, "choices": TEAMS}


def person(model=None, out="gold.jsonl", sample=12, **options):
    if not Path("tickets.csv").exists():
        tickets("tickets.csv", 200)
    return Person("tickets.csv", model or router(), out, sample, **READING | options)


def drawn(path="gold.jsonl"):
    return [number_in(line["question"]) for line in lines(path)]


def test_every_row_is_as_likely_as_any_other_at_each_place():
    rows = open_file(tickets("tickets.csv", 5), **READING)
    places = Counter(
        (place, row.id) for seed in range(500) for place, row in enumerate(rows.draw(2, seed))
    )
    assert len(places) == 10
    assert 65 < min(places.values()) <= max(places.values()) < 135


def test_the_sample_follows_the_seed_and_not_the_scores():
    person().route()
    person(router(lambda text: says("B", number_in(text) % 90 + 1)), "other.jsonl").route()
    person(out="seeded.jsonl", seed=1).route()
    assert drawn() == drawn("other.jsonl") != drawn("seeded.jsonl")
    assert drawn() != sorted(drawn())
    assert len(set(drawn())) == 12


def test_a_small_file_is_taken_whole_and_each_repeat_counts(caplog):
    source = write("in.jsonl", [{"question": f"Ticket {n % 2}."} for n in range(5)])
    assert Person(source, router(), "gold.jsonl", choices=TEAMS).route() == 5
    assert sorted(line["id"] for line in lines("gold.jsonl")) == list("12345")
    assert "3 of the 5 rows repeat" in caplog.text


def test_the_labels_certify_the_estimator_that_scored_them_and_no_other(caplog):
    person(sample=80).route()
    policy = fit_policy("gold.jsonl", max_error=0.1)
    assert (policy.threshold, policy.rows) == (0.9, 80)

    model = router()
    run = evaluate("gold.jsonl", model, "vanilla", out="run")
    assert [r.correct for r in run.results("vanilla")] == [n % 5 > 0 for n in drawn()]
    assert fit_policy(run, max_error=0.1) == policy == fit_policy(lines("gold.jsonl"), None, 0.1)
    assert caplog.text == ""

    def gate(model, method="vanilla", choices=TEAMS):
        estimator = create_estimator(model, method, choices=choices)
        return create_gate(estimator, policy=policy, on_low="abstain")

    outcomes = [gate(model).invoke(f"Ticket {n}.")["outcome"] for n in (1001, 1000)]
    assert outcomes == ["accepted", "abstained"]
    for other in ([router(name="next")], [model, "cot"], [model, "vanilla", TEAMS[:2]]):
        with pytest.raises(ValueError, match="fitted for another set-up"):
            gate(*other)


def test_stopping_loses_no_label_and_a_larger_sample_goes_on_from_the_smaller():
    model = router()
    person(model).route(5)
    first = lines("gold.jsonl")
    assert person(model).route() == 7
    assert person(model, sample=20).route() == 8
    assert len(first) == 5
    assert lines("gold.jsonl")[:5] == first
    assert len(model.calls) == 20
    person(out="at-once.jsonl", sample=20).route()
    grown, at_once = lines("gold.jsonl"), lines("at-once.jsonl")
    assert grown[0]["howsure"]["sample"] < at_once[0]["howsure"]["sample"]
    for line in grown + at_once:
        del line["howsure"]["sample"]
    assert grown == at_once


def test_rows_cannot_be_picked():
    someone = person()
    assert [someone.client.get(f"/rows/{n}").status_code for n in (0, 1, 2)] == [404, 200, 404]
    assert someone.client.post("/rows/2", data={"type": "approve"}).status_code == 404
    assert not Path("gold.jsonl").exists()


def test_skipping_the_mistakes_certifies_nothing(caplog):
    someone = person(router(lambda text: says("A", 90)), sample=80)
    while someone.is_asked:
        someone.press("approve" if team_of(someone.page.text) == "billing" else "skip")
    skipped = [n for n in drawn() if n % 5 == 0]
    assert fit_policy("gold.jsonl", max_error=0.1).threshold is None
    assert f"{len(skipped)} of 80 rows have no verdict, and count as wrong" in caplog.text
    run = evaluate("gold.jsonl", router(lambda text: says("B", 90)), "vanilla", out="run")
    assert not any(result.correct for result in run.results("vanilla"))
    assert fit_policy(run).rows == 80
    assert f"{len(skipped)} rows were labelled with no right answer" in caplog.text

    someone.go(f"/rows/{drawn().index(skipped[0]) + 1}")
    assert someone.route() == len(skipped)
    assert "All 80 rows are labelled" in someone.page.text


def test_going_back_replaces_a_label():
    someone = person(sample=3)
    someone.press("approve")
    assert 'href="/rows/1"' in someone.page.text
    someone.go("/rows/1")
    someone.press("option-3")
    assert someone.page.url.path == "/rows/2"
    assert [(line["correct"], line["gold"]) for line in lines("gold.jsonl")] == [(False, "sales")]


def test_a_verdict_from_a_page_that_showed_another_row_is_refused():
    stale = person(out="other.jsonl", seed=1).page
    someone = person()
    someone.page = stale
    assert someone.press("approve").status_code == 409
    assert not Path("gold.jsonl").exists()


@pytest.mark.parametrize("labels", [0, 3])
@pytest.mark.parametrize(
    ("change", "messages"),
    [
        ({"seed": 1}, ["or --seed has changed", "was drawn with --seed 0"]),
        ({"sample": 5}, ["give --sample 12"] * 2),
        ({"sample": 2}, ["give --sample 12", "has 3 rows already"]),
        ({"choices": TEAMS[:2]}, ["an option for reading it"] * 2),
        ({"model": router(name="next")}, ["'router' and is now 'next'", "--reuse gold.jsonl"]),
        ({"version": "2"}, ["version was None and is now '2'"] * 2),
        ({}, ["is of other rows", "is not the row that this sample has there"]),
    ],
)
def test_a_change_is_named_and_costs_nothing(change, messages, labels):
    model = router()
    person(model).route(labels)
    before = labels and lines("gold.jsonl")
    if not change:
        Path("tickets.csv").write_text(Path("tickets.csv").read_text().replace("Ticket 0.,0\n", ""))
    with pytest.raises(ValueError, match=messages[labels > 0]):
        person(**{"model": model, **change})
    assert len(model.calls) == 12
    assert before == (labels and lines("gold.jsonl"))


@pytest.mark.parametrize("content", ['{"question": "Mine", "gold": "a"}\n', "notes", "[1]"])
def test_another_file_is_never_overwritten(content):
    Path("gold.jsonl").write_text(content)
    with pytest.raises(ValueError, match="left as it is"):
        person()
    assert Path("gold.jsonl").read_text() == content
    assert not Path("gold.jsonl.run").exists()


def test_a_label_that_cannot_be_written_is_not_taken(monkeypatch):
    someone = person()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("the disk is full")))
        assert "The disk is full" in someone.press("approve").text
    assert someone.sheet.progress().done == 0
    someone.press("approve")
    assert len(lines("gold.jsonl")) == 1


def test_gold_that_is_edited_in_the_file_is_kept_and_graded_again():
    someone = person(sample=3)
    someone.press("approve")
    write("gold.jsonl", [{**lines("gold.jsonl")[0], "gold": "sales"}])
    with pytest.raises(ValueError, match="has been edited"):
        fit_policy("gold.jsonl")
    someone.press("approve")
    labelled = [(line["gold"], line["correct"]) for line in lines("gold.jsonl")]
    assert labelled == [("sales", False), ("billing", True)]
    assert fit_policy("gold.jsonl").rows == 2


def test_a_failed_row_stays_in_the_sample_and_is_graded_once_it_is_answered(caplog):
    person(router(lambda t: TimeoutError() if number_in(t) % 2 else always_billing(t))).route()
    failed = [n % 2 == 1 for n in drawn()]
    assert [line["confidence"] == 0 for line in lines("gold.jsonl")] == failed
    assert fit_policy("gold.jsonl").rows == 12
    assert f"{sum(failed)} of 12 rows failed" in caplog.text

    model = router()
    assert person(model).route() == 0
    assert len(model.calls) == sum(failed) > 0
    scored = [(line["correct"], line["confidence"]) for line in lines("gold.jsonl")]
    assert scored == [(True, 0.9) if n % 5 else (False, 0.6) for n in drawn()]


def test_a_panel_that_lacked_a_member_certifies_nothing():
    down = ScriptedChatModel(TimeoutError(), model_name="down")
    person([router(), router(name="second"), down], method="cot").route()
    with pytest.raises(ValueError, match="down failed in 12 of 12 rows"):
        fit_policy("gold.jsonl")


def test_the_labels_of_two_set_ups_are_not_mixed():
    person(sample=2).route()
    person(router(name="next"), "other.jsonl", sample=2).route()
    with pytest.raises(ValueError, match="scored by different set-ups"):
        fit_policy(lines("gold.jsonl") + lines("other.jsonl"))
    plain = [{"correct": True, "confidence": 1}]
    for rows in (plain + lines("gold.jsonl"), lines("gold.jsonl") + plain):
        with pytest.raises(ValueError, match="howsure label"):
            fit_policy(rows)


def test_old_verdicts_do_not_certify_what_score_makes_of_the_file():
    person(sample=2).route()
    score("gold.jsonl", router(name="next"), "vanilla", out="scored.jsonl")
    with pytest.raises(ValueError, match="an answer that nobody has labelled"):
        fit_policy("scored.jsonl")


def test_an_inbox_export_is_no_traffic():
    source = write("in.jsonl", [{"question": "?", "kind": "review", "reviewer_answer": "a"}])
    with pytest.raises(ValueError, match="no random sample"):
        Person(source, router(), "gold.jsonl")
