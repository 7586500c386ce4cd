"""Fit the map from a raw score to the chance of being right."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

from howsure._core.policy import Isotonic, Sigmoid, logit
from howsure.evals._arrays import Flags, Floats, is_crowded

ISOTONIC_FROM = 1000
"""Below about this many rows, scikit-learn advises, an isotonic fit overfits."""

FOLDS = 10

_PENALTY = 0.01


def fit_calibration(right: Flags, scores: Floats) -> Sigmoid | Isotonic:
    """Return a calibration that never falls as the score rises. Scores of 0 are left out."""
    right, scores = right[scores > 0], scores[scores > 0]
    # Platt's softened labels keep a sample with no error from claiming certainty.
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    if len(right) >= ISOTONIC_FROM:
        steps = IsotonicRegression().fit(scores, targets)
        points = zip(steps.X_thresholds_.tolist(), steps.y_thresholds_.tolist(), strict=True)
        return Isotonic(points=tuple(points))
    if len(set(scores)) > 1:
        is_logit = is_crowded(scores)
        if is_logit:
            scores = np.array([logit(score) for score in scores.tolist()])
        centre, spread = scores.mean(), max(scores.std(), 1e-6)
        weight, bias = _fit_logistic((scores - centre) / spread, targets)
        if (slope := weight / spread) > 0:
            intercept = bias - slope * centre
            return Sigmoid(slope=slope, intercept=intercept, scale="logit" if is_logit else "raw")
    chance = targets.mean() if len(right) else 0.5
    return Sigmoid(slope=0, intercept=np.log(chance / (1 - chance)))


def _fit_logistic(scores: Floats, targets: Floats) -> Floats:
    """Return a logistic curve's weight and bias, with a small L2 penalty on the weight.

    scikit-learn's versions have no common way to state that penalty.
    """

    def loss(curve: Floats) -> tuple[float, Floats]:
        odds, penalty = curve[0] * scores + curve[1], _PENALTY / len(scores) * curve[0]
        errors = expit(odds) - targets
        value = np.mean(np.logaddexp(0, odds) - targets * odds) + penalty * curve[0] / 2
        return value, np.array([np.mean(errors * scores) + penalty, errors.mean()])

    fit = minimize(
        loss, [0.0, 0.0], jac=True, method="L-BFGS-B", options={"gtol": 1e-4, "ftol": 1e-14}
    )
    return np.asarray(fit.x)


def held_out(right: Flags, scores: Floats, seed: int = 0) -> Iterator[Flags]:
    """Yield the rows of each fold, which do not depend on the order of the rows."""
    folds = np.empty(len(right), dtype=np.int64)
    folds[np.lexsort((right, scores))] = np.random.default_rng(seed).permutation(len(right)) % FOLDS
    return (folds == fold for fold in range(min(FOLDS, len(right))))


def cross_calibrated(right: Flags, scores: Floats, seed: int = 0) -> Floats:
    """Return each row's calibrated score, by a fit that has not seen the row."""
    chances = np.zeros(len(right))
    for fold in held_out(right, scores, seed):
        calibration = fit_calibration(right[~fold], scores[~fold])
        chances[fold] = [score and calibration(score) for score in scores[fold].tolist()]
    return chances
