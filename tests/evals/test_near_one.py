"""Runs, policies and print, where scores differ only far behind the point."""

import json
from itertools import pairwise

import numpy as np
import pytest

from howsure import Policy
from howsure._core.display import percent
from howsure.evals import RunStoppedError, evaluate, fit_policy
from howsure.evals.report import write_report
from howsure.testing import ScriptedChatModel, with_probabilities

METHODS = ["token-probability", "reasoned-probability", "vanilla"]


def quiz(folder, size):
    rows = ({"question": f"Number {n}?", "choices": ["x", "y"], "gold": "x"} for n in range(size))
    (path := folder / "quiz.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def chance(number):
    return 1 - 10 ** -(4 + number / 2)


def reply(call):
    number = int(call.prompt.split("Number ")[1].split("?")[0])
    answer = "B" if number < 3 else "A"
    return with_probabilities("Answer: ", {answer: chance(number)}, "\nConfidence: 90%")


def test_a_run_shares_the_bare_call_and_is_rescored_from_its_tokens(tmp_path):
    model = ScriptedChatModel(reply)
    run = evaluate(quiz(tmp_path, 10), model, METHODS[1:], out=tmp_path / "run")
    assert len(model.calls) == 30
    scores = [result.estimate.confidence for result in run.rescore("token-probability")]
    assert scores == [round(chance(number), 12) for number in range(10)]
    run = evaluate(quiz(tmp_path, 10), model, METHODS, out=tmp_path / "run")
    assert len(model.calls) == 30
    assert {result.estimate.confidence for result in run.results("vanilla")} == {0.9}
    page = write_report(run, tmp_path / "report.html").read_text()
    assert "Nines in the confidence" in page
    assert "99.999% confident" in page


def test_a_model_without_probabilities_stops_a_run_at_once(tmp_path):
    model = ScriptedChatModel("Answer: A")
    with pytest.raises(RunStoppedError, match="gives no token probabilities"):
        evaluate(quiz(tmp_path, 10), model, METHODS[0], out=tmp_path / "run", concurrency=1)
    assert len(model.calls) == 1


@pytest.mark.parametrize("rows", [400, 1200])
def test_a_policy_tells_four_nines_from_seven(tmp_path, rows):
    random = np.random.default_rng(0)
    nines = random.uniform(0.5, 9, rows)
    right = random.random(rows) < 1 / (1 + np.exp(1.5 * (4 - nines)))
    fitted = fit_policy(right, 1 - 10**-nines, 0.1)
    fitted.save(tmp_path / "policy.json")
    policy = Policy.load(tmp_path / "policy.json")
    assert (policy, policy.id) == (fitted, fitted.id)
    assert (policy.accepts(0.999), policy.accepts(0.9999999)) == (False, True)
    assert policy.calibrate(0.9999) == pytest.approx(0.5, abs=0.15)
    assert policy.calibrate(0.9999999) > 0.9


def test_printed_scores_keep_their_order_and_never_read_as_certain():
    scores = [0, 1e-9, 0.004, 0.8, 0.99, 0.995, 0.99995, 0.9999995, 0.99987654, 1]
    shown = "0% <0.01% 0.4% 80% 99% 99.5% 99.995% 99.99995% 99.988% 100%"
    assert " ".join(map(percent, scores)) == shown
    printed = [float(percent(1 - 10 ** (-step / 4))[:-1]) for step in range(10, 49)]
    assert all(low < high < 100 for low, high in pairwise(printed))
