"""The calls that a worker makes on a graph in its own process, and how they come to nothing."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import is_invalid_resume
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot
from pydantic import ValidationError

from howsure._question import explain
from howsure.review import _threads as threads
from howsure.review._driver import GraphCall, Steps
from howsure.review._review import Review
from howsure.review._run_config import config_of

_HISTORY = 200  # checkpoints searched for a pause that the thread has left behind


class NotYetError(Exception):
    """The thread cannot take the decision now, and may later."""


class BusyError(Exception):
    """The thread is being run. To wait for that is no failed attempt."""


class UnreachableError(Exception):
    """No thread can be reached now."""


class RefusedError(Exception):
    """The graph finds the decision invalid."""


class Host:
    """The threads of a compiled graph."""

    def __init__(self, graph: Any, config: RunnableConfig | None, context: Any) -> None:
        if {"thread_id", "checkpoint_id"} & set((config or {}).get("configurable", ())):
            raise ValueError("apply resumes every decided thread: its config cannot name one")
        self._graph, self._config, self._context = graph, config or {}, context

    def check_free(self, thread_id: str) -> Steps[None]:
        """Raise if the thread is known to be in other hands. A checkpointer does not know."""
        yield from ()

    def state(self, thread_id: str, checkpoint_id: str | None = None) -> Steps[StateSnapshot]:
        """Return a thread's latest snapshot, or that of a checkpoint."""
        where = {"checkpoint_ns": "", "checkpoint_id": checkpoint_id} if checkpoint_id else {}
        state: StateSnapshot = yield from self._call("get_state", self._at(thread_id, **where))
        return state

    def history(self, thread_id: str) -> Steps[list[StateSnapshot]]:
        """Return a thread's recent snapshots, newest first."""
        past = yield from self._call("get_state_history", self._at(thread_id), limit=_HISTORY)
        return list(past)

    def is_at_breakpoint(self, thread_id: str, state: StateSnapshot) -> Steps[bool]:
        """Say whether the graph stopped here on purpose, though nothing is interrupted."""
        if not state.parent_config:
            return False
        before = yield from self._call("get_state", state.parent_config)
        return threads.is_at_breakpoint(self._graph, state, before)

    def run(self, review: Review, input: Command[Any] | None, **options: Any) -> Steps[Any]:
        """Run a review's thread with every step checkpointed, and return what the graph does."""
        config = merge_configs(
            {"metadata": config_of(review)},
            self._at(str(review.thread_id)),
            {"metadata": {threads.MARK: review.id}},
        )
        options |= {"input": input, "context": self._context, "durability": "sync"}
        try:
            return (yield from self._call("invoke", config, **options))
        except ValidationError as error:
            if is_invalid_resume(error):
                raise RefusedError(explain(error)) from error
            raise

    def _call(self, method: Any, config: RunnableConfig, **arguments: Any) -> Steps[Any]:
        return (yield GraphCall(method, {"config": config, **arguments}))

    def _at(self, thread_id: str, **where: Any) -> RunnableConfig:
        own = {**self._config.get("configurable", {}), "thread_id": thread_id, **where}
        return {**self._config, "configurable": own}


def check_compiled(graph: Pregel[Any, Any, Any, Any]) -> None:
    """Raise unless this is a compiled graph that keeps its threads."""
    if not hasattr(graph, "get_state_history"):
        raise TypeError(f"expected a compiled graph or an agent, not {type(graph).__name__}")
    if not isinstance(graph.checkpointer, BaseCheckpointSaver):
        raise ValueError("the graph has no checkpointer: give the one that holds the threads")
