"""The gate's rules, which the tool and the middleware share."""

import logging
from dataclasses import dataclass
from random import Random
from typing import Literal

from howsure._core.policy import Policy
from howsure.nodes.gate.cases import Case, is_calls
from howsure.nodes.gate.decisions import Ruling, result_of
from howsure.nodes.gate.review import Queue, ask_reviewer, thread_id

OnLow = Literal["review", "abstain", "flag", "queue"]

_logger = logging.getLogger("howsure")


@dataclass(frozen=True)
class Rules:
    """What passes, and what becomes of the rest. With no threshold, nothing passes."""

    threshold: float | None
    on_low: OnLow
    inbox: Queue | None
    audit_rate: float
    policy: Policy | None = None

    def noted(self, case: Case) -> Case:
        """Return a case that says what it is held against."""
        noted: Case = {**case, "threshold": self.threshold}
        if self.policy is not None:
            noted["max_error"] = self.policy.max_error
        if self.policy is not None and self.policy.field is not None:
            noted["field"] = self.policy.field
        return noted

    def passes(self, case: Case) -> bool:
        """Say whether an answer may go through. One that has no support never does."""
        confidence: float = case["estimate"]["confidence"]
        if self.policy is not None and self.policy.field is not None:
            confidence = case["estimate"]["field_confidence"].get(self.policy.field, 0.0)
        is_backed = case["estimate"]["agreeing"] or case["estimate"].get("claims")
        if self.threshold is None or not (confidence and is_backed):
            return False
        return self.policy.accepts(confidence) if self.policy else confidence >= self.threshold

    def accept(self, case: Case) -> Ruling:
        """Let an answer through, and queue a random share for audit."""
        if self.inbox is not None and Random(case["id"]).random() < self.audit_rate:
            try:
                self.inbox.add(case, "audit", thread_id())
            except Exception:
                _logger.warning("an audit could not be queued", exc_info=True)
        return Ruling(outcome="accepted", answer=case["estimate"]["answer"], message=None)

    def review(self, case: Case) -> Ruling:
        """Pause until a person decides."""
        return result_of(case, ask_reviewer(case, self.inbox))

    def queue(self, case: Case) -> Ruling:
        """Withhold the answer, and list it for a person without waiting."""
        assert self.inbox is not None
        self.inbox.add(case, "queued", thread_id())
        return Ruling(outcome="queued", answer=None, message=case["error"])

    def abstain(self, case: Case) -> Ruling:
        """Withhold the answer."""
        return Ruling(outcome="abstained", answer=None, message=case["error"])

    def flag(self, case: Case) -> Ruling:
        """Return the answer, marked as unsure. Calls are withheld if a fault is the cause."""
        if is_calls(case) and (case["error"] or case["estimate"]["status"] != "ok"):
            return self.abstain(case)
        return Ruling(outcome="flagged", answer=case["estimate"]["answer"], message=case["error"])
