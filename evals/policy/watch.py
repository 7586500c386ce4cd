"""Hold a policy against the verdicts on its random audits."""

import logging

from howsure._policy import Policy
from howsure.review._audits import Watch
from howsure.review._inbox import Inbox, store_of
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
    result = Watch.of(next(own, Audits()), policy.max_error)
    if result.contradicted:
        _logger.warning("%s", result)
    return result
