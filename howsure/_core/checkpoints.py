"""Where a running task stands in its thread, and what the checkpointer has of that.

LangGraph saves in the background or as a run ends, and shows a task neither. So this module, like
`internals`, uses private names, and `tests/review/test_pausing.py` fails when one changes.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from typing_extensions import TypedDict

from howsure._core.threads import running_loop

T = TypeVar("T")
Loop = Any
"""LangGraph's record of one graph's run."""

_PATIENCE = 30  # seconds to wait for an event loop, which a sync call further up may be blocking
_saving = threading.Lock()


class Place(TypedDict):
    """Where a task stands in its thread.

    Attributes:
        checkpoint: The id of the root graph's checkpoint.
        task: The id of the root graph's task that it is part of, unless that has other work going
            on, which no snapshot of the thread would show.
    """

    checkpoint: str
    task: str | None


def place_of(config: RunnableConfig) -> Place | None:
    """Return the place of the task with this config, if it belongs to a thread."""
    if not (runs := _runs(config)):
        return None
    root, own = runs[-1]
    is_busy = any(
        id != task and not other.writes and (loop is not root or other.path[-1] is True)
        for loop, task in runs
        for id, other in list(loop.tasks.items())
    )
    return Place(checkpoint=root.checkpoint["id"], task=None if is_busy else own)


def began_at(config: RunnableConfig) -> str | None:
    """Return the id of the checkpoint that this run found its thread at, unless that was new."""
    if not ((runs := _runs(config)) and runs[-1][0]._has_persisted_parent):
        return None
    return str(runs[-1][0]._initial_checkpoint_config["configurable"]["checkpoint_id"])


def load_checkpoint(config: RunnableConfig, id: str) -> CheckpointTuple | None:
    """Return a checkpoint of the root graph of this task's thread."""
    root, _ = _runs(config)[-1]
    own = root.checkpoint_config["configurable"]
    at = {"configurable": {**own, "checkpoint_id": id}}
    saver = root.checkpointer
    found: CheckpointTuple | None = (
        _await(root, lambda: saver.aget_tuple(at)) if _event_loop(root) else saver.get_tuple(at)
    )
    return found


def save_progress(config: RunnableConfig) -> None:
    """Return once the checkpointer has all that led to this task, whatever the run's durability.

    Raises:
        TimeoutError: If the run is async, and its event loop does not get to it.
    """
    for loop, _ in _runs(config):
        if _event_loop(loop):
            _await(loop, lambda loop=loop: _save_on_loop(loop))  # type: ignore[misc]
            continue
        # The run's own threads may all be taken by tasks that are waiting here.
        with ThreadPoolExecutor(1) as pool:
            for saving in _start_saving(loop, pool.submit):
                saving.result()


async def _save_on_loop(loop: Loop) -> None:
    for saving in _start_saving(loop, lambda call, *args: asyncio.ensure_future(call(*args))):
        await asyncio.shield(saving)


def _start_saving(loop: Loop, submit: Callable[..., Any]) -> list[Any]:
    """Return the saves to wait for. A run that would save as it exits does so from now on."""
    started = []

    def start(*call: Any) -> Any:
        started.append(submit(*call))
        return started[-1]

    with _saving:
        if loop.durability == "exit":
            loop.durability = "async"
            twin = copy(loop)
            twin.submit = start
            before = dict(vars(twin))
            twin._put_exit_delta_writes()
            twin._put_checkpoint(twin.checkpoint_metadata)
            twin._put_pending_writes()
            twin._exit_delta_writes = None
            loop.__dict__.update({k: v for k, v in vars(twin).items() if v is not before.get(k)})
        return [*started, *filter(None, [getattr(loop, "_put_checkpoint_fut", None)])]


def _runs(config: RunnableConfig) -> list[tuple[Loop, str]]:
    """Return each checkpointed run around a task, with its task's id, from the innermost out."""
    runs, own = [], config.get("configurable", {})
    while "__pregel_call" in own and "__pregel_task_id" in own:
        loop = own["__pregel_call"].keywords["schedule_task"].__self__
        if loop.checkpointer is not None:
            runs.append((loop, own["__pregel_task_id"]))
        own = loop.config["configurable"]
    return runs


def _event_loop(loop: Loop) -> asyncio.AbstractEventLoop | None:
    return getattr(loop.submit.__self__, "loop", None)


def _await(loop: Loop, call: Callable[[], Awaitable[T]]) -> T:
    """Wait for a call on the event loop of an async run."""

    async def run() -> T:
        return await call()

    if (events := _event_loop(loop)) is None or events is running_loop():
        raise TimeoutError("a sync call is blocking the run's event loop")
    return asyncio.run_coroutine_threadsafe(run(), events).result(_PATIENCE)
