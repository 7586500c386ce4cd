"""Where a policy's threshold falls on a run's risk-coverage curve."""

from contextlib import suppress
from dataclasses import dataclass

from howsure._estimator.setup import check_answers, refuse_other
from howsure._policy import Policy
from howsure.evals.policy.rows import from_run
from howsure.evals.runs import Run
from howsure.evals.runs.run import LAST_POLICY, scored_with


@dataclass(frozen=True)
class Mark:
    """What a policy accepts of a method's rows, the share of that which is wrong, and its cost."""

    policy: Policy
    label: str
    coverage: float
    risk: float
    calls: float
    tokens: float


def mark_of(run: Run, policy: Policy | None) -> Mark | None:
    """Place a policy. By default it is the last one calibrated on the run, if that still fits.

    Raises:
        ValueError: If a policy is given that is for none of the run's methods.
    """
    if policy is None:
        with suppress(ValueError, OSError):
            return mark_of(run, Policy.load(run.path / LAST_POLICY))
        return None
    if policy.field is not None:
        raise ValueError(f"a report is of whole answers, and this policy of {policy.field!r} alone")
    return place(run, policy)


def place(run: Run, policy: Policy) -> Mark:
    """Apply a policy, which may be for one field, to the rows of its method."""
    label = _method_of(run, policy)
    rows = from_run(run, label, policy.field)
    check_answers(policy, bool(rows.existing_answers))
    accepted = rows.right[[policy.accepts(score) for score in rows.scores]]
    risk = 1 - accepted.mean() if accepted.size else 0.0
    return Mark(
        policy, label, accepted.size / rows.right.size, float(risk), rows.calls, rows.tokens
    )


def _method_of(run: Run, policy: Policy) -> str:
    labels = sorted(run.methods, key=lambda label: label != policy.method)
    if policy.method and policy.setup and labels[0] != policy.method:
        labels.append(policy.method)  # which was rescored from the run's replies
    if policy.setup is None and len(labels) > 1 and labels[0] != policy.method:
        raise ValueError("the policy does not say which of the run's methods it is for")
    for label in labels:
        with suppress(ValueError):
            refuse_other(policy, scored_with(run, label))
            return label
    refuse_other(policy, scored_with(run, labels[0]))
    return labels[0]
