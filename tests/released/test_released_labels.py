"""A file that was labelled with a release is calibrated, reused and carried on."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from howsure import Policy, create_estimator, create_gate, fit_policy
from howsure.evals import evaluate
from tests.released import program
from tests.released.files import each_file, restore, within
from tests.released.models import QUESTIONS, sampler

pytestmark = each_file("labels/labelled.jsonl")


@pytest.fixture(autouse=True)
def _labels(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(path, tmp_path)
    restore(path.with_name("run.sql"), Path("labelled.jsonl.run/run.sqlite"))


def rows(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def label_with_nobody(model, **options):
    """`label` waits for a person if a label is missing, so it gets a thread that can be left."""
    pytest.importorskip("howsure.review.web", exc_type=ImportError)
    done = []
    thread = threading.Thread(
        target=lambda: done.append(program.labelled(model, port=0, **options)), daemon=True
    )
    thread.start()
    thread.join(60)
    assert done, "it failed, or asks for a label that it was given"


def test_labels_give_the_same_policy_for_the_same_estimator(path):
    released = Policy.load(path.with_name("policy.json"))
    policy = fit_policy("labelled.jsonl", max_error=released.max_error, delta=released.delta)
    assert (policy.rows, policy.threshold) == (released.rows, released.threshold) == (6, 0.9)
    gate = create_gate(create_estimator(sampler(), "cot"), policy=policy)
    assert gate.invoke(QUESTIONS["choice"])["outcome"] == "accepted"
    with pytest.raises(ValueError, match="another set-up: method"):
        create_gate(create_estimator(sampler(), "vanilla"), policy=policy)


def test_labelling_goes_on_with_no_call_and_no_label_lost(path):
    model = sampler()
    label_with_nobody(model)
    kept = [{key: row[key] for key in row if key != "howsure"} for row in rows(path)]
    assert (within(rows("labelled.jsonl"), kept), model.calls) == (kept, [])


def test_labels_are_reused_for_another_method(path):
    label_with_nobody(sampler(), out="again.jsonl", method="vanilla", reuse="labelled.jsonl")
    verdicts = [{"id": row["id"], "correct": row["correct"]} for row in rows(path)]
    assert within(rows("again.jsonl"), verdicts) == verdicts


def test_labels_are_gold_for_a_run(path):
    run = evaluate("labelled.jsonl", sampler(), "vanilla", out="run")
    assert [r.correct for r in run.results("vanilla")] == [row["correct"] for row in rows(path)]
