"""Carry stored decisions to their threads, exactly once.

The inbox and the checkpointer share no transaction, so the thread is the record of what happened.
Under the thread's lock, a worker notes the checkpoint that it resumes from, and resumes with
every step checkpointed. Whoever comes after a crash reads from there how far the run got.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from langgraph.types import Command, StateSnapshot
from sqlalchemy import select

from howsure._core.checkpoints import TaskAddress
from howsure._gate.decisions import check_decision, separate
from howsure._model.replies import describe_error
from howsure._question import explain
from howsure.review._clock import now
from howsure.review._database import InboxUnavailableError
from howsure.review._erase import WITH_THREAD, erase_thread
from howsure.review._queries import Waiting
from howsure.review._review import WAITING, Resumed, Review, describe_decision
from howsure.review._rows import storable
from howsure.review._schema import reviews
from howsure.review._store import ReviewStore, reopened
from howsure.review._threads import (
    BusyError,
    Host,
    NotYetError,
    RefusedError,
    UnreachableError,
    WrongMethodError,
    checkpoint_id,
    has_left,
    is_at_rest,
    is_half_way,
    is_pausing,
    is_resumed_by,
    is_taking_input,
    waiting,
)

_logger = logging.getLogger("howsure")
_c = reviews.c
PROMPT_ATTEMPTS = 3
_MAX_ATTEMPTS = 20
_LONGEST_WAIT = 3600
Pauses = dict[str, TaskAddress | None]
"""By the id of the review. One from an inbox of format 1 has no place."""
_LOOK_AHEAD = 20
_LOOK_EVERY = timedelta(seconds=20)


class _MovedOnError(Exception):
    """The thread went on without the decision."""


class Lookout:
    """Picks the threads to check for having moved on. Each check reads a whole checkpoint."""

    def __init__(self, store: ReviewStore) -> None:
        self._store = store
        self._checked: dict[str, datetime] = {}

    def next_in_line(self, everything: bool) -> dict[str, Pauses]:
        """Return by thread the pauses at the head of the queue, less those checked lately."""
        head = Waiting(self._store).ids().limit(_LOOK_AHEAD).correlate(None)
        query = select(_c.id, _c.kind, _c.thread_id, _c.pause).where(_c.id.in_(head))
        rows = [row for row in self._store.database.rows(query) if row.kind == "review"]
        since = now() - _LOOK_EVERY
        checked = {id: at for id, at in self._checked.items() if at > since and not everything}
        found: dict[str, Pauses] = {}
        for row in rows:
            if row.id not in checked and row.thread_id is not None:
                found.setdefault(row.thread_id, {})[row.id] = row.pause
                checked[row.id] = now()
        self._checked = checked
        return found


class Worker:
    """One pass over the decisions that are due, and the reviews that are next in line."""

    def __init__(self, store: ReviewStore, lookout: Lookout, host: Host) -> None:
        self._store, self._lookout, self._host = store, lookout, host
        self._done: list[Resumed] = []

    def work(self, retry_now: bool) -> list[Resumed]:
        """Deal with each decision whose thread no other worker holds."""
        with suppress(UnreachableError):
            for id, thread_id in due(self._store, retry_now):
                with self._store.lock_thread(thread_id) as held:
                    review = self._store.find(id) if held else None
                    if review and review.status == "decided":
                        self._settle(review, thread_id)
            for thread_id, pauses in self._lookout.next_in_line(retry_now).items():
                self._drop_left_behind(thread_id, pauses)
        return self._done

    def _settle(self, review: Review, thread_id: str) -> None:
        paused, attempts = progress(self._store, review.id)
        result = None
        changes: dict[str, Any]
        try:
            result = self._deliver(review, thread_id, paused)
            changes = {"status": "applied", "applied_at": now(), "error": None, "failed_at": None}
        except (InboxUnavailableError, WrongMethodError):
            raise
        except BusyError:
            return
        except UnreachableError as reason:  # however long it lasts, it uses up no attempts
            self._report(review, None, error=str(reason), failed_at=now())
            raise
        except NotYetError as reason:
            # A reviewer who is quicker than the checkpoint is no cause for alarm.
            failed_at = now() if attempts >= PROMPT_ATTEMPTS else None
            later = put_off(attempts, str(reason))
            self._store.change(review.id, "decided", **later, failed_at=failed_at)
            return
        except _MovedOnError:
            error = "the thread moved on before this decision reached it"
            changes = {"status": "dropped", "error": error, "failed_at": now()}
        except RefusedError as reason:
            refusal = f"{describe_decision(review)}, but the graph refused: {reason}"
            changes = reopened(review, refusal)
        except Exception as error:
            _logger.warning("review %s: the run failed: %s", review.id, describe_error(error))
            changes = put_off(attempts, f"the run failed: {describe_error(error)}")
            changes["failed_at"] = now()
        self._report(review, result, **changes)

    def _report(self, review: Review, result: Any, **changes: Any) -> None:
        if self._store.change(review.id, "decided", **changes):
            after = self._store.find(review.id) or review  # which has no thread, if it was erased
            self._done.append(Resumed(replace(after, thread_id=review.thread_id), result))
            if result is not None and after.case.get(WITH_THREAD):
                # The run that took the rejection may have stored the conversation anew.
                erase_thread(self._store.database, self._store.queue, str(review.thread_id))

    def _deliver(self, review: Review, thread_id: str, paused: str | None) -> Any:
        """Bring the thread to rest beyond the review, and return what the graph returned."""
        host, pauses = self._host, pauses_on(self._store, thread_id)
        host.check_free(thread_id)
        state = host.state(thread_id)
        if review.erased and state.created_at is None:  # the thread was deleted too
            raise _MovedOnError
        if paused is None and is_pausing(state, review.id, pauses.get(review.id)):
            # The run died as it paused. Its case is saved, so to pause again costs no call.
            self._check_at_rest(state, pauses)
            result = host.run(review, None)
            state = host.state(thread_id)
            if review.id not in waiting(state) and is_resumed_by(state, review.id):
                return result  # a refused `Command` was waiting, and the decision took its place
        if review.id in waiting(state):
            self._check_at_rest(state, pauses)
            return self._resume(review, thread_id, state)
        if paused is None:
            past = host.history(thread_id)
            if has_left(past, review.id, pauses.get(review.id)):
                if is_taking_input(past):  # that run may yet carry the decision out
                    raise NotYetError("the thread has taken new input, and is still running")
                raise _MovedOnError
            raise NotYetError("this graph has no thread that is paused on this review")
        self._confirm(review, thread_id, state, paused)
        is_own = is_resumed_by(state, review.id)
        is_ours = is_own or checkpoint_id(state) == paused
        if not (is_ours and is_half_way(state)):
            return None
        if is_own and host.is_at_breakpoint(thread_id, state):
            return None
        return self._run(review, None, paused)

    def _run(self, review: Review, input: Command[Any] | None, paused: str | None) -> Any:
        try:
            result = self._host.run(review, input)
        except Exception:
            self._host.keep_input(review, str(paused))
            raise
        self._host.keep_input(review, str(paused))
        return result

    def _check_at_rest(self, state: StateSnapshot, pauses: Pauses) -> None:
        if not is_at_rest(state, pauses.values()):
            raise NotYetError("the thread has other tasks that have not finished")
        direct = select(_c.id).where(_c.id.in_(list(waiting(state))), _c.status == "direct")
        if self._store.database.rows(direct):  # in any queue
            raise NotYetError("the thread is being resumed by a Command")

    def _resume(self, review: Review, thread_id: str, state: StateSnapshot) -> Any:
        here = checkpoint_id(state)
        try:
            # Middleware may turn a refusal inside the graph into a tool's error message.
            check_decision(review.case, decision := review.decision or {})
        except ValueError as error:
            raise RefusedError(explain(error)) from error
        if not self._store.change(review.id, "decided", paused_checkpoint=here):
            raise NotYetError("the thread is being resumed by a Command")
        resume = {waiting(state)[review.id]: {"decisions": separate(decision)}}
        result = self._run(review, Command(resume=resume), here)
        state = self._host.state(thread_id)
        if review.id in waiting(state):
            raise RuntimeError("the thread is still paused on this review")
        self._confirm(review, thread_id, state, here)
        return result

    def _confirm(
        self, review: Review, thread_id: str, state: StateSnapshot, paused: str | None
    ) -> None:
        """Raise unless the task that was paused took the decision."""
        then = self._host.state(thread_id, paused)
        if then.created_at is None and is_resumed_by(state, review.id):
            return  # the checkpointer keeps no history
        if not then.tasks:
            raise NotYetError("this graph does not have the checkpoint that was resumed")
        # A task that returns None looks unfinished, but only a finished step leads to the next.
        parent = (state.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        stepped = parent == paused and (state.metadata or {}).get("source") == "loop"
        if review.id in waiting(then) and not stepped:
            raise _MovedOnError

    def _drop_left_behind(self, thread_id: str, pauses: Pauses) -> None:
        """Close a thread's open reviews if it has gone on by a way that passed no gate."""
        try:
            state = self._host.state(thread_id)
            if state.created_at is None or pauses.keys() <= waiting(state).keys():
                return
            past = self._host.history(thread_id)
        except (UnreachableError, WrongMethodError):
            raise
        except Exception as error:  # a decision on it will bring the same error, and record it
            _logger.debug("thread %s cannot be read: %s", thread_id, describe_error(error))
            return
        for id, pause in pauses.items():
            if has_left(past, id, pause):
                drop(self._store, id, pause)


def due(store: ReviewStore, everything: bool) -> Sequence[Sequence[str]]:
    """Sweep, and return the id and the thread of each decision to apply, with retries last."""
    store.sweep()
    query = select(_c.id, _c.thread_id).where(_c.queue == store.queue, _c.status == "decided")
    if not everything:
        query = query.where((_c.attempts == 0) | (_c.retry_at <= now()))
    return store.database.rows(query.order_by(_c.attempts, _c.decided_at))


def progress(store: ReviewStore, id: str) -> tuple[str | None, int]:
    """Return the checkpoint that a review was resumed from, and its fruitless attempts."""
    (row,) = store.database.rows(select(_c.paused_checkpoint, _c.attempts).where(_c.id == id))
    return row.paused_checkpoint, row.attempts


def put_off(attempts: int, error: str) -> dict[str, Any]:
    """Return the changes that put off a decision: not at all at first, then for ever longer."""
    attempts += 1
    if attempts >= _MAX_ATTEMPTS:
        error = f"{error} (given up after {attempts} attempts)"
        return {"attempts": attempts, "retry_at": None, "error": storable(error)}
    wait = 0 if attempts < PROMPT_ATTEMPTS else 2 ** (attempts - PROMPT_ATTEMPTS)
    retry_at = now() + timedelta(seconds=min(wait, _LONGEST_WAIT))
    return {"attempts": attempts, "retry_at": retry_at, "error": storable(error)}


def failures(store: ReviewStore, limit: int) -> list[Review]:
    """Return the latest decisions that have not reached their threads, unless dismissed."""
    is_new = _c.error.is_distinct_from(_c.dismissed_error)
    query = store.select(_c.failed_at.is_not(None), is_new)
    recently = now() - timedelta(days=1)  # a dropped decision is never put right
    found = store.fetch(query.order_by(_c.failed_at.desc()).limit(limit))
    return [r for r in found if r.status == "decided" or (r.decided_at or recently) > recently]


def dismiss(store: ReviewStore, review: Review) -> None:
    """Stop warning of a review's error, until it has another."""
    store.change(review.id, review.status, dismissed_error=_c.error, failed_at=None)


def pauses_on(store: ReviewStore, thread_id: str) -> Pauses:
    """Return the pauses of a thread's reviews that it has not taken a decision on."""
    query = select(_c.id, _c.pause).where(
        _c.queue == store.queue,
        _c.thread_id == thread_id,
        _c.status.in_(WAITING),
        _c.kind == "review",
    )
    return {row.id: row.pause for row in store.database.rows(query)}


def drop(store: ReviewStore, id: str, pause: TaskAddress | None) -> None:
    """Close an open review whose thread has left a pause, unless it has paused on it anew."""
    is_same = _c.pause["checkpoint"].as_string() == (pause and pause["checkpoint"])
    error = "the thread moved on before anyone decided"
    store.change(id, "open", is_same, status="dropped", error=error)


def ask_again(store: ReviewStore, id: str, pause: TaskAddress | None) -> None:
    """Note that a thread has paused on a review once more, as it does after an edit or a crash."""
    fresh = {"pause": pause, "attempts": 0}
    store.change(id, "open", pause=pause)
    store.change(id, "undoable", pause=pause)
    store.change(id, "decided", _c.paused_checkpoint.is_(None), **fresh)
    fresh |= dict.fromkeys(("error", "failed_at", "paused_checkpoint"))
    store.change(id, "dropped", _c.decision.is_not(None), status="decided", **fresh)
    store.change(id, "dropped", status="open", decided_at=None, **fresh)
