"""The user's own check."""

import numpy as np
import pytest

from howsure import create_estimator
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
