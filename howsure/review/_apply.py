"""Carry stored decisions to their threads, exactly once.

The inbox and the checkpointer share no transaction, so the thread is the record of what happened.
Under the thread's lock, a worker notes the checkpoint that it resumes from, and resumes with
every step checkpointed. Whoever comes after a crash reads from there how far the run got.
"""

import logging
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, StateSnapshot

from howsure._gate.decisions import check_decision, separate
from howsure._model.replies import describe_error
from howsure._question import explain
from howsure.review import _threads as threads
from howsure.review._attempts import PROMPT_ATTEMPTS, any_direct, due, progress, put_off
from howsure.review._clock import now
from howsure.review._database import InboxUnavailableError
from howsure.review._driver import Graph, Steps
from howsure.review._host import (
    BusyError,
    Host,
    NotYetError,
    RefusedError,
    UnreachableError,
    check_compiled,
)
from howsure.review._pauses import Lookout, Pauses, drop, pauses_on
from howsure.review._remote import Server
from howsure.review._review import Resumed, Review, describe_decision
from howsure.review._store import ReviewStore, reopened

_logger = logging.getLogger("howsure")


class _MovedOnError(Exception):
    """The thread went on without the decision."""


def check_graph(graph: Any) -> None:
    """Raise unless this is a graph that keeps its threads, here or on a server."""
    if not isinstance(graph, RemoteGraph):
        check_compiled(graph)


class Worker:
    """One pass over the decisions that are due, and the reviews that are next in line."""

    def __init__(
        self,
        store: ReviewStore,
        lookout: Lookout,
        graph: Graph,
        config: RunnableConfig | None,
        context: Any,
    ) -> None:
        check_graph(graph)
        kind = Server if isinstance(graph, RemoteGraph) else Host
        self._store, self._host = store, kind(graph, config, context)
        self._lookout = lookout
        self.done: list[Resumed] = []

    def steps(self, retry_now: bool) -> Steps[None]:
        """Deal with each decision whose thread no other worker holds."""
        with suppress(UnreachableError):
            for id, thread_id in due(self._store, retry_now):
                with self._store.lock_thread(thread_id) as held:
                    review = self._store.find(id) if held else None
                    if review and review.status == "decided":
                        yield from self._settle(review, thread_id)
            for thread_id, pauses in self._lookout.next_in_line(retry_now).items():
                yield from self._drop_left_behind(thread_id, pauses)

    def _settle(self, review: Review, thread_id: str) -> Steps[None]:
        paused, attempts = progress(self._store, review.id)
        result = None
        changes: dict[str, Any]
        try:
            result = yield from self._deliver(review, thread_id, paused)
            changes = {"status": "applied", "applied_at": now(), "error": None, "failed_at": None}
        except InboxUnavailableError:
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
            self.done.append(Resumed(self._store.find(review.id) or review, result))

    def _deliver(self, review: Review, thread_id: str, paused: str | None) -> Steps[Any]:
        """Bring the thread to rest beyond the review, and return what the graph returned."""
        host, pauses = self._host, pauses_on(self._store, thread_id)
        yield from host.check_free(thread_id)
        state = yield from host.state(thread_id)
        if paused is None and threads.is_pausing(state, review.id, pauses.get(review.id)):
            # The run died as it paused. Its case is saved, so to pause again costs no call.
            self._check_at_rest(state, pauses)
            result = yield from host.run(review, None)
            state = yield from host.state(thread_id)
            if review.id not in threads.waiting(state) and threads.is_marked(state, review.id):
                return result  # a refused `Command` was waiting, and the decision took its place
        if review.id in threads.waiting(state):
            self._check_at_rest(state, pauses)
            return (yield from self._resume(review, thread_id, state))
        if paused is None:
            past = yield from host.history(thread_id)
            if threads.has_left(past, review.id, pauses.get(review.id)):
                raise _MovedOnError
            raise NotYetError("this graph has no thread that is paused on this review")
        yield from self._confirm(review, thread_id, state, paused)
        is_marked = threads.is_marked(state, review.id)
        is_ours = is_marked or threads.checkpoint_id(state) == paused
        if not (is_ours and threads.is_half_way(state)):
            return None
        if is_marked and (yield from host.is_at_breakpoint(thread_id, state)):
            return None
        return (yield from host.run(review, None))

    def _check_at_rest(self, state: StateSnapshot, pauses: Pauses) -> None:
        if not threads.is_at_rest(state, pauses.values()):
            raise NotYetError("the thread has other tasks that have not finished")
        if any_direct(self._store, list(threads.waiting(state))):
            raise NotYetError("the thread is being resumed by a Command")

    def _resume(self, review: Review, thread_id: str, state: StateSnapshot) -> Steps[Any]:
        here = threads.checkpoint_id(state)
        try:
            # Middleware may turn a refusal inside the graph into a tool's error message.
            check_decision(review.case, decision := review.decision or {})
        except ValueError as error:
            raise RefusedError(explain(error)) from error
        if not self._store.change(review.id, "decided", paused_checkpoint=here):
            raise NotYetError("the thread is being resumed by a Command")
        resume = {threads.waiting(state)[review.id]: {"decisions": separate(decision)}}
        result = yield from self._host.run(review, Command(resume=resume))
        state = yield from self._host.state(thread_id)
        if review.id in threads.waiting(state):
            raise RuntimeError("the thread is still paused on this review")
        yield from self._confirm(review, thread_id, state, here)
        return result

    def _confirm(
        self, review: Review, thread_id: str, state: StateSnapshot, paused: str | None
    ) -> Steps[None]:
        """Raise unless the task that was paused took the decision."""
        then = yield from self._host.state(thread_id, paused)
        if then.created_at is None and threads.is_marked(state, review.id):
            return  # the checkpointer keeps no history
        if not then.tasks:
            raise NotYetError("this graph does not have the checkpoint that was resumed")
        # A task that returns None looks unfinished, but only a finished step leads to the next.
        parent = (state.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        stepped = parent == paused and (state.metadata or {}).get("source") == "loop"
        if review.id in threads.waiting(then) and not stepped:
            raise _MovedOnError

    def _drop_left_behind(self, thread_id: str, pauses: Pauses) -> Steps[None]:
        """Close a thread's open reviews if it has gone on by a way that passed no gate."""
        try:
            state = yield from self._host.state(thread_id)
            if state.created_at is None or pauses.keys() <= threads.waiting(state).keys():
                return
            past = yield from self._host.history(thread_id)
        except UnreachableError:
            raise
        except Exception as error:  # a decision on it will bring the same error, and record it
            _logger.debug("thread %s cannot be read: %s", thread_id, describe_error(error))
            return
        for id, pause in pauses.items():
            if threads.has_left(past, id, pause):
                drop(self._store, id, pause)
