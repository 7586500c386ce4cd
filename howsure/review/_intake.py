"""A gate's side of the inbox."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any
from uuid import UUID, uuid4

from langchain_core.runnables import RunnableConfig, ensure_config
from sqlalchemy import ColumnElement, select
from typing_extensions import override

from howsure._core.checkpoints import (
    TaskAddress,
    address_of_task,
    began_on,
    changes_by,
    load_checkpoint,
    save_progress,
)
from howsure._core.concurrency import POLL_SECONDS, Steps, blocking, sleeping
from howsure._core.internals import began_at
from howsure._gate.case import Case, CaseData
from howsure._gate.decisions import Decision, check_decision
from howsure._gate.gate import Queue, thread_of
from howsure._model.replies import describe_error
from howsure.review._calls import CallLog
from howsure.review._clock import now
from howsure.review._erase import erase_if_late
from howsure.review._inbox import Inbox, store_of
from howsure.review._labels import record
from howsure.review._resume import ask_again, drop, pauses_on
from howsure.review._review import WAITING, AlreadyDecidedError, Kind, Review
from howsure.review._schema import reviews
from howsure.review._threads import METADATA, PRIORITY, RESUMED_BY, asked_in

_logger = logging.getLogger("howsure")

_c = reviews.c
_DIRECT = {"status": "direct", "error": None, "failed_at": None}
_LONGEST_WAIT = 600  # seconds, after which a worker is taken to hang
_RECENT = 5


class Intake(Queue):
    """Takes a gate's cases, and the decisions that reach its threads without a worker."""

    def __init__(self, inbox: Inbox, expires_in: float | None = None) -> None:
        self._store, self._expires_in = store_of(inbox), expires_in
        self.executions, self._run = CallLog(self._store), uuid4().hex

    @override
    def begin(self, *, if_ahead: bool = False) -> Steps[dict[str, Any]]:
        read_config(config := ensure_config())
        if not (start := began_at(config)):
            return {}
        try:
            # Once this run's input is saved, no worker starts on the thread's earlier pause.
            if not (yield blocking(self._save_if_in_review, config)):
                return {}
            deadline = time.monotonic() + _LONGEST_WAIT
            while not (yield blocking(self._is_free, config)) and time.monotonic() < deadline:
                yield sleeping(POLL_SECONDS)
            yield blocking(self._drop_left_behind, config, start)
            return (yield blocking(self._changes, config, if_ahead))  # type: ignore[no-any-return]
        except Exception as error:  # the next worker closes them, and this run may need no inbox
            _logger.warning("earlier reviews could not be closed: %s", describe_error(error))
            return {}

    @override
    def add(self, case: CaseData, kind: Kind) -> None:
        config = ensure_config()
        priority, metadata = read_config(config)
        pause = _saved_place(config) if kind == "review" else None
        expires_in = None if kind == "audit" else self._expires_in
        is_new = self._store.add(
            case,
            kind,
            thread_of(config),
            priority=priority,
            metadata=metadata,
            expires_in=expires_in,
            pause=pause,
        )
        if kind == "review" and not is_new:
            ask_again(self._store, case["id"], pause)

    @override
    def sample(self, case: Case, *, is_live: bool, dropped: int = 0, seen_at: float = 0) -> None:
        store, thread_id = self._store, thread_of(ensure_config())
        record(store, case, thread_id, self._run, is_live=is_live, dropped=dropped)
        if thread_id and seen_at:
            age = time.monotonic() - seen_at
            erase_if_late(store.database, store.queue, case.id, thread_id, age)

    @override
    def drop(self, case_id: str, reason: str) -> None:
        self._store.change(case_id, "open", status="dropped", error=reason)

    @override
    def take(self, is_wanted: Callable[[CaseData], bool]) -> tuple[CaseData, Decision] | None:
        query = self._store.select(*self._on_thread(ensure_config()), _c.decision.is_not(None))
        for review in self._store.fetch(query.order_by(_c.created_at.desc()).limit(_RECENT)):
            if review.decision and review.status != "undoable" and is_wanted(review.case):
                if review.status in ("decided", "dropped"):
                    self._store.change(review.id, review.status, **_DIRECT)
                return review.case, review.decision
        return None

    @override
    def applied(self, case_id: str) -> None:
        self._store.change(case_id, "direct", status="applied", applied_at=now())

    @override
    def record(self, case_id: str, decision: Decision) -> Decision:
        store = self._store
        if ensure_config()["metadata"].get(RESUMED_BY) == case_id:
            # A worker's run may first meet a `Command` that was refused, which LangGraph has kept.
            # Or the review has been deleted since the worker read it.
            review = store.find(case_id)
            if review is None or review.decision is None or _is_stored(review, decision):
                return decision
            return (
                review.decision if review.erased else check_decision(review.case, review.decision)
            )
        while (review := store.find(case_id)) and review.decision is None:
            if review.status == "dropped":  # the thread was rewound to it
                ask_again(store, case_id, None)
            elif store.change(case_id, "open", decision=decision, **_DIRECT):
                return decision
        if review is None:
            return decision
        if not (review.expired or _is_stored(review, decision)):
            raise AlreadyDecidedError(review)
        if review.status == "undoable":
            store.confirm(review)
        # The caller is carrying the decision, so a worker that has not begun must not.
        store.change(case_id, "decided", _c.paused_checkpoint.is_(None), **_DIRECT)
        return review.decision if review.expired and review.decision else decision

    def _on_thread(self, config: RunnableConfig) -> list[ColumnElement[bool]]:
        return [
            _c.queue == self._store.queue,
            _c.thread_id == thread_of(config),
            _c.kind == "review",
        ]

    def _resumed_since(self, config: RunnableConfig) -> ColumnElement[bool]:
        """Return the condition that a worker may have written after what this run has read."""
        is_recent = (_c.status == "decided") | (_c.applied_at >= began_on(config))
        return _c.paused_checkpoint.is_not(None) & is_recent

    def _save_if_in_review(self, config: RunnableConfig) -> bool:
        is_live = _c.status.in_(WAITING) | self._resumed_since(config)
        found = self._store.count(select(_c.id).where(*self._on_thread(config), is_live), 1)
        if found:
            save_progress(config)
        return bool(found)

    def _is_free(self, config: RunnableConfig) -> bool:
        """A decision that can still be undone is waited for too, since it came first."""
        if RESUMED_BY in config["metadata"]:  # this run is the worker's
            return True
        undoable = self._store.still(["undoable"], *self._on_thread(config))
        with self._store.lock_thread(str(thread_of(config))) as is_free:
            return is_free and not undoable

    def _changes(self, config: RunnableConfig, if_ahead: bool) -> dict[str, Any]:
        query = self._store.select(*self._on_thread(config), self._resumed_since(config))
        ids = (
            []
            if RESUMED_BY in config["metadata"]
            else [each.id for each in self._store.fetch(query)]
        )
        return changes_by(config, [{RESUMED_BY: id} for id in ids], if_ahead=if_ahead)

    def _drop_left_behind(self, config: RunnableConfig, start: str) -> None:
        """A pause belongs to one checkpoint, so a run that stands at another has left it."""
        if not (here := address_of_task(config)):
            return
        for id, pause in pauses_on(self._store, str(thread_of(config))).items():
            then = pause["checkpoint"] if pause else start
            # Another graph's thread may have the same id, but not the same checkpoints.
            saved = None if then == here["checkpoint"] else load_checkpoint(config, then)
            if saved and (pause or id in asked_in(saved)):
                drop(self._store, id, pause)


def _saved_place(config: RunnableConfig) -> TaskAddress | None:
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


def read_config(config: RunnableConfig) -> tuple[float, dict[str, Any]]:
    """Return the priority and the metadata of a run's reviews.

    Only these two keys are read. The rest of a config may hold secrets, and LangGraph's own keys.
    """
    given = {**config.get("configurable", {}), **config.get("metadata", {})}
    priority, metadata = given.get(PRIORITY), given.get(METADATA)
    return 0 if priority is None else _priority(priority), _metadata(metadata)


def _priority(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not abs(float(given)) < 2**53:
        raise ValueError(f"{PRIORITY} must be a number, and a higher one comes first: {given!r}")
    return float(given)


def _metadata(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"{METADATA} must be a dict, not {type(given).__name__}")
    metadata = {key: str(v) if isinstance(v, UUID) else v for key, v in given.items()}
    for key, value in metadata.items():
        if not (isinstance(key, str) and key.strip() and key.isprintable()):
            raise ValueError(f"a key of {METADATA} must be a line of text, not {key!r}")
        # No message repeats a value, which may be a secret that was put here by mistake.
        if not isinstance(value, str | int | float | None):
            raise TypeError(
                f"{METADATA}[{key!r}] must be text, a number or a boolean, "
                f"not {type(value).__name__}"
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{METADATA}[{key!r}] must be a finite number")
    return {key: value for key, value in metadata.items() if value is not None}
