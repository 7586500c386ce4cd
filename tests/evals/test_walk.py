import json
from dataclasses import asdict

import numpy as np
import pytest

from howsure import Policy
from howsure._walk import Walk, drift_alarm, independent_turns, is_drawn
from howsure.evals import LabelPlan


def traffic(rows=1300, seed=0):
    """The surest 70% are nearly all right, and half of the others wrong."""
    random = np.random.default_rng(seed)
    scores = random.random(rows)
    return random.random(rows) > np.where(scores > 0.3, 0.005, 0.5), scores


def follow(plan, right):
    asked = []
    while (index := plan.next()) is not None:
        plan.add(index, right[index])
        asked.append(index)
    return asked


def test_a_plan_certifies_the_reliable_share_and_says_when_to_stop(tmp_path):
    right, scores = traffic()
    plan = LabelPlan(scores, labels=None)
    assert (plan.coverage, plan.policy().threshold, plan.more_would_help) == (0, None, True)
    asked = follow(plan, right)
    policy = plan.policy()
    assert len(set(asked)) == len(asked) == policy.rows < 600
    assert 0.65 < policy.coverage == plan.coverage == np.mean(scores >= policy.threshold) < 0.8
    assert not plan.more_would_help
    policy.save(tmp_path / "p.json")
    assert Policy.load(tmp_path / "p.json") == policy


def test_a_plan_keeps_to_its_labels_and_can_go_on(tmp_path):
    right, scores = traffic()
    plan = LabelPlan(scores, labels=50)
    assert len(follow(plan, right)) == 50
    assert (plan.more_would_help, plan.coverage) == (True, 0)
    plan.policy().save(tmp_path / "p.json")
    assert Policy.load(tmp_path / "p.json").shortfall.can_grow
    plan.labels = 300
    follow(plan, right)
    assert plan.coverage > 0.6


def test_labels_that_exist_are_used_in_any_order():
    right, scores = traffic()
    first, second = LabelPlan(scores), LabelPlan(scores)
    for index in sorted(follow(first, right)):
        second.add(index, right[index])
    assert second.policy().threshold == first.policy().threshold is not None


def test_labels_that_somebody_picked_certify_nothing():
    scores = np.full(1300, 0.9)
    right = np.arange(1300) % 5 > 0
    plan = LabelPlan(scores)
    for index in np.flatnonzero(right):
        plan.add(index, True)
    assert plan.coverage == 0


def test_a_skip_is_wrong_until_it_is_labelled():
    plan = LabelPlan([0.9] * 1000)
    skipped = follow(plan, [None] * 1000)
    assert (len(skipped), plan.more_would_help) == (6, False)
    for index in skipped:
        plan.add(index, True)
    assert len(follow(plan, [True] * 1000)) == 75 - 6  # 1.0316 ** 75 is the first power above 10
    assert plan.policy().threshold == 0.9


def test_no_answer_is_never_asked_about_or_accepted():
    assert LabelPlan([0] * 100).next() is None
    scores = [0, 0.9] * 500
    plan = LabelPlan(scores)
    assert {scores[index] for index in follow(plan, [True] * 1000)} == {0.9}
    assert plan.coverage == 0.5


def test_a_stored_walk_goes_on_with_rows_that_arrive_later():
    walk, order = Walk.begin([0.9] * 80, 0.05, 0.1, 300, seed=0)
    walk = Walk(**json.loads(json.dumps(asdict(walk))))
    early = walk.replay([0.9] * len(order), lambda _: True)
    assert (len(order), early.threshold, early.wanted) == (60, None, None)
    assert walk.replay([0.9] * 90, lambda place: place < 60 or None, early).wanted == 60
    assert walk.replay([0.9] * 90, lambda _: True).threshold == 0.9
    assert walk.replay([0.9] * 90, lambda place: place != 3).threshold is None


def test_each_turn_counts_alike_and_each_conversation_once():
    groups = [n for n in range(4000) for _ in range(1 if n % 2 else 9)]
    drawn = [groups[index] for index in independent_turns(groups)]
    assert len(set(drawn)) == len(drawn)
    assert np.mean([n % 2 for n in drawn]) == pytest.approx(0.1, abs=0.02)
    assert sum(is_drawn("overlong", turn, 9, 0) for turn in range(27)) == 3
    asked = follow(LabelPlan([0.9] * len(groups), groups=groups), [True] * len(groups))
    assert len({groups[index] for index in asked}) == len(asked) == 75


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: LabelPlan([]), "no rows"),
        (lambda: LabelPlan([85]), "from 0 to 1"),
        (lambda: LabelPlan([1], max_error=5), "max_error"),
        (lambda: LabelPlan([1], labels=0), "labels"),
        (lambda: LabelPlan([1], groups="ab"), "groups has 2"),
        (lambda: LabelPlan([1, 1], groups="aa", longest=1), "has 2 turns"),
        (lambda: LabelPlan([1]).add(-1, True), "index"),
        (lambda: LabelPlan([1]).add(0, "no"), "correct must be"),
    ],
)
def test_bad_input_is_named(mistake, message):
    with pytest.raises((ValueError, IndexError), match=message):
        mistake()


def test_a_good_record_does_not_delay_the_drift_alarm():
    assert drift_alarm([True] * 800 + [False] * 20, 0.05) == 806
    assert drift_alarm([False] * 6 + [True] * 800, 0.05) is None
    assert drift_alarm([False] * 30, 0.6) is not None
    luck = np.random.default_rng(0).random((300, 1000))
    assert np.mean([drift_alarm(run > 0.05, 0.05) is not None for run in luck]) < 0.17
    assert 30 < np.median([drift_alarm(run > 0.2, 0.05) for run in luck]) < 55
