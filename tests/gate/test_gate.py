from typing import Annotated

import pytest
from langchain_core.exceptions import ModelAuthenticationError
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from howsure import Question, create_estimator, create_gate
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, SUM, THREAD, decide, edit, says, voting

UNSURE = [("B", 90), ("B", 90), ("B", 60), ("C", 60), ("C", 60), ("A", 30)]


class Order(BaseModel):
    item: str
    count: int = Field(gt=0)


def gate_on(model, **options):
    return create_gate(create_estimator(model), checkpointer=InMemorySaver(), **options)


def ending(result):
    assert "__interrupt__" not in result
    return result["outcome"], result["answer"]


def test_an_answer_at_the_threshold_passes(run):
    result = run(gate_on(ScriptedChatModel(says("B", 80)), threshold=0.8), CITIES, THREAD)
    assert (*ending(result), result["confidence"]) == ("accepted", "Lyon", 0.8)
    assert sorted(result) == ["answer", "confidence", "estimate", "message", "outcome"]


def test_the_payload_is_langchains_batched_shape():
    result = gate_on(voting(*UNSURE)).invoke(CITIES, THREAD)
    (request,), (config,) = (
        result["__interrupt__"][0].value[k] for k in ("action_requests", "review_configs")
    )
    assert request["args"] == {
        **CITIES,
        "answer": "Lyon",
        "confidence": 0.4,
        "alternatives": [{"answer": "Nice", "support": 0.2}, {"answer": "Paris", "support": 0.05}],
    }
    assert "Answer: Lyon\nConfidence: 40%\nAlternatives: Nice (20%)" in request["description"]
    assert config == {
        "action_name": request["name"],
        "allowed_decisions": ["approve", "edit", "reject", "respond"],
    }
    assert result["answer"] is None


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        (decide("approve"), ("approved", "Lyon", None)),
        (edit("nice"), ("edited", "Nice", None)),
        (decide("reject", message="No."), ("rejected", None, "No.")),
        (decide("respond", message="Lille"), ("responded", "Lille", "Lille")),
        (decide("respond", message="Ask Paris"), ("responded", None, "Ask Paris")),
    ],
)
def test_decisions(decision, expected, run):
    model = voting(*UNSURE)
    gate = gate_on(model)
    run(gate, CITIES, THREAD)
    result = run(gate, decision, THREAD)
    assert (*ending(result), result["message"]) == expected
    assert (result["confidence"], len(model.calls)) == (0.4, 6)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (edit("Rome"), "expected one of"),
        (edit("Paris, Texas"), "expected one of"),
        (edit(None), "needs the new answer"),
        (decide("approve", answer="Nice"), "only an edit takes an answer"),
        (decide("accept"), "one of approve, edit"),
        (decide("respond"), "give a message"),
        (Command(resume="approve"), "with a list of decisions, as in Command"),
        (Command(resume={"type": "approve"}), "with a list of decisions, as in Command"),
        (Command(resume={"decisions": []}), "at least 1"),
        (Command(resume={"decisions": [{"type": "approve"}] * 2}), "at most 1"),
    ],
)
def test_a_bad_decision_is_refused_and_the_review_stays_open(bad, cause, run):
    gate = gate_on(voting(*UNSURE))
    run(gate, CITIES, THREAD)
    with pytest.raises(ValueError, match=cause):
        run(gate, bad, THREAD)
    assert len(gate.get_state(THREAD).interrupts) == 1
    assert ending(run(gate, decide("approve"), THREAD)) == ("approved", "Lyon")


@pytest.mark.parametrize(
    ("question", "reply", "typed", "bad", "value"),
    [
        (SUM, 41, "1,000", "many", 1000),
        (SUM, 41, 0, True, 0),
        (SUM, 10**30, str(10**25 + 1), "lots", 10**25 + 1),
        ({"question": "Q", "answer_type": "boolean"}, "Yes", False, "perhaps", False),
        ({"question": "Q"}, "Hardy", "Unknown", " ", "Unknown"),
        ({**CITIES, "answer_type": "labels"}, "A", "[]", ["Rome"], []),
        (
            {"question": "Q", "answer_type": Order},
            '{"item": "nut", "count": 1}',
            '{"item": "bolt", "count": 2}',
            {"item": "bolt", "count": 0},
            Order(item="bolt", count=2),
        ),
    ],
)
def test_an_edit_is_checked_against_the_answer_type(question, reply, typed, bad, value):
    gate = gate_on(ScriptedChatModel(says(reply, 10)))
    gate.invoke(question, THREAD)
    with pytest.raises(ValueError, match="not a valid answer"):
        gate.invoke(edit(bad), THREAD)
    assert ending(gate.invoke(edit(typed), THREAD)) == ("edited", value)


@pytest.mark.parametrize(
    ("on_low", "expected"), [("abstain", ("abstained", None)), ("flag", ("flagged", "Lyon"))]
)
def test_the_other_ways_need_no_checkpointer(on_low, expected):
    assert (
        ending(create_gate(create_estimator(voting(*UNSURE)), on_low=on_low).invoke(CITIES))
        == expected
    )


def test_review_without_a_checkpointer_is_a_clear_error(run):
    with pytest.raises(ValueError, match="give checkpointer="):
        run(create_gate(create_estimator(voting(*UNSURE))), CITIES)


@pytest.mark.parametrize("question", [CITIES, {**CITIES, "answer": "Nice"}])
@pytest.mark.parametrize("reply", ["", "I don't know.", ConnectionError("down")])
def test_no_answer_and_an_outage_never_pass(question, reply, run):
    assert "__interrupt__" in run(gate_on(ScriptedChatModel(reply), threshold=0), question, THREAD)


def test_there_is_nothing_to_approve_after_an_outage():
    gate = gate_on(ScriptedChatModel(ConnectionError("down")))
    payload = gate.invoke(CITIES, THREAD)["__interrupt__"][0].value
    assert "No answer: ConnectionError: down" in payload["action_requests"][0]["description"]
    with pytest.raises(ValueError, match="one of edit, reject, respond"):
        gate.invoke(decide("approve"), THREAD)


def test_an_existing_answer_can_be_approved_after_an_outage():
    gate = gate_on(ScriptedChatModel(ConnectionError("down")))
    gate.invoke({**CITIES, "answer": "Nice"}, THREAD)
    assert ending(gate.invoke(decide("approve"), THREAD)) == ("approved", "Nice")


def test_the_callers_mistakes_raise():
    with pytest.raises(ModelAuthenticationError):
        gate_on(ScriptedChatModel(ModelAuthenticationError("bad key"))).invoke(CITIES, THREAD)
    for question in ({**CITIES, "answer": "Rome"}, {"question": "Q", "options": ["a"]}):
        with pytest.raises(ValueError, match=r"Rome|options"):
            gate_on(voting(*UNSURE)).invoke(question, THREAD)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 80}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"on_low": "ask"}, "review, abstain, flag"),
        ({"audit_rate": 0.1}, "needs an inbox"),
        ({"escalate": ScriptedChatModel("")}, "create_estimator"),
        ({"inbox": "reviews.db"}, "must be an Inbox"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        gate_on(ScriptedChatModel(""), **options)


@pytest.mark.parametrize(
    ("stronger", "expected"),
    [
        (says("C", 95), ("accepted", "Nice")),
        (says("C", 50), ("flagged", "Nice")),
        (OSError(), ("flagged", "Lyon")),
    ],
)
def test_escalation(stronger, expected, run):
    escalate = create_estimator(ScriptedChatModel(stronger), "cot")
    gate = gate_on(voting(*UNSURE), escalate=escalate, on_low="flag")
    assert ending(run(gate, CITIES, THREAD)) == expected


def test_a_sure_answer_is_not_escalated():
    stronger = ScriptedChatModel("")
    gate_on(ScriptedChatModel(says("B", 90)), escalate=create_estimator(stronger)).invoke(
        CITIES, THREAD
    )
    assert stronger.calls == []


def test_nothing_leaks_between_questions_on_one_thread(run):
    gate = gate_on(
        ScriptedChatModel({"city": says("B", 90), "Who": says("Eliot", 90), "": says(4, 9)})
    )
    assert ending(run(gate, {**CITIES, "context": "rivers"}, THREAD)) == ("accepted", "Lyon")
    assert ending(run(gate, "Who wrote it?", THREAD)) == ("accepted", "Eliot")
    assert ending(run(gate, Question("Who?", answer="eliot"), THREAD)) == ("accepted", "eliot")
    paused = run(gate, SUM, THREAD)
    assert (paused["outcome"], paused["answer"], len(paused["estimate"]["samples"])) == (
        None,
        None,
        6,
    )


def test_validators_do_not_change_what_the_reviewer_saw():
    class Price(BaseModel):
        cents: Annotated[int, AfterValidator(lambda euros: 100 * euros)] = Field(alias="euros")

    gate = gate_on(ScriptedChatModel(says('{"euros": 2}', 10)))
    for decision, cents in ((decide("approve"), 200), (edit({"cents": 3}), 300)):
        paused = gate.invoke({"question": "Q", "answer_type": Price}, THREAD)
        assert paused["estimate"]["answer"] == {"cents": 200}
        assert gate.invoke(decision, THREAD)["answer"].cents == cents


def test_a_class_that_cannot_be_stored_is_refused():
    class Login(BaseModel):
        password: SecretStr

    class Note(BaseModel):
        text: str = Field(exclude=True)

    class Notes(BaseModel):
        notes: list[Note]

    for kind in (Login, Notes):
        with pytest.raises(ValueError, match="secret or excluded"):
            gate_on(ScriptedChatModel("")).invoke({"question": "Q", "answer_type": kind}, THREAD)


def test_a_wrapped_estimator_keeps_its_defaults():
    estimator = create_estimator(ScriptedChatModel(says("B", 90)), choices=["x", "y"])
    assert create_gate(estimator.with_config(tags=["t"])).invoke("Which?")["answer"] == "y"


def test_the_threshold_must_be_the_one_that_early_stopping_aims_at():
    with pytest.raises(ValueError, match=r"must be 0\.8"):
        create_gate(create_estimator(ScriptedChatModel(""), early_stop=0.8), threshold=0.95)


@pytest.mark.parametrize(
    ("kind", "given", "typed"),
    [
        ("boolean", "no", False),
        ("number", "1,000", 1000),
        ("number", str(10**25), 10**25),
        (Order, '{"item": "nut", "count": 1}', Order(item="nut", count=1)),
    ],
)
def test_an_existing_answer_comes_back_typed(kind, given, typed):
    gate = gate_on(ScriptedChatModel(says(given, 90)))
    question = {"question": "Q", "answer_type": kind, "answer": given}
    result = gate.invoke(question, THREAD, version="v2").value
    assert ending(result) == ("accepted", typed)
    assert "answer_class" not in result


@pytest.mark.parametrize("reply", ["", "Hmm."])
def test_an_answer_that_a_probe_failed_to_rate_never_passes(reply):
    estimator = create_estimator(ScriptedChatModel(reply), "self-probing")
    gate = create_gate(estimator, threshold=0, on_low="abstain")
    assert ending(gate.invoke({"question": "Who?", "answer": "Eliot"})) == ("abstained", None)


def test_the_last_outcome_does_not_vouch_for_the_next_answer():
    script = {"Who": says("Eliot", 90), "": ModelAuthenticationError("bad key")}
    gate = gate_on(ScriptedChatModel(script))
    gate.invoke("Who wrote it?", THREAD)
    assert gate.get_state(THREAD).values["outcome"] == "accepted"
    with pytest.raises(ModelAuthenticationError):
        gate.invoke({"question": "Where?", "answer": "Rome"}, THREAD)
    assert "outcome" not in gate.get_state(THREAD).values
