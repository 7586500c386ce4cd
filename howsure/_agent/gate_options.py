"""Check the options that the gate, the tool and the middleware share."""

import logging
from typing import TYPE_CHECKING, get_args

from howsure._core.checks import duration, one_of, share
from howsure._core.doubt import DEFAULT_THRESHOLD
from howsure._core.policy import Policy
from howsure.graphs.parts import Method
from howsure.nodes.gate.review import Queue
from howsure.nodes.gate.rules import OnLow, Rules

if TYPE_CHECKING:
    from howsure.review import Inbox


_logger = logging.getLogger("howsure")


def gate_rules(
    threshold: float | None,
    policy: Policy | None,
    on_low: OnLow,
    escalate: object,
    inbox: "Inbox | None",
    audit_rate: float,
    expires_in: float | None,
) -> Rules:
    """Return the rules that some options stand for."""
    bar = share("threshold", DEFAULT_THRESHOLD if threshold is None else threshold)
    one_of("on_low", on_low, get_args(OnLow))
    if share("audit_rate", audit_rate) and inbox is None:
        raise ValueError("audit_rate needs an inbox to queue the audits in")
    if on_low == "queue" and inbox is None:
        raise ValueError("on_low='queue' needs an inbox to queue the answers in")
    if expires_in is not None:
        _check_expiry(expires_in, on_low, inbox)
    intake = intake_of(inbox, expires_in)
    if policy is None:
        return Rules(bar, on_low, intake, audit_rate)
    _check_policy(policy, threshold, escalate)
    return Rules(policy.threshold, on_low, intake, audit_rate, policy)


def intake_of(inbox: "Inbox | None", expires_in: float | None = None) -> Queue | None:
    """Return a gate's side of an inbox."""
    if inbox is None:
        return None
    from howsure.review._intake import Intake  # which loads SQLAlchemy

    return Intake(inbox, expires_in)


def _check_expiry(seconds: object, on_low: OnLow, inbox: object) -> None:
    duration("expires_in", seconds)
    if inbox is None:
        raise ValueError("expires_in needs an inbox, which keeps the time")
    if on_low not in ("review", "queue"):
        raise ValueError(f"with on_low={on_low!r} nothing waits, so expires_in has no effect")


def _check_policy(policy: object, threshold: float | None, escalate: object) -> None:
    if not isinstance(policy, Policy):
        kind = type(policy).__name__
        raise TypeError(f"policy must be a Policy, as from Policy.load(path), not {kind}")
    if threshold is not None:
        raise ValueError("give threshold or policy, not both: a policy has its own threshold")
    if escalate is not None:
        raise ValueError(
            "escalate cannot be used with a policy, whose certificate covers one estimator. Use "
            "on_low='abstain', and put what is left to a second gate with a policy of its own"
        )
    if policy.threshold is None:
        _logger.warning("%s", policy)


def warn_if_unlike(policy: Policy | None, *, existing_answers: bool) -> None:
    """Warn where a policy was fitted on one kind of answer, and is to judge the other."""
    if policy is not None and policy.existing_answers not in (None, existing_answers):
        kinds = ("the estimator's own answers", "existing answers, such as an agent's")
        _logger.warning(
            "the policy was fitted on %s. For its certificate to hold here, fit it on %s",
            kinds[not existing_answers],
            kinds[existing_answers],
        )


def check_method(method: Method, rules: Rules) -> None:
    """Refuse a threshold that a method's scores cannot be held to, and warn of a poor one."""
    _check_stopping_rule(method, rules)
    _warn_if_uncertified(method, rules)


def _check_stopping_rule(method: Method, rules: Rules) -> None:
    """A run that stops early is settled for one threshold only. A policy certifies its own."""
    aim = method.sampling.early_stop
    if aim is not None and rules.policy is None and aim != rules.threshold:
        raise ValueError(f"the estimator has early_stop={aim}, so the threshold must be {aim} too")


def _warn_if_uncertified(method: Method, rules: Rules) -> None:
    if method.settings.formula.needs_policy and rules.policy is None:
        _logger.warning(
            "the scores of %s rank answers, but are not chances: wrong answers often pass a "
            "threshold of %s. Give the gate a policy, from fit_policy or howsure calibrate",
            method.settings.method,
            rules.threshold,
        )
