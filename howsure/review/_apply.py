"""Carry stored decisions to their threads, exactly once.

The inbox and the checkpointer share no transaction, so the thread is the record of what happened.
Under the thread's lock, a worker notes the checkpoint that it resumes from, and resumes with
every step checkpointed. Whoever comes after a crash reads from there how far the run got.
"""

import logging
from datetime import timedelta
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import is_invalid_resume
from langgraph.types import Command, StateSnapshot
from pydantic import ValidationError

from howsure._core.question import explain
from howsure._model.replies import describe_error
from howsure.nodes.gate.call_decisions import separate
from howsure.nodes.gate.decisions import check_decision
from howsure.review import _threads as threads
from howsure.review._database import InboxUnavailableError
from howsure.review._driver import Graph, GraphCall, Steps
from howsure.review._review import Resumed, Review, describe_decision
from howsure.review._store import ReviewStore, now, reopened, storable

_logger = logging.getLogger("howsure")

_PROMPT_ATTEMPTS = 3
_MAX_ATTEMPTS = 20
_LONGEST_WAIT = 3600
_HISTORY = 200  # checkpoints searched for an interrupt that the thread has left behind


class _NotYetError(Exception):
    """The thread cannot take the decision now, and may later."""


class _MovedOnError(Exception):
    """The thread went on without the decision."""


class _RefusedError(Exception):
    """The graph finds the decision invalid."""


def check_graph(graph: Any) -> None:
    """Raise unless this is a compiled graph that keeps its threads."""
    if not hasattr(graph, "get_state_history"):
        raise TypeError(f"expected a compiled graph or an agent, not {type(graph).__name__}")
    if not isinstance(graph.checkpointer, BaseCheckpointSaver):
        raise ValueError("the graph has no checkpointer: give the one that holds the threads")


class Worker:
    """One pass over the decisions that are due."""

    def __init__(
        self, store: ReviewStore, graph: Graph, config: RunnableConfig | None, context: Any
    ) -> None:
        check_graph(graph)
        if {"thread_id", "checkpoint_id"} & set((config or {}).get("configurable", ())):
            raise ValueError("apply resumes every decided thread: its config cannot name one")
        self._store, self._graph, self._config, self._context = store, graph, config, context
        self.done: list[Resumed] = []

    def steps(self, retry_now: bool) -> Steps[None]:
        """Deal with each decision whose thread no other worker holds."""
        for id, thread_id in self._store.due(retry_now):
            with self._store.lock_thread(thread_id) as held:
                review = self._store.find(id) if held else None
                if review and review.status == "decided":
                    yield from self._settle(review)

    def _settle(self, review: Review) -> Steps[None]:
        paused, attempts = self._store.progress(review.id)
        result = None
        changes: dict[str, Any]
        try:
            result = yield from self._deliver(review, paused)
            changes = {"status": "applied", "applied_at": now(), "error": None, "failed_at": None}
        except InboxUnavailableError:
            raise
        except _NotYetError as reason:
            # A reviewer who is quicker than the checkpoint is no cause for alarm.
            failed_at = now() if attempts >= _PROMPT_ATTEMPTS else None
            later = _later(attempts, str(reason))
            self._store.change(review.id, "decided", **later, failed_at=failed_at)
            return
        except _MovedOnError:
            error = "the thread moved on before this decision reached it"
            changes = {"status": "dropped", "error": error, "failed_at": now()}
        except _RefusedError as reason:
            refusal = f"{describe_decision(review)}, but the graph refused: {reason}"
            changes = reopened(review, refusal)
        except Exception as error:
            _logger.warning("review %s: the run failed: %s", review.id, describe_error(error))
            changes = _later(attempts, f"the run failed: {describe_error(error)}")
            changes["failed_at"] = now()
        if self._store.change(review.id, "decided", **changes):
            self.done.append(Resumed(self._store.find(review.id) or review, result))

    def _deliver(self, review: Review, paused: str | None) -> Steps[Any]:
        """Bring the thread to rest beyond the review, and return what the graph returned."""
        state = yield from self._state(review)
        if review.id in threads.waiting(state):
            return (yield from self._resume(review, state))
        if paused is None:
            past = yield GraphCall(
                "get_state_history", {"config": self._at(review), "limit": _HISTORY}
            )
            # The pause may have been saved since the first look.
            just_paused = past and review.id in threads.waiting(past[0])
            if not just_paused and any(review.id in threads.review_ids(s.interrupts) for s in past):
                raise _MovedOnError
            raise _NotYetError("this graph has no thread that is paused on this review")
        yield from self._confirm(review, state, paused)
        is_ours = threads.checkpoint_id(state) == paused or threads.is_marked(state, review.id)
        if not (is_ours and threads.is_half_way(state)):
            return None
        if threads.is_marked(state, review.id) and state.parent_config:
            before = yield GraphCall("get_state", {"config": state.parent_config})
            if threads.is_at_breakpoint(self._graph, state, before):
                return None
        return (yield from self._invoke(review, None))

    def _resume(self, review: Review, state: StateSnapshot) -> Steps[Any]:
        here, waiting = threads.checkpoint_id(state), threads.waiting(state)
        if not threads.is_at_rest(state):
            raise _NotYetError("the thread has other tasks that have not finished")
        if self._store.any_direct(list(waiting)):
            raise _NotYetError("the thread is being resumed by a Command")
        try:
            # Middleware may turn a refusal inside the graph into a tool's error message.
            check_decision(review.case, decision := review.decision or {})
        except ValueError as error:
            raise _RefusedError(explain(error)) from error
        if not self._store.change(review.id, "decided", paused_checkpoint=here):
            raise _NotYetError("the thread is being resumed by a Command")
        resume = {waiting[review.id]: {"decisions": separate(decision)}}
        try:
            result = yield from self._invoke(review, Command(resume=resume))
        except ValidationError as error:
            if is_invalid_resume(error):
                raise _RefusedError(explain(error)) from error
            raise
        state = yield from self._state(review)
        if review.id in threads.waiting(state):
            raise RuntimeError("the thread is still paused on this review")
        yield from self._confirm(review, state, here)
        return result

    def _confirm(self, review: Review, state: StateSnapshot, paused: str | None) -> Steps[None]:
        """Raise unless the task that was paused took the decision."""
        then = yield from self._state(review, checkpoint_id=paused)
        if then.created_at is None and threads.is_marked(state, review.id):
            return  # the checkpointer keeps no history
        if not then.tasks:
            raise _NotYetError("this graph does not have the checkpoint that was resumed")
        # A task that returns None looks unfinished, but only a finished step leads to the next.
        parent = (state.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        stepped = parent == paused and (state.metadata or {}).get("source") == "loop"
        if review.id in threads.waiting(then) and not stepped:
            raise _MovedOnError

    def _state(self, review: Review, **where: Any) -> Steps[StateSnapshot]:
        state: StateSnapshot = yield GraphCall("get_state", {"config": self._at(review, **where)})
        return state

    def _invoke(self, review: Review, input: Command[Any] | None) -> Steps[Any]:
        config = merge_configs(self._at(review), {"metadata": {threads.MARK: review.id}})
        arguments = {"input": input, "config": config, "context": self._context}
        return (yield GraphCall("invoke", {**arguments, "durability": "sync"}))

    def _at(self, review: Review, **where: Any) -> RunnableConfig:
        config = self._config or {}
        own = {"thread_id": review.thread_id, **where}
        return {**config, "configurable": {**config.get("configurable", {}), **own}}


def _later(attempts: int, error: str) -> dict[str, Any]:
    """Return the changes that put off a decision: not at all at first, then for ever longer."""
    attempts += 1
    if attempts >= _MAX_ATTEMPTS:
        error = f"{error} (given up after {attempts} attempts)"
        return {"attempts": attempts, "retry_at": None, "error": storable(error)}
    wait = 0 if attempts < _PROMPT_ATTEMPTS else 2 ** (attempts - _PROMPT_ATTEMPTS)
    retry_at = now() + timedelta(seconds=min(wait, _LONGEST_WAIT))
    return {"attempts": attempts, "retry_at": retry_at, "error": storable(error)}
