"""The user's own check."""

import numpy as np
import pytest

from howsure import create_estimator
from howsure._core.functions import Support, Verifier
from howsure.testing import ScriptedChatModel
from tests.claims.shop import GROUNDED, PASSAGES, UNGROUNDED, after_tool, scored, scores


def contains(claim, evidence):
    return 0.9 if claim in evidence else 0.1


async def acontains(claim, evidence):
    return contains(claim, evidence)


@pytest.mark.parametrize("verify", [contains, acontains])
def test_a_sentence_scores_its_best_passage_with_no_call(verify, run):
    estimate = run(create_estimator(ScriptedChatModel({}), "claims", verify=verify), GROUNDED)
    assert (scores(estimate), estimate.usage.calls) == ([0.1, 0.9, 0.9, 0.1], 0)
    assert [claim.source for claim in estimate.claims] == [None, *PASSAGES, None]


def test_a_long_passage_is_given_whole():
    seen = []
    passage = " Long.\r\n" * 20_000
    scored({}, {**GROUNDED, "context": passage}, verify=lambda _, text: seen.append(text) or 1)
    assert seen == [passage] * 4


def test_without_evidence_it_is_given_each_sample(run):
    model = ScriptedChatModel(["unused", *["Shipping is free."] * 4, ""])
    estimator = create_estimator(model, "claims", verify=lambda claim, text: claim == text)
    estimate = run(estimator, UNGROUNDED)
    assert scores(estimate) == [0.1, 0.5, 0.1, 0.1]
    assert (estimate.status, len(model.calls)) == ("partial", 5)


@pytest.mark.parametrize("result", [None, float("nan"), 1.5, -1, "1", [1], OSError("down")])
def test_a_bad_result_is_logged_and_supports_nothing(result, caplog):
    def verify(claim, evidence):
        if evidence == PASSAGES[0]:
            return np.float32(0.25)
        if isinstance(result, Exception):
            raise result
        return result

    estimate = scored({}, verify=verify)
    assert (scores(estimate), estimate.status) == ([0.25] * 4, "partial")
    assert "verify failed" in caplog.text


def test_a_tools_error_supports_nothing():
    messages = after_tool("Cannot confirm: It has shipped.", status="error")
    estimate = scored({}, messages, verify=contains)
    assert (scores(estimate), estimate.usage.calls) == ([0], 0)


class Literal(Verifier):
    description = "literal"

    def __init__(self):
        self.asked = []

    def support(self, statements, passages):
        self.asked.append((statements, passages))
        found = [[s.text in text for _, text in passages] for s in statements]
        return [
            Support(1, is_filler=True)
            if s.text == "Hello!"
            else Support(any(f), np.argmax([*f, 0]))
            for s, f in zip(statements, found, strict=True)
        ]


def test_a_verifier_gets_all_at_once_and_needs_no_model(run):
    estimate = run(create_estimator(None, "claims", verify=(verifier := Literal())), GROUNDED)
    assert (scores(estimate), estimate.usage.calls, len(verifier.asked)) == ([1, 1, 1, 0], 0, 1)
    assert [claim.source for claim in estimate.claims] == [None, *PASSAGES, None]
    assert estimate.claims[0].verdict == "filler"


def test_a_verifier_is_told_what_a_result_is_about_and_what_an_item_is_under():
    scored({}, after_tool("shipped", "Sent:\n- a mug"), verify=(verifier := Literal()))
    ((statements, passages),) = verifier.asked
    assert passages == [("order (id 7):", "shipped")]
    assert [each[:3] for each in statements] == [("Sent:", "", "a mug"), ("a mug", "Sent:", "")]


def test_with_no_model_and_no_evidence_only_filler_passes():
    estimate = create_estimator(None, "claims", verify=Literal()).invoke(UNGROUNDED)
    assert (scores(estimate), estimate.status) == ([1, 0, 0, 0], "ok")


def test_what_needs_a_model_says_so():
    def refund():
        """Refund an order."""

    estimator = create_estimator(None, "claims", verify=contains)
    with pytest.raises(ValueError, match="give `answer`"):
        estimator.invoke({**GROUNDED, "answer": None})
    with pytest.raises(ValueError, match="needs a chat model"):
        estimator.invoke(
            {"question": "Q", "tools": [refund], "answer": [{"name": "refund", "args": {}}]}
        )
    with pytest.raises(ValueError, match="samples need a model"):
        create_estimator(None, "claims", verify=contains, samples=2)
    for method in ("claims", "support"):
        with pytest.raises(TypeError, match="None only for the method 'claims', with verify"):
            create_estimator(None, method)
