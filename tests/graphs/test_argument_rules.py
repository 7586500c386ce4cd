"""`fields=` for the arguments of tools."""

import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from howsure import Question, create_estimator, create_gate
from howsure._estimator.estimator import check_fields
from howsure.evals import evaluate, fit_policy
from howsure.testing import ScriptedChatModel
from tests.scripts import THREAD, says
from tests.shop import Shop, refund, turn

WORDINGS = ["Arrived broken.", "Damaged", "It came cracked.", "Broken on arrival.", "It is bent."]
IGNORE = {"cancel.reason": "ignore"}


class Line(BaseModel):
    sku: str
    note: str = ""


def cancel(order: int, reason: str = "", lines: list[Line] | None = None, fee: float = 0):
    """Cancel an order."""


def call(order=7, **args):
    return {"name": "cancel", "args": {"order": order, **args}}


def asked(*answer):
    return {"question": "Cancel it.", "tools": [cancel], "answer": list(answer)}


def scoring(*samples, **options):
    model = ScriptedChatModel([None, *(turn(*calls) for calls in samples)])
    return create_estimator(model, samples=len(samples), **options)


@pytest.mark.parametrize("method", ["support", "claims"])
@pytest.mark.parametrize(("orders", "confidence"), [([7] * 5, 1), ([7, 8, 8, 8, 8], 0.2)])
def test_an_ignored_argument_does_not_count(method, orders, confidence, run):
    samples = ([call(order, reason=text)] for order, text in zip(orders, WORDINGS, strict=True))
    own = call(reason="The vase broke.")
    estimate = run(scoring(*samples, method=method, fields=IGNORE), asked(own))
    assert tuple(estimate) == ([own], confidence)
    assert estimate.field_confidence == {"cancel.order": confidence}


@pytest.mark.parametrize("path", ["cancel.reason", "*.reason"])
def test_one_rule_serves_every_call_to_its_tool(path):
    own = [call(1, reason="a"), call(2, reason="b")]
    swapped, other = [call(2, reason="a"), call(1, reason="b")], [call(3), call(1)]
    estimate = scoring(swapped, other, own[:1], own * 2, fields={path: "ignore"}).invoke(
        asked(*own)
    )
    assert estimate.confidence == 0.25
    assert estimate.field_confidence == {"cancel.0.order": 1, "cancel.1.order": 0.5}


def test_ignoring_every_argument_still_counts_the_calls():
    estimator = scoring([call(8)], [call(), call()], [], fields={"cancel.*": "ignore"})
    assert estimator.invoke(asked(call())).confidence == pytest.approx(1 / 3)


def test_nested_paths_order_and_functions(run):
    async def near(one, other):
        return abs(one - other) < 1

    a, b = {"sku": "a"}, {"sku": "b"}
    fields = {"cancel.lines": "unordered", "cancel.lines.note": "ignore", "cancel.fee": near}
    samples = [
        [call(lines=[b, {**a, "note": "x"}], fee=5.5)],
        [call(lines=[a, b], fee=7)],
        [call(lines=[a, {"sku": "B"}], fee=5)],
    ]
    estimate = run(scoring(*samples, fields=fields), asked(call(lines=[a, b], fee=5)))
    assert estimate.confidence == pytest.approx(1 / 3)
    assert estimate.field_confidence["cancel.lines.0.sku"] == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cancel.resaon": "ignore"}, r"'cancel.resaon'.* are cancel.reason"),
        ({"cancle.reason": "ignore"}, r"'cancle.reason'.* are cancel.reason"),
        ({"reason": "ignore"}, r"'reason'.* are cancel.reason"),
        ({"cancel.lines.notes": "ignore"}, r"are cancel.lines.note"),
        ({"cancel.reason.text": "ignore"}, "no argument"),
        ({"cancel": "ignore"}, "no argument"),
        ({"cancel.reason": "unordered"}, "is no list"),
    ],
)
def test_a_path_that_matches_nothing_is_refused_before_any_call(fields, cause):
    model = ScriptedChatModel(turn(call()))
    estimator = create_estimator(model, fields=fields)
    wrapped = (lambda question: question) | estimator
    for scorer in (estimator, *(create_gate(e, on_low="abstain") for e in (estimator, wrapped))):
        with pytest.raises(ValueError, match=cause):
            scorer.invoke(asked(call()))
    assert not model.calls


def test_a_rule_for_calls_troubles_no_other_question():
    model = ScriptedChatModel(turn(refund(4)))
    question = {"question": "Refund it.", "tools": Shop().tools, "answer": [refund(4)]}
    assert create_estimator(model, fields=IGNORE).invoke(question).confidence == 1
    judge = ScriptedChatModel("Answer 2: equivalent to 1")
    model = ScriptedChatModel([says("Bombay", 90), says("Mumbai", 90)])
    estimator = create_estimator(model, samples=1, judge=judge, fields=IGNORE)
    assert estimator.invoke("Which city?").confidence == 0.9
    model = ScriptedChatModel(says('{"sku": "a"}', 90))
    assert create_estimator(model, answer_type=Line, fields=IGNORE).invoke("?").confidence == 0.9


def test_paths_are_checked_against_all_of_an_agents_tools():
    estimator = create_estimator(ScriptedChatModel(""), fields={**IGNORE, "note": "ignore"})
    check_fields(estimator, [cancel, *Shop().tools], Line)
    with pytest.raises(ValueError, match=r"'cancel\.reason'"):
        check_fields(estimator, Shop().tools, Line)


def description(*samples, **options):
    gate = create_gate(scoring(*samples, **options), checkpointer=InMemorySaver())
    (pause,) = gate.invoke(asked(call(reason="It broke.")), THREAD)["__interrupt__"]
    return pause.value["action_requests"][0]["description"]


def test_the_review_names_the_option_if_only_free_text_differs():
    reworded = [[call(reason=text)] for text in WORDINGS]
    hint = 'only in free text. To ignore it, set fields={"cancel.reason": "ignore"}'
    assert hint in description(*reworded)
    assert "free text" not in description(*reworded, [call(8)])
    assert "free text" not in description(*reworded, [call(), call()])
    doubts = description([call(8, reason="It is bent.")], fields=IGNORE)
    assert "In doubt: cancel.order" in doubts
    assert "In doubt: cancel.reason" not in doubts


def test_a_review_grows_in_step_with_its_calls():
    def size(count):
        own, other = ([call(n, fee=fee) for n in range(count)] for fee in (1, 2))
        gate = create_gate(scoring(other[::-1]), checkpointer=InMemorySaver())
        (pause,) = gate.invoke(asked(*own), THREAD)["__interrupt__"]
        assert pause.value["field_confidence"][f"cancel.{count - 1}.order"] == 1
        return len(json.dumps(pause.value))

    assert size(200) < 11 * size(20)


def test_runs_grade_rescore_and_certify_by_the_rules(tmp_path):
    row = asked(call(reason="It broke.")) | {"tools": Question("?", tools=[cancel]).tools}
    rows = [{**row, "question": f"Cancel {n}.", "gold": [call(reason="Gold")]} for n in range(16)]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = ScriptedChatModel(turn(call(reason="It is bent.")))

    def found(results):
        return {(result.correct, result.estimate.confidence) for result in results}

    with pytest.raises(ValueError, match=r"'stop\.why'"):
        evaluate(path, model, out=tmp_path / "bad", fields={"stop.why": "ignore"})
    assert not model.calls
    strict = evaluate(path, model, out=tmp_path / "strict")
    assert found(strict.results("support")) == {(False, 0)}
    assert found(strict.rescore("support", fields=IGNORE)) == {(True, 1)}
    run = evaluate(path, model, out=tmp_path / "run", fields=IGNORE)
    assert found(run.results("support")) == found(run.rescore("support", samples=2)) == {(True, 1)}
    for each in (run, strict.save_rescored(tmp_path / "again", fields=IGNORE)):
        policy = fit_policy(each, max_error=0.4)
        gate = create_gate(create_estimator(model, fields=IGNORE), policy=policy)
        assert gate.invoke(row)["outcome"] == "accepted"
        with pytest.raises(ValueError, match="fields"):
            create_gate(create_estimator(model), policy=policy)
