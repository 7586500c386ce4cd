"""The last check, as a tool starts: only the call that was scored or reviewed runs, and once."""

from collections.abc import Container
from dataclasses import replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import FILTERED_ARGS
from langgraph.graph.message import push_message
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.types import Command
from typing_extensions import override

from howsure._core.concurrency import Step, Steps
from howsure._core.internals import batched_edits, per_call_edits
from howsure._core.messages import last_reply
from howsure._gate.tool_calls import CallState, cleared_in, refusal, signature
from howsure.parsers.types.calls import same_value, write_calls

Result = ToolMessage | Command[Any]

_NO_VERDICT = "This call was not run: it is not one that was scored or reviewed."
_REPEATED = "This call has already run, and was not run again."


class _RefusedError(Exception):
    """Stops a tool as it starts."""


def run_call(
    gated: Container[str], state: CallState, request: ToolCallRequest, execute: Step
) -> Steps[Result]:
    """Run one tool call under a guard, with what its review has added to it."""
    call, config = request.tool_call, request.runtime.config
    note = (state.get("howsure_notes") or {}).get(str(call["id"]))
    manager = cast("BaseCallbackManager", config["callbacks"])
    # Middleware further out may send the same request again, and then finds its guard.
    guard = next((each for each in manager.handlers if isinstance(each, _Guard)), None)
    if guard is None:
        guard = _Guard(gated, state, request)
        config["callbacks"] = manager = manager.copy()
        manager.handlers = [guard, *manager.handlers]
        if note == "text":
            _stream_text(state)
    try:
        # An edit may be applied further in, where only the guard will see it.
        edited = batched_edits(state).get(call["id"], call)
        guard.check(edited["name"], edited["args"])
        result: Result = yield execute
    except _RefusedError as error:
        return refusal(call, str(error))
    # What a `return_direct` tool returns goes to the user and not to the agent.
    is_direct = request.tool and request.tool.return_direct
    return _telling_of_edit(call, result) if note == "edit" and not is_direct else result


class _Guard(BaseCallbackHandler):
    """Watches one call. As a callback, it sees what the tool gets after all other middleware."""

    raise_error = run_inline = True

    def __init__(self, gated: Container[str], state: CallState, request: ToolCallRequest) -> None:
        self._gated, self._state, self._request = gated, state, request
        self._is_running = self._has_run = False

    def check(self, name: str, args: dict[str, Any]) -> None:
        """Raise unless a tool may start with these arguments."""
        if name not in self._gated:
            return
        if self._is_running or self._has_run:
            raise _RefusedError(_REPEATED)
        id = self._request.tool_call["id"]
        if signature(ToolCall(id=id, name=name, args=args)) in cleared_in(self._state):
            return
        # What a person wrote for LangChain's own middleware has been reviewed too.
        edits = [batched_edits(self._state).get(id), *per_call_edits(self._request.runtime.config)]
        if not any(same_value({"name": name, "args": args}, edit) for edit in edits):
            raise _RefusedError(_NO_VERDICT)

    @override
    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        # Callbacks are not shown arguments with reserved names, but may be shown the runtime.
        given = self._request.tool_call["args"]
        args = {name: given[name] for name in FILTERED_ARGS if name in given}
        args |= kwargs.get("inputs") or {}
        self.check(
            serialized["name"], {k: v for k, v in args.items() if not isinstance(v, ToolRuntime)}
        )
        self._is_running = serialized["name"] in self._gated

    @override
    def on_tool_end(self, output: Any, **kwargs: Any) -> None:
        self._has_run |= self._is_running and getattr(output, "status", None) != "error"
        self._is_running = False

    @override
    def on_tool_error(self, error: BaseException, **kwargs: Any) -> None:
        self._is_running = False  # to try a failed call again is the user's choice


def _stream_text(state: CallState) -> None:
    """Stream the text that was held with a call, now that all other hooks have seen it."""
    if (reply := last_reply(state["messages"])) and reply.text:
        said = AIMessage(reply.text, id=str(uuid4()), response_metadata=reply.response_metadata)
        push_message(said, state_key=None)


def _telling_of_edit(call: ToolCall, result: Result) -> Result:
    """Tell the agent of an edit, or it would make its own call again."""
    notice = f"A reviewer changed this call to {write_calls([dict(call)])}.\n\n"

    def told(message: Any) -> Any:
        if not (isinstance(message, ToolMessage) and message.tool_call_id == call["id"]):
            return message
        if isinstance(message.content, str):
            return message.model_copy(update={"content": notice + message.content})
        blocks = [{"type": "text", "text": notice}, *message.content]
        return message.model_copy(update={"content": blocks})

    if isinstance(result, Command) and isinstance(update := result.update, dict):
        if isinstance(messages := update.get("messages"), list):
            return replace(result, update={**update, "messages": list(map(told, messages))})
        return result
    return told(result)  # type: ignore[no-any-return]
