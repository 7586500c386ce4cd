"""Run one procedure against a sync or an async graph.

The procedure is a generator. It yields each call that it wants made on the graph, and is sent the
result or thrown the error.
"""

import asyncio
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph

Graph = Pregel[Any, Any, Any, Any] | RemoteGraph


class GraphCall(NamedTuple):
    """A method of a graph, by its sync name, and its arguments. Only a server has `get_thread`."""

    method: Literal["invoke", "get_state", "get_state_history", "get_thread"]
    arguments: Mapping[str, Any]


class SyncCheckpointerError(TypeError):
    """The graph's checkpointer, or its server's client, has no async methods."""


_T = TypeVar("_T")
Steps = Generator[GraphCall, Any, _T]


def run(steps: Steps[None], graph: Graph) -> None:
    """Make the calls with the graph's sync methods."""
    if isinstance(graph, RemoteGraph) and graph.sync_client is None:
        raise TypeError("this RemoteGraph has no sync client: give it a url, or use aapply")
    advance: Callable[[], GraphCall] = partial(next, steps)
    with closing(steps):
        while call := _next_call(advance):
            try:
                result = _make(call, graph, is_async=False)
                if call.method == "get_state_history":
                    result = list(result)
                advance = partial(steps.send, result)
            except Exception as error:
                if isinstance(error, asyncio.InvalidStateError) and call.method == "get_state":
                    raise TypeError("this checkpointer is async: use aapply, not apply") from error
                advance = partial(steps.throw, error)


async def arun(steps: Steps[None], graph: Graph) -> None:
    """Make the calls with the graph's async methods. The procedure itself runs off the loop."""
    if isinstance(graph, RemoteGraph) and graph.client is None:
        message = "this RemoteGraph has no async client: give it a url, or use apply"
        raise SyncCheckpointerError(message)
    advance: Callable[[], GraphCall] = partial(next, steps)
    with closing(steps):
        while call := await _off_loop(advance):
            try:
                pending = _make(call, graph, is_async=True)
                is_stream = call.method == "get_state_history"
                result = [item async for item in pending] if is_stream else await pending
                advance = partial(steps.send, result)
            except Exception as error:
                if isinstance(error, NotImplementedError) and call.method == "get_state":
                    message = "this checkpointer is sync: use apply, not aapply"
                    raise SyncCheckpointerError(message) from error
                advance = partial(steps.throw, error)


def _make(call: GraphCall, graph: Any, *, is_async: bool) -> Any:
    if call.method == "get_thread":
        client = graph.client if is_async else graph.sync_client
        return client.threads.get(call.arguments["config"]["configurable"]["thread_id"])
    return getattr(graph, f"a{call.method}" if is_async else call.method)(**call.arguments)


def _next_call(advance: Callable[[], GraphCall]) -> GraphCall | None:
    try:
        return advance()
    except StopIteration:
        return None


async def _off_loop(advance: Callable[[], GraphCall]) -> GraphCall | None:
    step = asyncio.get_running_loop().run_in_executor(None, _next_call, advance)
    try:
        return await asyncio.shield(step)
    except asyncio.CancelledError:
        await asyncio.wait([step])  # a running generator cannot be closed, and would keep its lock
        raise
