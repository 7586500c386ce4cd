import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.thresholds import lowest_that_fits, synthetic
from howsure import fit_policy
from howsure.evals.policy.calibrate import fit_calibration
from howsure.evals.policy.certify import _walk, certify, p_value, starts
from tests.private import error_interval


def tiers(*groups):
    """Each group is a score with its numbers of right and of wrong rows."""
    rows = [(n < right, score) for score, right, wrong in groups for n in range(right + wrong)]
    return tuple(map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize(
    ("groups", "threshold"),
    [
        ([(0.9, 250, 0), (0.3, 20, 30)], 0.9),
        ([(1.0, 3, 1), (0.9, 250, 2), (0.6, 20, 0), (0.3, 5, 25)], 0.6),
        ([(1.0, 10, 30), (0.9, 260, 0)], None),
        ([(0.9, 46, 0)], 0.9),
        ([(0.9, 100, 0), (0.3, 0, 200)], 0.9),
        ([(0.9, 91, 0), (0.3, 0, 209)], 0.9),
        ([(0.9, 90, 0), (0.3, 0, 210)], None),
        ([(0.9, 44, 0)], None),
        ([(0.9, 285, 15)], None),
        ([(0.9, 290, 0), (0.0, 10, 0)], 0.9),
        ([(0.0, 300, 0)], None),
    ],
)
def test_ties_pass_or_fail_whole_in_any_order(groups, threshold):
    right, scores = tiers(*groups)
    assert certify(right, scores, 0.05, 0.1) == threshold
    assert certify(right[::-1], scores[::-1], 0.05, 0.1) == threshold


@pytest.mark.parametrize("rows", [46, 100, 300, 10_000])
def test_the_starts_share_delta(rows):
    plan = starts(rows, 0.05, 0.1)
    assert sum(share for _, share in plan) == pytest.approx(0.1)
    assert all(binom.cdf(0, size, 0.05) <= share for size, share in plan)


def test_the_promise_holds_where_fitting_the_sample_breaks_it():
    traffic = dict(synthetic())
    assert max(each.trial(certify, 0.05, draws=300)[1] for each in traffic.values()) < 10 + 3.5
    assert traffic["Risk rises smoothly"].trial(lowest_that_fits, 0.05, draws=300)[1] > 35


def test_p_values_and_a_single_sequence_agree_with_mapie(monkeypatch):
    methods = pytest.importorskip("mapie.risk_control.methods")
    control = pytest.importorskip("mapie.risk_control.fwer_control")
    monkeypatch.setattr("howsure.evals.policy.certify.starts", lambda *_: ((63, 0.1),))
    random = np.random.default_rng(0)
    rows, found = np.arange(1, 11) * 64, set()
    for _ in range(30):
        wrong = np.cumsum(random.binomial(64, np.linspace(0.02, 0.3, 10)))
        # MAPIE rounds the count of errors up, so float noise must fall on the lower side.
        rates = np.maximum(wrong - 1e-9, 0) / rows
        theirs = methods.compute_hoeffding_bentkus_p_value(rates, rows, 0.1, binary=True)[:, 0]
        assert p_value(wrong, rows, 0.1) == pytest.approx(theirs, rel=1e-6)
        passed = control.control_fwer(theirs, 0.1, "fixed_sequence")
        last = _walk(rows, lambda n, w=wrong: w[(n - 1) // 64], 640, 0.1, 0.1)
        assert last == max(passed, default=None)
        found.add(last)
    assert len(found) > 2


def test_a_policy_that_cannot_be_certified_says_what_would_do():
    right, scores = tiers((0.9, 97, 3), (0.4, 10, 10))
    policy = fit_policy(right, scores)
    assert (policy.threshold, policy.accepts(1.0)) == (None, False)
    best, more = policy.shortfall.best_error, policy.shortfall.more_labels
    assert fit_policy(right, scores, best).threshold == 0.9
    times = 1 + -(-more // 120)
    assert certify(np.tile(right, times), np.tile(scores, times), 0.05, 0.1) == 0.9
    assert f"About {more:,} more" in str(policy)
    assert fit_policy(*tiers((0.9, 80, 20))).shortfall.more_labels is None
    assert 26 <= fit_policy(*tiers((0.9, 20, 0))).shortfall.more_labels <= 32


@pytest.mark.parametrize(("rows", "kind"), [(600, "sigmoid"), (3000, "isotonic")])
def test_calibration_finds_the_true_chance(rows, kind):
    random = np.random.default_rng(1)
    scores = random.integers(5, 11, rows) / 10
    policy = fit_policy(random.random(rows) < scores - 0.25, scores, 0.4)
    assert policy.calibration.kind == kind
    assert [policy.calibrate(s) for s in (0, 0.6, 0.9)] == pytest.approx([0, 0.35, 0.65], abs=0.05)
    assert policy.calibrated_ece < 0.06 < 0.2 < policy.raw_ece


def test_calibration_claims_no_certainty_and_never_falls():
    assert fit_policy(*tiers((0.9, 98, 0))).calibrate(0.9) == pytest.approx(0.99)
    upside_down = fit_policy(*tiers((0.9, 10, 40), (0.2, 40, 10)))
    assert upside_down.calibrate(0.9) == upside_down.calibrate(0.2) == pytest.approx(0.5)


def test_looking_after_every_audit_seldom_raises_a_false_alarm():
    alarm, wrong = [], 0
    for rows in range(1, 401):
        while wrong <= rows and error_interval(wrong, rows, 0.05)[0] <= 0.05:
            wrong += 1
        alarm.append(wrong)
    luck = np.random.default_rng(0).random((2000, 400))
    assert (np.cumsum(luck < 0.05, axis=1) >= alarm).any(axis=1).mean() < 0.05
    assert (np.cumsum(luck < 0.15, axis=1) >= alarm).any(axis=1).mean() > 0.99


def test_the_curve_is_that_of_scikit_learns_logistic_regression_with_c_100():
    right = np.array([0, 0, 1, 0, 1, 1, 1, 1], dtype=bool)
    curve = fit_calibration(right, np.array([0.2, 0.4, 0.5, 0.6, 0.8, 0.9, 0.9, 1]))
    assert (curve.slope, curve.intercept) == pytest.approx((4.461707, -2.394464), abs=1e-4)
