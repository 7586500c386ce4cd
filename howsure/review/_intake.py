"""A gate's side of the inbox."""

import logging
from contextlib import suppress

from langchain_core.runnables import RunnableConfig, ensure_config

from howsure._core.checkpoints import Place, load_checkpoint, place_of, save_progress
from howsure._core.internals import began_at
from howsure._gate.case import CaseData
from howsure._gate.decisions import CLOSED, Decision, check_decision
from howsure._model.replies import describe_error
from howsure.review._inbox import Inbox, store_of
from howsure.review._resume import ask_again, drop, pauses_on
from howsure.review._review import AlreadyDecidedError, Kind, Review
from howsure.review._run_config import read_config
from howsure.review._schema import reviews
from howsure.review._threads import MARK, asked_in

_logger = logging.getLogger("howsure")


class Intake:
    """Takes a gate's cases, and the decisions that reach its threads without a worker."""

    def __init__(self, inbox: Inbox, expires_in: float | None = None) -> None:
        self._store, self._expires_in = store_of(inbox), expires_in

    def begin(self) -> None:
        """Check the run's config, and close the reviews that its thread has left behind."""
        config = ensure_config()
        try:
            self._drop_left_behind(config)
        except Exception as error:  # the next worker closes them, and this run may need no inbox
            _logger.warning("earlier reviews could not be closed: %s", describe_error(error))
        read_config(config)

    def add(self, case: CaseData, kind: Kind) -> None:
        """Queue a case, unless it is there already. Whatever led to a pause is saved first."""
        config = ensure_config()
        priority, metadata = read_config(config)
        thread_id = config["configurable"].get("thread_id")
        pause = _saved_place(config) if kind == "review" else None
        expires_in = None if kind == "audit" else self._expires_in
        is_new = self._store.add(
            case,
            kind,
            None if thread_id is None else str(thread_id),
            priority=priority,
            metadata=metadata,
            expires_in=expires_in,
            pause=pause,
        )
        if kind == "review" and not is_new:
            ask_again(self._store, case["id"], pause)

    def drop(self, case_id: str) -> None:
        """Close a review that is still open, with no decision."""
        self._store.change(case_id, "open", status="dropped", error=CLOSED)

    def record(self, case_id: str, decision: Decision) -> Decision:
        """Store the decision that a thread is resumed with, and return the one that counts.

        That is the rejection, if the review has expired.

        Raises:
            AlreadyDecidedError: If a person has decided otherwise.
        """
        store = self._store
        if ensure_config()["metadata"].get(MARK) == case_id:
            # A worker's run may first meet a `Command` that was refused, which LangGraph has kept.
            review = store.find(case_id)
            is_stale = review and review.decision and not _is_stored(review, decision)
            return check_decision(review.case, review.decision) if review and is_stale else decision
        direct = {"status": "direct", "error": None, "failed_at": None}
        while (review := store.find(case_id)) and review.decision is None:
            if review.status == "dropped":  # the thread was rewound to it
                ask_again(store, case_id, None)
            elif store.change(case_id, "open", decision=decision, **direct):
                return decision
        if review is None:
            return decision
        if not (review.expired or _is_stored(review, decision)):
            raise AlreadyDecidedError(review)
        if review.status == "undoable":
            store.confirm(review)
        # The caller is carrying the decision, so a worker that has not begun must not.
        store.change(case_id, "decided", reviews.c.paused_checkpoint.is_(None), **direct)
        return review.decision if review.expired and review.decision else decision

    def _drop_left_behind(self, config: RunnableConfig) -> None:
        """A pause belongs to one checkpoint, so a run that stands at another has left it."""
        if not ((start := began_at(config)) and (here := place_of(config))):
            return
        for id, pause in pauses_on(self._store, str(config["configurable"]["thread_id"])).items():
            then = pause["checkpoint"] if pause else start
            # Another graph's thread may have the same id, but not the same checkpoints.
            saved = None if then == here["checkpoint"] else load_checkpoint(config, then)
            if saved and (pause or id in asked_in(saved)):
                drop(self._store, id, pause)


def _saved_place(config: RunnableConfig) -> Place | None:
    try:
        return save_progress(config)
    except TimeoutError as error:
        _logger.warning("a review is queued before its thread is saved: %s", describe_error(error))
        return None


def _is_stored(review: Review, decision: Decision) -> bool:
    if review.decision == decision:
        return True
    # A reviewer's process may lack the pydantic class, which fills in defaults and converts.
    with suppress(ValueError):
        return check_decision(review.case, review.decision) == decision
    return False
