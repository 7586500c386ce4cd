"""Where a running task stands in its thread, and what the checkpointer has of that.

LangGraph saves in the background or as a run ends, and shows a task neither.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, EphemeralValue, LastValue
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Overwrite, StateSnapshot
from typing_extensions import TypedDict, override

from howsure._core.concurrency import running_loop
from howsure._core.internals import (
    Loop,
    began_at,
    event_loop_of,
    reader_of,
    runs_around,
    start_saving,
)

T = TypeVar("T")

_LOOP_TIMEOUT = (
    30  # seconds to wait for an event loop, which a sync call further up may be blocking
)
_TEXT = "howsure_text"


class AnyText(LastValue[Any]):
    """A field of a state whose text may hold a NUL.

    `PostgresSaver` keeps a bare string as JSONB, which refuses that, and a dict as bytes.
    """

    @override
    def checkpoint(self) -> Any:
        value = super().checkpoint()
        return {_TEXT: value} if isinstance(value, str) and "\0" in value else value

    @override
    def from_checkpoint(self, checkpoint: Any) -> Self:
        is_wrapped = isinstance(checkpoint, dict) and checkpoint.keys() == {_TEXT}
        return super().from_checkpoint(checkpoint[_TEXT] if is_wrapped else checkpoint)


class TaskAddress(TypedDict):
    """Where a task stands in its thread.

    Attributes:
        checkpoint: The id of the root graph's checkpoint.
        task: The id of the root graph's task that it is part of, unless that has other work going
            on, which no snapshot of the thread would show.
    """

    checkpoint: str
    task: str | None


def address_of_task(config: RunnableConfig) -> TaskAddress | None:
    """Return the address of the task with this config, if it belongs to a thread."""
    if not (runs := runs_around(config)):
        return None
    root, own = runs[-1]
    is_busy = any(
        id != task and not other.writes and (loop is not root or other.path[-1] is True)
        for loop, task in runs
        for id, other in list(loop.tasks.items())
    )
    return TaskAddress(checkpoint=root.checkpoint["id"], task=None if is_busy else own)


def load_checkpoint(config: RunnableConfig, id: str) -> CheckpointTuple | None:
    """Return a checkpoint of the root graph of this task's thread."""
    root, _ = runs_around(config)[-1]
    own = root.checkpoint_config["configurable"]
    at = {"configurable": {**own, "checkpoint_id": id}}
    saver = root.checkpointer
    found: CheckpointTuple | None = (
        _await(root, lambda: saver.aget_tuple(at)) if event_loop_of(root) else saver.get_tuple(at)
    )
    return found


def began_on(config: RunnableConfig) -> datetime:
    """Return when the checkpoint was made that this run found its thread at."""
    # The id is a UUID of version 6, which starts with tenths of microseconds since 1582.
    digits = str(began_at(config)).replace("-", "")
    ticks = int(digits[:12] + digits[13:16], 16)
    return datetime(1582, 10, 15, tzinfo=UTC) + timedelta(microseconds=ticks // 10)


def changes_by(
    config: RunnableConfig, runs: list[dict[str, Any]], *, if_ahead: bool
) -> dict[str, Any]:
    """Return what other runs have made of the root graph's values since this run read them.

    Each run is named by some of its metadata. A value is given as the update that sets it.
    With `if_ahead`, nothing counts once this run has written later than they have.
    """
    (root, _), *inner = reversed(runs_around(config))
    if inner or not runs or (reader := reader_of(root)) is None:
        return {}
    thread = {"thread_id": config["configurable"]["thread_id"]}

    def newest(filter: dict[str, Any] | None, **at: Any) -> list[StateSnapshot]:
        where: RunnableConfig = {"configurable": {**thread, **at}}

        async def read() -> list[StateSnapshot]:
            return [each async for each in reader.aget_state_history(where, filter=filter, limit=1)]

        if event_loop_of(root):
            return _await(root, read)
        return list(reader.get_state_history(where, filter=filter, limit=1))

    # In an empty context, or the reads would take this task's namespace for their own.
    (old,) = Context().run(newest, None, checkpoint_id=began_at(config))
    found = [old, *(each for run in runs for each in Context().run(newest, run))]
    new = max(found, key=lambda state: state.config["configurable"]["checkpoint_id"])
    if if_ahead and new.config["configurable"]["checkpoint_id"] < root.checkpoint["id"]:
        return {}
    adds = (BinaryOperatorAggregate, DeltaChannel)
    return {
        key: Overwrite(value) if isinstance(reader.channels[key], adds) else value
        for key, value in new.values.items()
        if value != old.values.get(key) and not isinstance(reader.channels[key], EphemeralValue)
    }


def save_progress(config: RunnableConfig) -> TaskAddress:
    """Return a task's address once the checkpointer has all that led to it, at any durability.

    Raises:
        TimeoutError: If the run is async, and its event loop does not get to it.
        RuntimeError: If this version of LangGraph runs graphs in another way.
    """
    try:
        for loop, _ in runs_around(config):
            if event_loop_of(loop):
                _await(loop, lambda loop=loop: _save_on_loop(loop))  # type: ignore[misc]
                continue
            # The run's own threads may all be taken by tasks that are waiting here.
            with ThreadPoolExecutor(1) as pool:
                for saving in start_saving(loop, pool.submit):
                    saving.result()
        address = address_of_task(config)
    except (AttributeError, KeyError) as error:
        raise _unsupported() from error
    if address is None:
        raise _unsupported()
    return address


def _unsupported() -> RuntimeError:
    return RuntimeError(
        f"howsure cannot make LangGraph {version('langgraph')} save a thread, so a crash could "
        "lose a reviewer's decision: install a version of LangGraph that howsure allows"
    )


async def _save_on_loop(loop: Loop) -> None:
    for saving in start_saving(loop, lambda call, *args: asyncio.ensure_future(call(*args))):
        await asyncio.shield(saving)


def _await(loop: Loop, call: Callable[[], Awaitable[T]]) -> T:
    """Wait for a call on the event loop of an async run."""

    async def run() -> T:
        return await call()

    if (events := event_loop_of(loop)) is None or events is running_loop():
        raise TimeoutError("a sync call is blocking the run's event loop")
    return asyncio.run_coroutine_threadsafe(run(), events).result(_LOOP_TIMEOUT)
