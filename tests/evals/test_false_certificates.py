"""Roads from files and runs that would lead to a promise which is not kept."""

import json
import random
import re

import numpy as np
import pytest

from benchmarks import label_walk
from benchmarks.thresholds import synthetic
from howsure import create_estimator, create_gate, fit_policy
from howsure.evals import evaluate
from howsure.evals.policy.certify import looks
from howsure.testing import ScriptedChatModel, tool_call
from tests.scripts import says

TRAFFIC = dict(synthetic())
OVER = TRAFFIC["Just over the target everywhere"]
CALL = [{"name": "refund", "args": {"order": 7}}]
RIGHT = {"correct": True, "confidence": 0.9}


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("name", ["Just over the target everywhere", "No error, then a cliff"])
def test_the_walk_keeps_its_promise_with_a_look_after_every_label(name):
    assert label_walk.walked(TRAFFIC[name], 300, draws=200)[1] < 10 + 3


def test_the_walk_keeps_its_promise_where_long_conversations_are_worse():
    _, worse, benign = label_walk.CHATS
    assert label_walk.certified(worse, "groups=", draws=60) < 10 + 5
    assert label_walk.certified(worse, "One each", draws=20) > 50
    assert label_walk.certified(benign, "groups=", draws=20) > 50


def test_a_sample_may_grow_until_it_passes():
    assert sum(level for _, level in looks([300, 600], 0.05, 0.1)) == pytest.approx(0.1)
    assert looks([10, 300], 0.05, 0.1) == looks([300], 0.05, 0.1)
    assert OVER.trial(label_walk.grown, 0.05, 200, 900)[1] < 10
    assert OVER.trial(label_walk.refitted, 0.05, 200, 900)[1] > 15


def test_a_labelled_file_is_tested_at_its_planned_sizes_in_any_order(tmp_path):
    pytest.importorskip("howsure.review.web", exc_type=ImportError)
    from howsure.evals import label

    source = write(tmp_path / "q.jsonl", ({"question": f"{n}?", "gold": "x"} for n in range(200)))
    model, out = ScriptedChatModel(says("x", 90)), tmp_path / "labelled.jsonl"
    label(source, model, "cot", out=out, sample=60, port=0)
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert fit_policy(rows).threshold == 0.9

    early = fit_policy(rows[:50])  # as many as would pass, were they the only look
    assert (early.threshold, early.shortfall.more_labels) == (None, 10)
    assert "break the promise" not in str(early)
    assert "break the promise" in str(fit_policy([True] * 30, [0.9] * 30))

    label(source, model, "cot", out=out, sample=120, port=0)
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    for row in rows[::4]:
        row["correct"] = False
    assert fit_policy(sorted(rows, key=lambda row: not row["correct"])).threshold is None


def test_one_error_among_the_best_rows_is_a_sign_that_more_would_help():
    right = [n != 1 and n < 49 for n in range(60)]
    assert fit_policy(right, np.linspace(1, 0.4, 60)).shortfall.more_labels


def chat(number, turns):
    said = [("user", "Hi"), ("assistant", f"Hello, {number}"), ("user", "And?")]
    said += [("assistant", "Well"), ("user", "So?")]
    return [{"role": role, "content": text} for role, text in said[: 2 * turns - 1]]


@pytest.mark.parametrize(
    "cells",
    [
        lambda number, turn: {"Conversation ID": number},
        lambda number, turn: {"metadata.thread_id": f"t{number}"},
        lambda number, turn: {"messages": chat(number, turn)},
    ],
)
def test_turns_of_one_conversation_count_once(cells, caplog):
    rows = [{**RIGHT, **cells(number, turn)} for turn in (3, 1, 2) for number in range(30)]
    policy = fit_policy(rows)
    assert (policy.rows, policy.threshold) == (30, None)
    assert "30 of the 90" in caplog.text
    assert fit_policy(rows[:30]).rows == fit_policy(rows[30:60]).rows == 30


def test_a_run_and_a_sample_to_label_know_their_conversations(tmp_path):
    rows = [{"messages": chat(n, turn), "gold": "x"} for n in range(8) for turn in (1, 2, 3)]
    source, model = write(tmp_path / "q.jsonl", rows), ScriptedChatModel(says("x", 90))
    assert fit_policy(evaluate(source, model, "cot", out=tmp_path / "run")).rows == 8
    pytest.importorskip("howsure.review.web", exc_type=ImportError)
    from howsure.evals import label

    assert label(source, model, "cot", out=tmp_path / "l.jsonl", port=0).size == 8
    assert fit_policy(tmp_path / "l.jsonl").rows == 8


def test_correlated_turns_in_lists_keep_the_promise():
    turns = label_walk.chats(next(iter(label_walk.CHATS)), 30)
    policies = [fit_policy(right, np.ones(len(right)), groups=groups) for right, groups in turns]
    assert {policy.rows for policy in policies} == {130}
    assert sum(policy.threshold is not None for policy in policies) <= 5


def test_turns_with_no_gated_call_do_not_count(tmp_path):
    def calls(order, amount):
        name = "look_up" if order % 5 else "refund"
        return [{"name": name, "args": {"order": order, "amount": amount}}]

    def made(order):  # one refund in five is wrong
        return calls(order, 40 if order % 25 else 4000)

    def script(call):
        (own,) = made(int(call.messages[-1].text.split()[-1]))
        return tool_call(own["name"], **own["args"])

    tools = [{"name": name, "parameters": {"type": "object"}} for name in ("refund", "look_up")]
    rows = [
        {"question": f"Order {n}", "tools": tools, "gated": ["refund"]}
        | {"answer": made(n), "gold": calls(n, 40)}
        for n in range(100)
    ]
    model = ScriptedChatModel(script)
    run = evaluate(write(tmp_path / "turns.jsonl", rows), model, out=tmp_path / "run", samples=1)
    policy = fit_policy(run, max_error=0.1)
    assert (policy.rows, policy.threshold) == (20, None)
    assert fit_policy([{**RIGHT, "answer": CALL}, *[{**RIGHT, "answer": []}] * 99]).rows == 1


@pytest.mark.parametrize("call", [CALL, json.dumps(CALL)])
def test_replies_and_calls_are_not_pooled(call):
    replies = [{**RIGHT, "answer": "Hello."}] * 196
    with pytest.raises(ValueError, match="196 of the rows are replies and 4 are tool calls"):
        fit_policy(replies + [{**RIGHT, "correct": False, "answer": call}] * 4)
    with pytest.raises(ValueError, match="are replies"):
        fit_policy(replies, tool_calls=True)


def test_a_run_that_was_scored_in_an_outage_vouches_for_nothing_that_it_hid(tmp_path):
    down = range(80)

    def script(call):
        order = int(re.search(r"order (\d+)", call.prompt)[1])
        if order in down and call.sample:
            return ConnectionError("503")
        return says("no" if order < 8 else "yes", 90)

    rows = ({"question": f"Is order {n} late?", "gold": "yes"} for n in range(80))
    source, model = write(tmp_path / "q.jsonl", rows), ScriptedChatModel(script)

    def fit():
        options = {"out": tmp_path / "run", "answer_type": "boolean", "samples": 1}
        return fit_policy(evaluate(source, model, **options))

    with pytest.raises(ValueError, match="failed in 80 of 80 rows"):
        fit()
    down = range(8)  # the wrong tenth, which live would score as the rest do
    assert fit().threshold is None


def within(tolerance):
    return lambda a, b: abs(len(a) - len(b)) <= tolerance


class Near:
    def __init__(self, tolerance):
        self.tolerance, self.calls = tolerance, random.random()

    def __call__(self, a, b):
        self.calls += 1
        return abs(len(a) - len(b)) <= self.tolerance


@pytest.mark.parametrize(
    ("fitted", "same", "other"),
    [
        (lambda a, b: a.lower() == b.lower(), lambda x, y: x.lower() == y.lower(), lambda a, b: 1),
        (lambda a, b: a == b, lambda a, b: a == b, lambda a, b: a in b),
        (within(1), within(1), within(50)),
        (Near(1), Near(1), Near(50)),
    ],
)
def test_a_policy_refuses_another_compare(fitted, same, other):
    model = ScriptedChatModel(says("x", 90))
    policy = fit_policy([True] * 60, [0.9] * 60, estimator=create_estimator(model, compare=fitted))
    create_gate(create_estimator(model, compare=same), policy=policy)
    with pytest.raises(ValueError, match="compare"):
        create_gate(create_estimator(model, compare=other), policy=policy)

    by_name = {**policy.setup, "compare": policy.setup["compare"].partition("#")[0]}  # as in 0.2
    released = policy.model_copy(update={"setup": by_name})
    create_gate(create_estimator(model, compare=same), policy=released)
