"""Read from a thread's snapshots how it stands."""

from collections.abc import Iterable
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Interrupt, StateSnapshot

from howsure._core.checkpoints import Place

MARK = "howsure_review_id"
"""The metadata key by which a resumed run's checkpoints name the review that started it."""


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


def is_marked(state: StateSnapshot, review_id: str) -> bool:
    """Say whether the run that a review's decision started wrote this checkpoint."""
    return dict(state.metadata or {}).get(MARK) == review_id


def is_pausing(state: StateSnapshot, review_id: str, pause: Place | None) -> bool:
    """Say whether a thread stands where a review was queued, and its interrupt is not saved."""
    if pause is None or review_id in review_ids(state.interrupts):
        return False
    return any(task.id == pause["task"] and task.result is None for task in state.tasks)


def has_left(past: list[StateSnapshot], review_id: str, pause: Place | None) -> bool:
    """Say whether a thread's history, newest first, shows that it is done with a review."""
    if not past or review_id in waiting(past[0]):
        return False
    if pause and pause["checkpoint"] in map(checkpoint_id, past[1:]):
        return True
    return any(review_id in review_ids(state.interrupts) for state in past)


def is_at_rest(state: StateSnapshot, pauses: Iterable[Place | None]) -> bool:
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


def is_at_breakpoint(
    graph: Pregel[Any, Any, Any, Any], state: StateSnapshot, before: StateSnapshot
) -> bool:
    """Say whether `interrupt_before` or `interrupt_after` holds the thread where it is."""
    if any(task.error or task.result is not None for task in state.tasks):
        return False
    ran = tuple(task.name for task in before.tasks)
    stops = ((graph.interrupt_before_nodes, state.next), (graph.interrupt_after_nodes, ran))
    return any(nodes == "*" or name in nodes for nodes, names in stops for name in names)
