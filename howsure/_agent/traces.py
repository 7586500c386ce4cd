"""Tell callbacks and traces how a check came out."""

from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnablePassthrough, ensure_config
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tracers import BaseTracer

Stamp = dict[str, Any]

_RESULT: Runnable[Stamp, Stamp] = RunnablePassthrough(name="howsure-result")
_FIELDS = ("confidence", "calibrated_confidence", "outcome")
_KEYS = {f"howsure_{name}" for name in _FIELDS}


def trace(stamp: Stamp | None) -> None:
    """Make a run that has a stamp as its output and its metadata."""
    if stamp is not None:
        _RESULT.invoke(stamp, _noted(stamp))


async def atrace(stamp: Stamp | None) -> None:
    """The async twin of `trace`."""
    if stamp is not None:
        await _RESULT.ainvoke(stamp, _noted(stamp))


def _noted(stamp: Stamp) -> RunnableConfig:
    """Return the run's config, and mark the root of the trace, by which traces are listed."""
    shown = {**stamp, "outcome": stamp["outcome"] or "waiting"}
    metadata = {f"howsure_{name}": shown[name] for name in _FIELDS if name in shown}
    config = ensure_config()
    manager = get_callback_manager_for_config(config)
    for runs in (each.run_map for each in manager.handlers if isinstance(each, BaseTracer)):
        run = runs.get(str(manager.parent_run_id))
        if root := run and runs.get(str(run.trace_id)):
            kept = {key: value for key, value in root.metadata.items() if key not in _KEYS}
            root.extra["metadata"] = kept | metadata
    return {**config, "metadata": {**config["metadata"], **metadata}}
