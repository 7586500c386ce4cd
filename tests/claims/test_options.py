"""What goes with `claims`, and what a policy and a run record of it."""

import pytest

from howsure import create_estimator
from howsure._estimator.estimator import assembly_of
from howsure._estimator.labels import parse_label
from howsure._estimator.setup import describe_setup
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call, verdicts
from tests.claims.shop import GROUNDED, INVENTED, UNGROUNDED
from tests.scripts import CITIES

MODEL = ScriptedChatModel(verdicts(), model_name="a")
PANEL = [MODEL, ScriptedChatModel(verdicts(), model_name="b")]


def verify(claim, evidence):
    return 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"early_stop": 0.8}, "early_stop does not apply"),
        ({"one_request": True}, "one_request does not apply"),
        ({"key": str.lower}, "key does not apply"),
        ({"choices": ["a", "b"]}, "choices does not apply"),
        ({"answer_type": "number"}, "scores text, not the answer type 'number'"),
        ({"prompt": "cot"}, "unknown prompt 'cot'; use one of plain"),
        ({"aggregation": "support"}, "use one of verdicts, probability"),
        ({"temperature": 0}, "temperature must be above 0"),
        ({"judge": False}, "needs a judge"),
        ({"judge": MODEL, "verify": verify}, "takes the place of judge"),
        ({"aggregation": "probability", "verify": verify}, "takes the place of judge"),
        ({"verify": lambda claim: 1}, "function of a claim and a passage"),
        ({"method": "support", "verify": verify}, "only with the method 'claims'"),
        ({"method": "support", "sampling": "claims"}, "unknown sampling 'claims'"),
    ],
)
def test_an_option_that_makes_no_sense_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        create_estimator(MODEL, **{"method": "claims", **options})


def test_a_typed_question_is_refused():
    with pytest.raises(ValueError, match="not the answer type 'choice'"):
        create_estimator(MODEL, "claims").invoke(CITIES)


@pytest.mark.parametrize("options", [{}, {"verify": verify}])
def test_tool_calls_are_scored_as_by_any_estimator(options):
    def refund(amount: int):
        """Refund an order."""

    model = ScriptedChatModel([tool_call("refund", amount=n) for n in (0, 5, 5, 5, 9, 5)])
    calls = [{"name": "refund", "args": {"amount": 5}}]
    question = {"question": "Refund me.", "tools": [refund], "answer": calls}
    ours, usual = create_estimator(model, "claims", **options), create_estimator(model)
    assert ours.invoke(question) == usual.invoke(question)
    assert describe_setup(ours, tool_calls=True) == describe_setup(usual, tool_calls=True)


@pytest.mark.parametrize("models", [MODEL, PANEL])
@pytest.mark.parametrize("options", [{}, {"samples": 2}, {"verify": verify}])
@pytest.mark.parametrize("question", [GROUNDED, UNGROUNDED])
@pytest.mark.parametrize("answer", [INVENTED, None])
def test_the_planned_calls_are_made(models, options, question, answer):
    estimator = create_estimator(models, "claims", **options)
    planned = assembly_of(estimator).method.planned_calls(
        has_answer=bool(answer), has_evidence="context" in question
    )
    assert estimator.invoke({**question, "answer": answer}).usage.calls == len(planned)


def test_a_policy_can_tell_every_set_up_apart():
    setups = [
        describe_setup(create_estimator(models, "claims", **options))
        for models, options in [
            (MODEL, {}),
            (MODEL, parse_label("claims:samples=3")[1]),
            (MODEL, parse_label("claims:aggregation=probability")[1]),
            (MODEL, {"judge": PANEL[1]}),
            (MODEL, {"verify": verify}),
            (MODEL, {"verify": lambda claim, evidence: 0.5}),
            *((MODEL, {"prompts": {name: "Other."}}) for name in ("write", "screen", "check")),
            (PANEL, {}),
            (PANEL, {"judge": MODEL}),
        ]
    ]
    assert len(set(map(repr, setups))) == len(setups)


def test_the_fake_estimator_marks_claims():
    fake = FakeEstimator(claims={"lifetime warranty": 0.1, "Hello!": 1, "absent": 0})
    estimate = fake.invoke(GROUNDED)
    assert [INVENTED[c.start : c.end] for c in estimate.claims] == ["Hello!", "lifetime warranty"]
    assert estimate.confidence == 0.1
