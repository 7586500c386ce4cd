"""Open the team's own graph, which `--app` names, and apply decisions to it."""

import asyncio
import inspect
import sys
from collections.abc import AsyncIterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

import httpx
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import NotFoundError

from howsure._model.replies import describe_error
from howsure.review._inbox import Inbox
from howsure.review._review import Resumed
from howsure.review._threads import Graph, WrongMethodError, check_graph


@asynccontextmanager
async def open_graph(target: str) -> AsyncIterator[Graph]:
    """Yield a graph. The name may also be a function that returns one, or a context manager.

    Either may be async, since an async checkpointer has to be made on the loop that uses it. A URL
    names a graph on LangGraph's server.
    """
    if target.startswith(("http://", "https://")):
        async with _connect(target) as remote:
            yield remote
        return
    async with AsyncExitStack() as stack:
        found = _find(target)
        found = found() if callable(found) else found
        if inspect.isawaitable(found):
            found = await found
        if isinstance(found, AbstractAsyncContextManager):
            found = await stack.enter_async_context(found)
        elif isinstance(found, AbstractContextManager):
            found = stack.enter_context(found)
        check_graph(found)
        yield found


async def apply_either(inbox: Inbox, graph: Graph) -> list[Resumed]:
    """Apply decisions in whichever way the graph's checkpointer supports."""
    try:
        return await inbox.aapply(graph)
    except WrongMethodError:
        return await asyncio.to_thread(inbox.apply, graph)


@asynccontextmanager
async def _connect(target: str) -> AsyncIterator[RemoteGraph]:
    parts = urlsplit(target)
    path, _, name = parts.path.rstrip("/").rpartition("/")
    if not (name and parts.hostname):
        raise ValueError("the URL for --app ends in the graph's name, as in http://host:2024/agent")
    async with get_client(url=f"{parts.scheme}://{parts.netloc}{path}") as client:
        try:
            await _look_up(client, name := unquote(name))
        except NotFoundError:
            raise LookupError(f"the server has no graph {name!r}") from None
        except httpx.HTTPError as error:
            reason = f"the server on {parts.hostname} is not available: {describe_error(error)}"
            raise ConnectionError(reason) from None
        yield RemoteGraph(name, client=client)


async def _look_up(client: LangGraphClient, name: str) -> None:
    """Raise unless the name is a graph's, or an assistant's id."""
    try:
        UUID(name)
    except ValueError:
        await client.assistants.search(graph_id=name, limit=1)
    else:
        await client.assistants.get(name)


def _find(target: str) -> Any:
    module, _, name = target.rpartition(":")
    if not (module and name.isidentifier()):
        raise ValueError(f"--app is module:name, file.py:name or a URL, not {target!r}")
    folder = Path.cwd()
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise FileNotFoundError(f"there is no file {module}")
        folder, module = Path(module).resolve().parent, Path(module).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    loaded = import_module(module)
    if not hasattr(loaded, name):
        raise LookupError(f"the module {module} has no {name!r}")
    return getattr(loaded, name)
