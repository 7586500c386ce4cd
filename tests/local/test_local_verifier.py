"""The local verifier. All but the first tests run its real model."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from howsure import create_estimator
from howsure._core.functions import describe_function
from howsure.local import LocalVerifier
from tests.claims.shop import after_tool

HOTEL = "Dogs are not allowed. Parking is free for guests. Breakfast is at 7:00 and costs $12."
COVER = "Covered:\n- theft\n- fire\n\nNot covered:\n- water damage"
ORDERS = [{"id": 1000 + n, "status": "lost" if n == 7 else "delivered"} for n in range(200)]
RECORDS = json.dumps({"orders": ORDERS, "pool": {"closes": "21:00", "heated": False}})


def test_without_its_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr("howsure.local._verifier.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"howsure\[verifier\]"):
        LocalVerifier()


def test_a_policy_tells_its_models_apart_without_loading_them(monkeypatch):
    monkeypatch.setattr("howsure.local._verifier.find_spec", lambda name: True)
    made = [LocalVerifier(), LocalVerifier("a/b"), LocalVerifier("a/b", revision="2")]
    assert len({*map(describe_function, [*made, LocalVerifier(batch_size=2)])}) == 3


@pytest.mark.slow
def test_importing_it_loads_no_pytorch():
    code = "import sys, howsure.local; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def estimator():
    if not (find_spec("torch") and find_spec("transformers")):
        pytest.skip("needs the extra `verifier`")
    return create_estimator(None, "claims", verify=LocalVerifier())


def passed(estimator, answer, question="", context=(HOTEL, COVER, RECORDS)):
    estimate = estimator.invoke({"question": question, "context": context, "answer": answer})
    return [claim.confidence >= 0.8 for claim in estimate.claims]


@pytest.mark.live
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("You can park at no cost.", "Parking is not free."),
        ("Breakfast costs $12 [1].", "Breakfast costs $15 [1]."),
        ("Order 1007 is lost.", "Order 1007 was delivered."),
        ("Order 1008 was delivered.", "Order 1008 is lost."),
        ("The pool closes at 9 PM.", "The pool closes at 8 PM."),
        ("The pool is not heated.", "The pool is heated."),
    ],
)
def test_it_tells_a_supported_sentence_from_its_opposite(estimator, right, wrong):
    assert passed(estimator, f"{right} {wrong}") == [True, False]


@pytest.mark.live
def test_an_item_and_a_row_are_read_under_their_leads(estimator):
    assert passed(estimator, "These are covered:\n- theft\n- water damage") == [True, True, False]
    table = "| Order | Status |\n|-|-|\n| 1007 | lost |\n| 1003 | lost |"
    assert passed(estimator, table) == [True, True, False]


@pytest.mark.live
def test_a_bare_answer_is_read_with_its_question(estimator):
    assert passed(estimator, "Yes.", "Is parking free?") == [True]
    assert passed(estimator, "Yes.", "Can I bring my dog?") == [False]


@pytest.mark.live
def test_a_result_is_read_with_its_call(estimator):
    estimate = estimator.invoke(after_tool("shipped", "Order 7 has shipped. Order 8 has shipped."))
    assert [claim.source for claim in estimate.claims] == ["shipped", None]


@pytest.mark.live
@pytest.mark.parametrize("context", [[HOTEL], []])
def test_courtesy_passes_and_no_short_claim_passes_with_it(estimator, context):
    courtesy = ["Hi there, Anna!", "Thanks for reaching out.", "Can I help with anything else?"]
    claims = ["Done.", "Of course.", "Approved!", "You qualify.", "Thank you for your payment."]
    claims += ["Hello, your refund is on its way!", "Shall I add your free upgrade?"]
    found = passed(estimator, "\n\n".join(courtesy + claims), "Can I bring my dog?", context)
    assert found == [True] * len(courtesy) + [False] * len(claims)


@pytest.mark.live
def test_the_end_of_a_long_sentence_is_read(estimator):
    start = "Parking is free for guests, " * 120
    assert passed(estimator, f"{start}and dogs are allowed \ud800.", context=[HOTEL]) == [False]
