"""Claims that have no evidence, and so are checked against fresh answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howsure import create_estimator
from howsure.testing import ScriptedChatModel, verdicts
from tests.claims.shop import UNGROUNDED, purposes, scored, scores

SAMPLES = [f"Sample number {n}." for n in range(6)]
SCRIPT = {
    SAMPLES[1]: verdicts({"lifetime": "contradicted", "years": "unsupported"}),
    "Sample number": verdicts({"lifetime": "unsupported"}),
    "": verdicts({"Hello": "filler"}, SAMPLES),
}


def test_a_claim_scores_the_mean_of_its_share_and_the_answers(run):
    model = ScriptedChatModel(SCRIPT)
    estimate = run(create_estimator(model, "claims"), UNGROUNDED)
    mean = (1 + 0.8 + 0) / 3
    assert scores(estimate) == pytest.approx([1, (1 + mean) / 2, (0.8 + mean) / 2, mean / 2])
    assert (estimate.confidence, estimate.status, estimate.usage.calls) == (0.3, "ok", 11)
    assert {claim.source for claim in estimate.claims} == {None}
    drawn = [call for call in model.calls if call.temperature == 0.7]
    assert len(drawn) == 5
    assert not any("warranty" in call.prompt for call in drawn)


def test_small_talk_passes_after_one_call():
    estimate = scored(verdicts({"": "filler"}), {"question": "hi", "answer": "Hi! Can I help?"})
    assert (estimate.confidence, estimate.usage.calls, estimate.is_backed) == (1, 1, True)


def test_a_lost_screening_scores_0_and_draws_nothing():
    estimate = scored("I would rather not.", UNGROUNDED)
    assert (scores(estimate), estimate.status) == ([0] * 4, "partial")
    assert (purposes(estimate), estimate.samples) == (["screen", "repair"], [])


def test_a_check_cannot_excuse_a_claim_as_filler():
    estimate = scored({"Sample number": verdicts({"": "filler"}), "": SCRIPT[""]}, UNGROUNDED)
    assert scores(estimate) == [1, 0, 0, 0]


def test_members_give_the_samples_and_the_first_checks_them():
    first = ScriptedChatModel(verdicts(), model_name="a")
    second = ScriptedChatModel(TimeoutError(), model_name="b")
    estimate = create_estimator([first, second], "claims", samples=3).invoke(UNGROUNDED)
    assert [(s.model, s.temperature) for s in estimate.samples] == [("a", 0.7), ("b", 0.7)] * 2
    assert (estimate.confidence, estimate.status, len(second.calls)) == (0.5, "partial", 2)


WORDS = ["Hello", "Shipping", "two years", "lifetime"]
TABLE = st.lists(
    st.lists(st.sampled_from(["supported", "unsupported", "filler"]), min_size=4, max_size=4),
    min_size=4,
    max_size=4,
)


@settings(max_examples=40)
@given(TABLE, st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3))), st.sets(st.integers(1, 3)))
def test_no_loss_raises_any_claims_score(table, lost_verdicts, lost_samples):
    """Row 0 of the table is the screening, and the others are the checks of three samples."""

    def with_losses(verdicts_lost, samples_lost):
        def script(call):
            if call.temperature:
                return TimeoutError() if call.sample in samples_lost else SAMPLES
            row = dict(zip(WORDS, table[call.sample], strict=True))
            lost = [WORDS[at] for voter, at in verdicts_lost if voter == call.sample]
            return verdicts(row | dict.fromkeys(lost, "lost"))

        return scores(scored(script, UNGROUNDED, samples=3, repair=False))

    before, after = with_losses((), ()), with_losses(lost_verdicts, lost_samples)
    assert all(low <= high for low, high in zip(after, before, strict=True))
