import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsure import create_estimator
from howsure.graphs.methods import FORMULAS
from howsure.nodes.early_stopping import FIRST_ROUND, next_round
from howsure.nodes.formulas import Vote
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, nodes_run, says, voting


def stopping(model, method="self-consistency"):
    return create_estimator(model, method, samples=10, early_stop=0.8)


@pytest.mark.parametrize(
    "method", ["self-consistency", "support", "hybrid-sampled", "majority-vote"]
)
def test_agreement_stops_early(method, run):
    model = ScriptedChatModel(says("B", 100))
    estimate = run(stopping(model, method), CITIES)
    assert (*estimate, estimate.status, estimate.stopped_early) == ("Lyon", 1, "ok", True)
    assert len(model.calls) == len(estimate.samples) <= 5


def test_disagreement_stops_after_the_first_round():
    estimator = stopping(voting(("A", 90), ("B", 90), ("C", 90)))
    assert tuple(estimator.invoke(CITIES)) == ("Paris", 0)
    assert nodes_run(estimator, CITIES)[-3:] == ["judge", "plan_round", "aggregate"]


def test_a_close_call_draws_them_all_in_a_loop():
    estimator = stopping(voting(*[(letter, 90) for letter in "BBABBBABBBB"]))
    estimate = estimator.invoke(CITIES)
    assert (estimate.confidence, estimate.stopped_early) == (0.8, False)
    assert nodes_run(estimator, CITIES).count("plan_round") > 2


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_sample_never_stops_in_favour_of_accepting(lost):
    votes = [("B", 100)] * 11
    votes[lost] = OSError()
    estimator = create_estimator(voting(*votes), samples=10, early_stop=0.3)
    assert estimator.invoke(CITIES).usage.calls == 11


def test_an_outage_raises():
    with pytest.raises(OSError, match="down"):
        stopping(ScriptedChatModel(OSError("down")), "support").invoke(CITIES)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "hybrid", "early_stop": 0.8}, "samples by temperature"),
        ({"early_stop": True}, "from 0 to 1"),
        ({"early_stop": 0.8, "one_request": True}, "goes with neither"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        create_estimator(ScriptedChatModel(""), **options)


@pytest.mark.parametrize("name", FORMULAS)
@given(
    st.lists(
        st.builds(Vote, st.sampled_from(["a", "a", "b", None]), st.floats(0, 1)),
        min_size=11,
        max_size=11,
    ),
    st.floats(0, 1),
)
def test_a_run_with_a_fault_is_accepted_only_in_full(name, votes, bar):
    aggregator, (first, *rest), drawn = FORMULAS[name], votes, FIRST_ROUND
    while size := next_round(aggregator, "a", first, rest[:drawn], 10, bar):
        drawn += size
    assert drawn <= 10
    if drawn < 10 and aggregator.score("a", first, rest[:drawn]) >= bar:
        assert None not in [vote.answer for vote in rest[:drawn]]
