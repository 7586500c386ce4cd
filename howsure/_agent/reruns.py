"""Give each gate that a node calls its own saved run, when the node runs again on resume.

LangGraph numbers a node's subgraphs as they start, and restores each from its number. Threads and
tasks start in another order each time, so a call takes the number under which its question was
saved. A question that has changed, as with a timestamp, can only go by its place in that order.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START

from howsure._core.concurrency import in_thread
from howsure._core.internals import NodeRun, interrupts_in

Load = Callable[[RunnableConfig], CheckpointTuple | None]

_GAP = 8  # numbers in a row with no checkpoint, such as those of estimators, before a search ends
_WAIT = 5  # seconds for the call that the thread paused on, which may be slower to start
_CHANGED = (
    "this node calls gates from threads or tasks of its own, and now asks other questions than "
    "when it paused, so a decision could reach the wrong one. Keep the questions the same, as by "
    "writing them to the state in an earlier node; or use gate.batch, a loop or Send"
)


class _Saved(NamedTuple):
    """A subgraph's saved run. `call` is `None` for another graph's, or an earlier release's."""

    call: list[str] | None
    interrupts: set[str]


class _Calls:
    """The gates that one run of a node has called, by their subgraphs' numbers."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.saved: dict[int, _Saved] = {}
        self.searched = self.count = 0
        self.taken: set[int] = set()
        self.lent: set[int] = set()
        self.ended: set[int] = set()

    def search(self, node: NodeRun, load: Load, reach: int) -> None:
        """Load the saved runs up to a number, and those that follow it."""
        while self.searched <= max([reach, *self.saved]) + _GAP:
            number, self.searched = self.searched, self.searched + 1
            if number not in self.taken and (found := load(node.address(number))):
                values = found.checkpoint["channel_values"]
                call = _call_in(values) or _call_in(values.get(START))
                self.saved[number] = _Saved(call, interrupts_in(found.pending_writes))

    def match(self, own: int, call: list[str]) -> int | None:
        """Return the nearest free run with this question, by this very gate if there is one."""
        same = {n: run.call for n, run in self.saved.items() if run.call and run.call[0] == call[0]}
        free = same.keys() - self.taken
        if not free and self.lent & same.keys():
            raise ValueError(_CHANGED)
        return min(free, key=lambda n: (same[n] != call, abs(n - own)), default=None)

    def resume(self, node: NodeRun, own: int, call: list[str], *, in_order: bool) -> int:
        """Return the number for a call. `in_order` says that the node's own code makes it."""
        shown = {n for n, run in self.saved.items() if run.interrupts & node.shown}
        if (number := self.match(own, call)) is not None:
            self.taken.add(number)
            # To pause again would end the node, perhaps before another call has its decision.
            if self.saved[number].interrupts and not (in_order or number in shown):
                self.changed.wait_for(lambda: shown <= self.ended, _WAIT)
            return number
        if in_order or (own in self.saved and self.saved[own].call is None):
            return self._in_place(own)
        # The question is new if the paused run's own call turns up, and otherwise has changed.
        awaited = shown or (set(self.saved) if len(self.saved) == 1 else set())
        awaited = {n for n in awaited if self.saved[n].call}
        self.changed.wait_for(lambda: awaited <= self.ended, _WAIT)
        if awaited <= self.taken:
            return self._unused(own)
        if self.count == 1 and self.saved.keys() == {own}:
            return self._in_place(own)
        if shown:
            raise ValueError(_CHANGED)
        return self._unused(own)

    def _in_place(self, own: int) -> int:
        if own not in self.saved.keys() - self.taken:
            return self._unused(own)
        self.lent.add(own)
        return own

    def _unused(self, own: int) -> int:
        used = self.taken | self.saved.keys()
        return own if own not in used else min(set(range(len(used) + 1)) - used)


_calls: WeakKeyDictionary[object, _Calls] = WeakKeyDictionary()
_lock = threading.Lock()


class Rerun:
    """One call of a gate inside a node.

    Args:
        node: The run of that node.
        call: A digest of the question, and one of the gate.
        in_order: Whether the node's own code makes the call, and so in the same order each time.
    """

    def __init__(self, node: NodeRun, call: list[str], *, in_order: bool) -> None:
        self._node, self._call, self._in_order = node, call, in_order
        with _lock:
            self._calls = _calls.setdefault(node.identity, _Calls())
            self._calls.count += 1
        self._number = node.next_number()

    def find(self, load: Load) -> None:
        """Find the run that was saved for this call, if any. It may wait for the node's others."""
        calls, node = self._calls, self._node
        with calls.changed:
            calls.search(node, load, self._number)
            self._number = calls.resume(node, self._number, self._call, in_order=self._in_order)
            calls.taken.add(self._number)

    @contextmanager
    def running(self) -> Iterator[dict[str, Any]]:
        """Yield the `configurable` to run with. A decision with no id is for the review shown."""
        calls, node = self._calls, self._node
        if not node.is_resuming:  # a retry of the node then asks anew
            calls.taken.add(self._number)
        saved = calls.saved.get(self._number, _Saved(None, set()))
        is_other = node.is_resuming and node.shown and not node.shown & saved.interrupts
        try:
            yield node.as_subgraph(self._number, may_resume=not is_other)
        finally:
            if node.is_resuming:
                in_thread(self._end)  # a search may hold the lock while it waits for the event loop

    def _end(self) -> None:
        with self._calls.changed:
            self._calls.ended.add(self._number)
            self._calls.changed.notify_all()


def _call_in(state: Any) -> list[str] | None:
    return state.get("howsure_call") if isinstance(state, dict) else None
