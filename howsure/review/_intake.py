"""A gate's side of the inbox."""

from contextlib import suppress

from langchain_core.runnables import ensure_config

from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.decisions import Decision, check_decision
from howsure.review._inbox import Inbox, store_of
from howsure.review._review import AlreadyDecidedError, Kind, Review
from howsure.review._store import now
from howsure.review._tables import reviews
from howsure.review._threads import MARK


class Intake:
    """Takes a gate's cases, and the decisions that reach its threads without a worker."""

    def __init__(self, inbox: Inbox) -> None:
        if not isinstance(inbox, Inbox):
            raise TypeError(f"inbox must be an Inbox, not {type(inbox).__name__}")
        self._store = store_of(inbox)

    def add(self, case: Case, kind: Kind, thread_id: str | None) -> None:
        """Queue a case, unless it is there already."""
        if not self._store.add(case, kind, thread_id):
            # A thread that was edited or rewound asks again, so its decision is wanted after all.
            fresh = dict.fromkeys(("error", "failed_at", "paused_checkpoint"))
            self._store.change(case["id"], "dropped", status="decided", attempts=0, **fresh)

    def record(self, case_id: str, decision: Decision) -> None:
        """Store the decision that a thread is resumed with, unless another one came first."""
        if ensure_config()["metadata"].get(MARK) == case_id:
            return  # a worker brought the stored decision
        store = self._store
        direct = {"status": "direct", "error": None, "failed_at": None}
        while (review := store.find(case_id)) and review.status == "open":
            if store.change(case_id, "open", decision=decision, decided_at=now(), **direct):
                return
        if review is None:
            return
        if not _is_stored(review, decision):
            raise AlreadyDecidedError(review)
        if review.status == "undoable":
            store.confirm(review)
        # The caller is carrying the decision, so a worker that has not begun must not.
        store.change(case_id, "decided", reviews.c.paused_checkpoint.is_(None), **direct)


def _is_stored(review: Review, decision: Decision) -> bool:
    if review.decision == decision:
        return True
    # A reviewer's process may lack the pydantic class, which fills in defaults and converts.
    with suppress(ValueError):
        return check_decision(review.case, review.decision) == decision
    return False
