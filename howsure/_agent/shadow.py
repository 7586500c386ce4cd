"""Score and record what an agent does, off the path of its requests."""

import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config

from howsure._agent.evidence import keep_lost
from howsure._core.concurrency import Steps, drive, in_thread
from howsure._core.internals import detached
from howsure._core.validate import is_number
from howsure._gate.case import Case
from howsure._gate.gate import Gate, Queue, thread_of
from howsure._model.replies import describe_error

_BACKLOG = 5000
_WORKERS = 4
_THREADS_KEPT = 1000

_logger = logging.getLogger("howsure")


class Shadow:
    """A backlog of cases to be scored. It drops one only before its score is known.

    Args:
        inbox: Where they are recorded.
        share: The share of the threads that are recorded.
    """

    def __init__(self, inbox: Queue, share: float) -> None:
        self._inbox, self._share = inbox, share
        self._backlog: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()
        self._workers = self._dropped = 0
        self._last_fault = ""
        self._evidence: OrderedDict[str, dict[str, Any]] = OrderedDict()

    def see(
        self,
        messages: Callable[[], Sequence[BaseMessage]],
        prepare: Callable[[], Steps[Case | None] | None],
    ) -> None:
        """Have a case scored and recorded later. Nothing raises.

        Args:
            messages: Returns the conversation, which names a run that has no thread.
            prepare: Is called at once, to copy what the agent may yet change. Returns the steps
                that score the case, or `None` if nothing is gated.
        """
        with self._counting_faults():
            config = ensure_config()
            if self._share < 1 and Random(_name(config, messages())).random() >= self._share:
                return
            if (steps := prepare()) is None:
                return
            context = copy_context()
            context.run(var_child_runnable_config.set, detached(config))
            with self._changed:
                if len(self._backlog) >= _BACKLOG:
                    raise OverflowError(f"{_BACKLOG} cases wait already; sample fewer threads")
                self._backlog.append(partial(context.run, self._record, steps, time.monotonic()))
                if self._workers < _WORKERS:
                    in_thread(self._work)
                    self._workers += 1

    def with_evidence(self, state: Any) -> Any:
        """Return a state with the evidence that a live gate would have kept in it."""
        name = _name(ensure_config(), state["messages"])
        with self._changed:
            kept = self._evidence.pop(name, {})
            self._evidence[name] = kept = kept | keep_lost({**state, **kept})
            if len(self._evidence) > _THREADS_KEPT:
                self._evidence.popitem(last=False)
        return {**state, **kept}

    def flush(self) -> None:
        """Wait until the backlog is empty."""
        with self._changed:
            self._changed.wait_for(lambda: not self._workers)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._backlog:
                    self._workers -= 1
                    self._changed.notify_all()
                    return
                job = self._backlog.popleft()
            with self._counting_faults():
                job()

    def _record(self, steps: Steps[Case | None], seen_at: float) -> None:
        if (case := drive(steps)) is None:
            return
        case = replace(case, notes={k: v for k, v in case.notes.items() if k != "refused"})
        with self._changed:
            dropped, self._dropped = self._dropped, 0
        with self._counting_faults(lost=dropped + 1):
            self._inbox.sample(case, is_live=False, dropped=dropped, seen_at=seen_at)

    @contextmanager
    def _counting_faults(self, lost: int = 1) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with self._changed:
                self._dropped += lost
            if (fault := describe_error(error)) != self._last_fault:
                self._last_fault = fault
                _logger.warning("the shadow is dropping cases: %s", fault)


def shadow_of(shadow: bool | float, gate: Gate) -> tuple[Shadow | None, Gate]:
    """Read the `shadow` option. Returns the gate too, which in shadow only scores."""
    if shadow is False:
        return None, gate
    if not (shadow is True or (is_number(shadow) and 0 < shadow <= 1)):
        raise ValueError(f"shadow is True, or a share of the threads such as 0.1, not {shadow!r}")
    if gate.inbox is None:
        raise ValueError("shadow needs an inbox to record the cases in")
    if gate.stronger is not None:
        raise ValueError("a shadow records one estimator's scores, so it takes no escalate")
    return Shadow(gate.inbox, shadow), replace(gate, inbox=None, observers=())


def _name(config: RunnableConfig, messages: Sequence[BaseMessage]) -> str:
    """Name a thread. Without one, the user's last message names at least the turn."""
    asked = (message.id for message in reversed(messages) if message.type == "human")
    return thread_of(config) or next(asked, None) or uuid4().hex
