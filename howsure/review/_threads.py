"""A graph's threads as a worker sees them, in its own process or on LangGraph's server."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import dropwhile
from typing import Any, TypeVar

import httpx
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.errors import is_invalid_resume
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command, Interrupt, StateSnapshot
from pydantic import ValidationError
from typing_extensions import override

from howsure._core.checkpoints import TaskAddress
from howsure._core.concurrency import in_thread
from howsure._gate.gate import RESUME_TITLE
from howsure._model.replies import describe_error
from howsure._question import explain
from howsure.review._review import Review

Graph = Pregel[Any, Any, Any, Any] | RemoteGraph
_T = TypeVar("_T")
RESUMED_BY = "howsure_review_id"
"""The metadata key by which a resumed run's checkpoints name the review that started it."""
PRIORITY, METADATA = "review_priority", "review_metadata"
"""The keys by which a run's config speaks of its reviews."""
_HISTORY = 200  # checkpoints searched for a pause that the thread has left behind
_DOWN = (429, 502, 503, 504)
_REFUSAL = re.compile(rf"\d+ validation errors? for {RESUME_TITLE}\n.*?Value error, (.*) \[", re.S)


def review_ids(interrupts: Iterable[Interrupt]) -> dict[str, str]:
    """Return the id of each review's interrupt, by the review's id."""
    return {
        item.value["review_id"]: item.id
        for item in interrupts
        if isinstance(item.value, dict) and isinstance(item.value.get("review_id"), str)
    }


def asked_in(saved: CheckpointTuple) -> dict[str, str]:
    """Return the reviews that a checkpoint's tasks paused on."""
    writes = saved.pending_writes or ()
    return review_ids(
        i for _, channel, value in writes if channel == "__interrupt__" for i in value
    )


def waiting(state: StateSnapshot) -> dict[str, str]:
    """Return the reviews whose tasks have not finished. A past snapshot lists answered ones too."""
    return review_ids(i for task in state.tasks if task.result is None for i in task.interrupts)


def checkpoint_id(state: StateSnapshot) -> str | None:
    """Return the id of a snapshot's checkpoint."""
    found: str | None = state.config["configurable"].get("checkpoint_id")
    return found


def is_resumed_by(state: StateSnapshot, review_id: str) -> bool:
    """Say whether the run that a review's decision started wrote this checkpoint."""
    return dict(state.metadata or {}).get(RESUMED_BY) == review_id


def is_pausing(state: StateSnapshot, review_id: str, pause: TaskAddress | None) -> bool:
    """Say whether a thread stands where a review was queued, and its interrupt is not saved."""
    if pause is None or review_id in review_ids(state.interrupts):
        return False
    return any(task.id == pause["task"] and task.result is None for task in state.tasks)


def has_left(past: list[StateSnapshot], review_id: str, pause: TaskAddress | None) -> bool:
    """Say whether a thread's history, newest first, shows that it is done with a review."""
    if not past or review_id in waiting(past[0]):
        return False
    if pause and pause["checkpoint"] in map(checkpoint_id, past[1:]):
        return True
    return any(review_id in review_ids(state.interrupts) for state in past)


def is_taking_input(past: list[StateSnapshot]) -> bool:
    """Say whether a thread, by its history, is on its way and has neither paused nor failed."""
    is_run = (past[0].metadata or {}).get("source") in ("input", "loop")
    is_stopped = any(task.interrupts or task.error for task in past[0].tasks)
    return is_run and bool(past[0].next) and not is_stopped


def is_at_rest(state: StateSnapshot, pauses: Iterable[TaskAddress | None]) -> bool:
    """Say whether every task of the latest step has finished, paused or failed."""
    queued = {pause["task"] for pause in pauses if pause}
    stopped = [
        task
        for task in state.tasks
        if task.result is None and (task.interrupts or task.error or task.id in queued)
    ]
    return len(state.next) <= len(stopped)


def is_half_way(state: StateSnapshot) -> bool:
    """Say whether the latest snapshot has work left that waits for nobody."""
    paused = [task for task in state.tasks if task.result is None and task.interrupts]
    return len(state.next) > len(paused) if paused else bool(state.tasks)


class NotYetError(Exception):
    """The thread cannot take the decision now, and may later."""


class BusyError(Exception):
    """The thread is being run. To wait for that is no failed attempt."""


class UnreachableError(Exception):
    """No thread can be reached now."""


class RefusedError(Exception):
    """The graph finds the decision invalid."""


class WrongMethodError(TypeError):
    """The graph's checkpointer, or its server's client, is only sync or only async."""


def check_graph(graph: Any) -> None:
    """Raise unless this is a graph that keeps its threads, here or on a server."""
    if not hasattr(graph, "get_state_history"):
        raise TypeError(f"expected a compiled graph or an agent, not {type(graph).__name__}")
    if not (isinstance(graph, RemoteGraph) or isinstance(graph.checkpointer, BaseCheckpointSaver)):
        raise ValueError("the graph has no checkpointer: give the one that holds the threads")


def host_of(graph: Graph, config: RunnableConfig | None, context: Any, *, is_async: bool) -> "Host":
    """Return a graph's threads, to be reached by its sync or its async methods."""
    check_graph(graph)
    return (Server if isinstance(graph, RemoteGraph) else Host)(graph, config, context, is_async)


class Host:
    """The threads of a compiled graph. Its methods block, so async code calls them `off_loop`."""

    def __init__(
        self, graph: Any, config: RunnableConfig | None, context: Any, is_async: bool
    ) -> None:
        if {"thread_id", "checkpoint_id"} & set((config or {}).get("configurable", ())):
            raise ValueError("apply resumes every decided thread: its config cannot name one")
        self._graph, self._config, self._context = graph, config or {}, context
        self._loop = asyncio.get_running_loop() if is_async else None
        self._running: asyncio.Task[Any] | None = None
        self._is_cancelled = False

    async def off_loop(self, work: Callable[[], _T]) -> _T:
        """Do some work on a thread, while its calls to the graph are made on the loop."""
        done = asyncio.wrap_future(in_thread(work))
        try:
            await asyncio.wait([done])
        except asyncio.CancelledError:
            self._is_cancelled = True
            if self._running:
                self._running.cancel()
            await asyncio.gather(done, return_exceptions=True)  # by then it has freed its lock
            raise
        return done.result()

    def check_free(self, thread_id: str) -> None:
        """Raise if the thread is known to be in other hands. A checkpointer does not know."""

    def state(self, thread_id: str, checkpoint_id: str | None = None) -> StateSnapshot:
        """Return a thread's latest snapshot, or that of a checkpoint."""
        where = {"checkpoint_ns": "", "checkpoint_id": checkpoint_id} if checkpoint_id else {}
        unsupported = NotImplementedError if self._loop else asyncio.InvalidStateError
        try:
            state: StateSnapshot = self._call("get_state", self._at(thread_id, **where))
        except unsupported as error:
            kind = "sync: use apply, not aapply" if self._loop else "async: use aapply, not apply"
            raise WrongMethodError(f"this checkpointer is {kind}") from error
        return state

    def history(self, thread_id: str) -> list[StateSnapshot]:
        """Return a thread's recent snapshots, newest first."""
        return list(self._call("get_state_history", self._at(thread_id), limit=_HISTORY))

    def is_at_breakpoint(self, thread_id: str, state: StateSnapshot) -> bool:
        """Say whether `interrupt_before` or `interrupt_after` holds the thread where it is."""
        if not state.parent_config or any(t.error or t.result is not None for t in state.tasks):
            return False
        graph = self._graph
        ran = [task.name for task in self._call("get_state", state.parent_config).tasks]
        stops = ((graph.interrupt_before_nodes, state.next), (graph.interrupt_after_nodes, ran))
        return any(nodes == "*" or name in nodes for nodes, names in stops for name in names)

    def run(self, review: Review, input: Command[Any] | None, **options: Any) -> Any:
        """Run a review's thread with every step checkpointed, and return what the graph does."""
        config = merge_configs(
            {"metadata": config_of(review)},
            self._at(str(review.thread_id)),
            {"metadata": {RESUMED_BY: review.id}},
        )
        options |= {"input": input, "context": self._context, "durability": "sync"}
        try:
            return self._call("invoke", config, **options)
        except ValidationError as error:
            if is_invalid_resume(error):
                raise RefusedError(explain(error)) from error
            raise

    def keep_input(self, review: Review, paused: str) -> None:
        """Add the messages of a run that began beside a worker's, and that it has overtaken.

        That happens to a run which meets no gate, or none soon. A gate waits for the worker.
        """
        thread = self._at(str(review.thread_id))
        inputs = self._call("get_state_history", thread, filter={"source": "input"}, limit=1)
        if not inputs or str(checkpoint_id(inputs[0])) < paused:
            return
        ours, *past = self.history(str(review.thread_id))
        theirs = next((each for each in past if not is_resumed_by(each, review.id)), None)
        if theirs is None or not is_resumed_by(ours, review.id):
            return
        known = {getattr(message, "id", None) for message in _messages(ours)}
        new = [each for each in _messages(theirs) if getattr(each, "id", None) not in known]
        lost = list(dropwhile(lambda message: message.type != "human", new))
        # A run that has not ended may be half-way through a reply.
        if lost := [each for each in lost if each.type == "human" or not theirs.next]:
            self._call("update_state", thread, values={"messages": lost})

    def _call(self, name: str, config: RunnableConfig, **arguments: Any) -> Any:
        method = getattr(self._graph, f"a{name}" if self._loop else name)
        return self._make(partial(method, config=config, **arguments))

    def _make(self, call: Callable[[], Any]) -> Any:
        if self._loop is None:
            return list(result) if isinstance(result := call(), Iterator) else result
        try:
            return asyncio.run_coroutine_threadsafe(self._amake(call), self._loop).result()
        except CancelledError:  # which a worker would take for a run that has failed
            raise asyncio.CancelledError from None

    async def _amake(self, call: Callable[[], Any]) -> Any:
        if self._is_cancelled:
            raise asyncio.CancelledError
        self._running, result = asyncio.current_task(), call()
        return (
            [each async for each in result] if isinstance(result, AsyncIterator) else await result
        )

    def _at(self, thread_id: str, **where: Any) -> RunnableConfig:
        own = {**self._config.get("configurable", {}), "thread_id": thread_id, **where}
        return {**self._config, "configurable": own}


def config_of(review: Review) -> dict[str, Any]:
    """Return the keys that give a resumed run's reviews the priority and metadata of this one."""
    own = {PRIORITY: review.priority, METADATA: review.metadata}
    return {key: value for key, value in own.items() if value}


def _messages(state: StateSnapshot) -> list[Any]:
    return list(state.values.get("messages", ())) if isinstance(state.values, dict) else []


class Server(Host):
    """The threads of a `RemoteGraph`."""

    def __init__(
        self, graph: Any, config: RunnableConfig | None, context: Any, is_async: bool
    ) -> None:
        super().__init__(graph, config, context, is_async)
        self._client = graph.client if is_async else graph.sync_client
        if self._client is None:
            kind, other = ("async", "apply") if is_async else ("sync", "aapply")
            raise WrongMethodError(
                f"this RemoteGraph has no {kind} client: give it a url, or use {other}"
            )

    @override
    def check_free(self, thread_id: str) -> None:
        thread = self._thread(thread_id)
        # The server would run any graph on any thread, and hand the thread over to it.
        owners = [thread["metadata"].get(name) for name in ("graph_id", "assistant_id")]
        if self._graph.assistant_id not in owners:
            raise NotYetError(f"the thread does not belong to {self._graph.assistant_id!r}")
        if thread["status"] == "busy":
            raise BusyError

    @override
    def state(self, thread_id: str, checkpoint_id: str | None = None) -> StateSnapshot:
        try:
            return super().state(thread_id, checkpoint_id)
        except TypeError:  # RemoteGraph cannot read the server's word that there is no checkpoint
            return StateSnapshot({}, (), self._at(thread_id), None, None, None, (), ())

    @override
    def is_at_breakpoint(self, thread_id: str, state: StateSnapshot) -> bool:
        return bool(self._thread(thread_id)["status"] == "interrupted")

    @override
    def run(self, review: Review, input: Command[Any] | None, **options: Any) -> Any:
        try:
            return super().run(review, input, multitask_strategy="reject")
        except RemoteException as error:
            said = error.args[0]
            if not isinstance(said, dict):
                raise
            if refusal := _REFUSAL.match(str(said.get("message"))):
                raise RefusedError(refusal[1]) from error
            raise RemoteException(f"{said.get('error')}: {said.get('message')}") from error

    @override
    def keep_input(self, review: Review, paused: str) -> None:
        """The server runs one thing at a time on a thread, so none is overtaken."""

    def _thread(self, thread_id: str) -> Any:
        try:
            return self._make(partial(self._client.threads.get, thread_id))
        except httpx.HTTPStatusError as error:
            if error.response.status_code in (404, 422):  # the latter for an id that is no UUID
                raise NotYetError("the server has no such thread") from error
            raise

    @override
    def _make(self, call: Callable[[], Any]) -> Any:
        try:
            return super()._make(call)
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
            if status == 409:
                raise BusyError from error
            if status in _DOWN or isinstance(error, httpx.TransportError):
                reason = f"the server is not available: {describe_error(error)}"
                raise UnreachableError(reason) from error
            raise
