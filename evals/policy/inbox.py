"""Fit a policy to what an inbox has recorded, and hold it against its audits."""

import logging

from howsure._policy import Policy
from howsure.evals.policy.plan import walked
from howsure.review._audits import Watch
from howsure.review._inbox import Inbox, store_of
from howsure.review._labels import Labelling, nothing_recorded, read_labels
from howsure.review._queries import Audits, policies_in

_logger = logging.getLogger("howsure")


def watch(inbox: Inbox, policy: Policy) -> Watch:
    """Measure the error among a policy's accepted answers, and log a warning if it is too high.

    Only random audits of answers that this policy let through count.
    """
    store = store_of(inbox)
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a Policy, not {type(policy).__name__}")
    store.sweep()
    own = (use.audits for use in policies_in(store) if use.id == policy.id)
    result = Watch.read(store, policy.id, next(own, Audits()), policy.max_error)
    if result.contradicted or result.drifted:
        _logger.warning("%s", result)
    return result


def from_inbox(
    inbox: Inbox, tool: str | None, max_error: float, delta: float
) -> tuple[Policy, Labelling]:
    """Return the policy for the agent that an inbox has recorded last, and what it rests on."""
    store = store_of(inbox)
    if (found := read_labels(store, tool, max_error, delta)) is None:
        raise ValueError(nothing_recorded(store, tool))
    for part in found.varied:
        _logger.warning(
            "the agent's %s varied from turn to turn, so the policy cannot notice an edit. Give "
            "the gate a version=, and change it whenever you make one",
            part.replace("_", " "),
        )
    policy = walked(
        found.walk,
        found.standing,
        found.labels,
        may_grow=True,
        delta=delta,
        coverage=found.share_at(found.standing.threshold),
        existing_answers=True,
        setup=found.setup,
    )
    return policy, found
