"""Threads on LangGraph's server.

A run there outlives the worker that started it, and the application starts runs of its own. So the
worker's lock is not enough: it leaves a busy thread alone, and has the server refuse a second run.
"""

import re
from typing import Any

import httpx
from langchain_core.runnables import RunnableConfig
from langgraph.pregel.remote import RemoteException
from langgraph.types import Command, StateSnapshot
from typing_extensions import override

from howsure._gate.gate import RESUME_TITLE
from howsure._model.replies import describe_error
from howsure.review._driver import Steps
from howsure.review._host import BusyError, Host, NotYetError, RefusedError, UnreachableError
from howsure.review._review import Review

_DOWN = (429, 502, 503, 504)
_REFUSAL = re.compile(rf"\d+ validation errors? for {RESUME_TITLE}\n.*?Value error, (.*) \[", re.S)


class Server(Host):
    """The threads of a `RemoteGraph`."""

    @override
    def check_free(self, thread_id: str) -> Steps[None]:
        thread = yield from self._thread(thread_id)
        # The server would run any graph on any thread, and hand the thread over to it.
        owners = [thread["metadata"].get(name) for name in ("graph_id", "assistant_id")]
        if self._graph.assistant_id not in owners:
            raise NotYetError(f"the thread does not belong to {self._graph.assistant_id!r}")
        if thread["status"] == "busy":
            raise BusyError

    @override
    def state(self, thread_id: str, checkpoint_id: str | None = None) -> Steps[StateSnapshot]:
        try:
            return (yield from super().state(thread_id, checkpoint_id))
        except TypeError:  # RemoteGraph cannot read the server's word that there is no checkpoint
            return StateSnapshot({}, (), self._at(thread_id), None, None, None, (), ())

    @override
    def is_at_breakpoint(self, thread_id: str, state: StateSnapshot) -> Steps[bool]:
        thread = yield from self._thread(thread_id)
        return bool(thread["status"] == "interrupted")

    @override
    def run(self, review: Review, input: Command[Any] | None, **options: Any) -> Steps[Any]:
        try:
            return (yield from super().run(review, input, multitask_strategy="reject"))
        except RemoteException as error:
            said = error.args[0]
            if not isinstance(said, dict):
                raise
            if refusal := _REFUSAL.match(str(said.get("message"))):
                raise RefusedError(refusal[1]) from error
            raise RemoteException(f"{said.get('error')}: {said.get('message')}") from error

    def _thread(self, thread_id: str) -> Steps[Any]:
        try:
            return (yield from self._call("get_thread", self._at(thread_id)))
        except httpx.HTTPStatusError as error:
            if error.response.status_code in (404, 422):  # the latter for an id that is no UUID
                raise NotYetError("the server has no such thread") from error
            raise

    @override
    def _call(self, method: Any, config: RunnableConfig, **arguments: Any) -> Steps[Any]:
        try:
            return (yield from super()._call(method, config, **arguments))
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
            if status == 409:
                raise BusyError from error
            if status in _DOWN or isinstance(error, httpx.TransportError):
                reason = f"the server is not available: {describe_error(error)}"
                raise UnreachableError(reason) from error
            raise
