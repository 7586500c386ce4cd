"""Run a tool call: only the one that was scored or reviewed, and at most once.

With an inbox, a gated call is recorded before it starts. A call that has finished gives its result
again. One that has started and has no result may have had its effect, so a person decides.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, cast
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import FILTERED_ARGS
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.graph.message import push_message
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.types import Command
from typing_extensions import override

from howsure._core.checkpoints import save_progress
from howsure._core.concurrency import POLL_SECONDS, Step, Steps, blocking, sleeping, to_the_end
from howsure._core.internals import batched_edits, has_checkpointer, per_call_edits
from howsure._core.messages import last_reply
from howsure._core.policy import digest
from howsure._core.serialise import pack, unpack
from howsure._core.tools import CallData
from howsure._gate.case import Case, CaseData
from howsure._gate.decisions import Ruling, result_of
from howsure._gate.gate import Execution, Executions, Gate, Queue
from howsure._gate.tool_calls import (
    CallState,
    Note,
    ToolGate,
    Update,
    batch_of,
    before_reply,
    cleared_in,
    objection_of,
    overruling,
    question_about,
    refusal,
    signature,
)
from howsure._model.replies import describe_error
from howsure.parsers.types.calls import same_value, write_calls

Result = ToolMessage | Command[Any]

_KEY = "howsure_idempotency_key"
_NO_VERDICT = "This call was not run: it is not one that was scored or reviewed."
_REPEATED = "This call has already run, and was not run again."
_UNKNOWN = (
    "This call started, and it is not known whether it took effect. A person will check. Do not "
    "repeat it."
)
_LEFT = "It is not known whether this call took effect, and it was not run again. Do not repeat it."
_STOPPED = "the process that ran it stopped"

_logger = logging.getLogger("howsure")


class _RefusedError(Exception):
    """Stops a tool as it starts."""


def idempotency_key() -> str:
    """Return the key of the gated call that is running, for a service that takes one.

    It is the same each time that this call is tried, and differs from that of any other call.

    Raises:
        LookupError: Anywhere but inside a gated tool.
    """
    if (key := ensure_config()["configurable"].get(_KEY)) is None:
        raise LookupError("idempotency_key() can only be called inside a gated tool")
    return str(key)


def run_call(
    tools: ToolGate, state: CallState, request: ToolCallRequest, execute: Step
) -> Steps[Result]:
    """Run one tool call under a guard, with what its review has added to it."""
    call, config = request.tool_call, request.runtime.config
    note = (state.get("howsure_notes") or {}).get(str(call["id"]))
    guard = _Guard.of(tools.thresholds.keys(), state, request)
    if note == "text" and guard.is_new:
        _stream_text(state)
    # LangChain's own review applies its edits in a hook that may come after this one.
    final = cast("ToolCall", {**call, **batched_edits(state).get(call["id"], {})})
    try:
        if final["name"] in tools.thresholds:
            config["configurable"] = {**config["configurable"], _KEY: _key(state, final)}
            # If other middleware sends the call again, an inbox gives it the first try's result.
            if guard.is_new or tools.gate.inbox is None:
                guard.check(final["name"], final["args"])
            if tools.gate.inbox is not None:
                execute = to_the_end(_once(tools.gate, state, request, final, guard, execute))
        result: Result = yield execute
    except _RefusedError as error:
        return refusal(call, str(error))
    # What a `return_direct` tool returns goes to the user and not to the agent.
    is_direct = request.tool and request.tool.return_direct
    return _telling_of_edit(call, result) if note == "edit" and not is_direct else result


def in_doubt(messages: Sequence[BaseMessage]) -> Iterator[ToolMessage]:
    """Yield what stands in for the last reply's results whose outcome is unknown."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return
        if isinstance(message, ToolMessage) and "unknown_outcome" in message.response_metadata:
            yield message


def is_about_outcome(messages: Sequence[BaseMessage]) -> Callable[[CaseData], bool]:
    """Return the test for the case on which a conversation with a call in doubt has paused."""
    known = next(in_doubt(messages)).response_metadata["unknown_outcome"]
    return lambda case: case["id"] == _case_id(known["key"], known["attempts"], "review")


def settle_calls(tools: ToolGate, state: CallState, by_name: Mapping[str, Any]) -> Update:
    """Settle a call of the last reply whose outcome is unknown, or else those that are held."""
    if any(in_doubt(state["messages"])):
        return _review_outcome(tools.gate, state, by_name)
    return tools.settle(state, by_name)


def take_outcome(inbox: Queue, batch: str) -> list[CallData]:
    """Record a stored decision on a call in doubt. If there was one, return all that started."""
    started = inbox.executions.of_batch(batch)
    by_case = {_case_id(each.key, each.attempts, "review"): each for each in started}
    if not (taken := inbox.take(lambda case: case["id"] in by_case)):
        return []
    _conclude(inbox.executions, by_case[taken[0]["id"]], result_of(*taken))
    inbox.applied(taken[0]["id"])
    return [each.call for each in started]


def without_text(state: CallState) -> dict[str, Note]:
    """Return a reply's notes for when its text has been streamed."""
    return {id: note for id, note in (state.get("howsure_notes") or {}).items() if note != "text"}


def results_so_far(inbox: Queue, state: CallState) -> Steps[list[ToolMessage]]:
    """Return what has come of the last reply's gated calls, for a conversation that has moved on.

    One that is still running is waited for, and one whose outcome is unknown is queued.
    """
    executions, batch, results = inbox.executions, batch_of(state), []
    for execution in (yield blocking(executions.of_batch, batch)):
        with ExitStack() as lock:
            yield from _acquire(lock, executions, execution.key)
            yield blocking(lock.close)
    for execution in (yield blocking(executions.of_batch, batch)):
        if execution.status == "finished":
            results += messages_in(_restored(execution, execution.call["id"]))[-1:]
        elif execution.status != "cleared":
            results.append((yield blocking(_queue, inbox, state, execution, [])))
    return results


def _review_outcome(gate: Gate, state: CallState, tools: Mapping[str, Any]) -> Update:
    """Pause on a call whose outcome is unknown. The call is then sent again, to get its result."""
    stand_in, inbox = next(in_doubt(state["messages"])), cast("Queue", gate.inbox)
    execution = Execution(**stand_in.response_metadata["unknown_outcome"])
    case = _case(state, execution, list(tools.values()), "review")
    ruling = replace(gate, observers=()).review(case, state.get("howsure_taken"))
    _conclude(inbox.executions, execution, ruling)
    call = {"name": execution.call["name"], "args": execution.call["args"]}
    return {
        "messages": [RemoveMessage(str(stand_in.id))],
        "howsure_notes": without_text(state),  # which went out on the first try
        **overruling(state, [] if ruling.outcome == "approved" else [call]),
        "jump_to": "tools",  # the later hooks have passed this call once, and may count calls
    }


def _conclude(executions: Executions, execution: Execution, ruling: Ruling) -> None:
    """Let a call in doubt start again, or give it a result, as a person has decided."""
    if ruling.outcome == "approved":
        executions.change(execution.key, execution.attempts, status="cleared")
        return
    call = cast("ToolCall", execution.call)
    said = ToolMessage(ruling.message or "", tool_call_id=call["id"], name=call["name"])
    result = said if ruling.outcome == "responded" else refusal(call, _LEFT)
    _finish(executions, execution.key, execution.attempts, result)


def _key(state: CallState, call: ToolCall) -> str:
    """Name a call as its reply has it. A reply that makes the same call twice means both."""
    made = cast("AIMessage", last_reply(state["messages"])).tool_calls
    own = next((each for each in made if each["id"] == call["id"]), call)
    twins = [c["id"] for c in made if (c["name"], c["args"]) == (own["name"], own["args"])]
    number = twins.index(own["id"]) if own["id"] in twins else 0
    return batch_of(state) + digest([own["name"], own["args"], number])


def _acquire(stack: ExitStack, executions: Executions, key: str) -> Steps[None]:
    while not (yield blocking(stack.enter_context, executions.lock(key))):
        yield blocking(stack.close)
        yield sleeping(POLL_SECONDS)


def _once(
    gate: Gate,
    state: CallState,
    request: ToolCallRequest,
    call: ToolCall,
    guard: "_Guard",
    execute: Step,
) -> Steps[Result]:
    """Run a call unless it has started before, and return what has come of it."""
    inbox, messages = cast("Queue", gate.inbox), state["messages"]
    executions, batch = inbox.executions, batch_of(state)
    key = request.runtime.config["configurable"][_KEY]
    review_id = cast("AIMessage", last_reply(messages)).response_metadata.get("review_id")
    if is_kept := has_checkpointer(get_config()):
        # Save the reply first. If a crash lost it, the model would make the call a second time.
        with suppress(TimeoutError):
            yield blocking(save_progress, get_config())
    with ExitStack() as lock:
        yield from _acquire(lock, executions, key)
        try:
            is_new = yield blocking(executions.start, key, batch, call, review_id)
            result = (yield from _attempt(inbox, key, request, guard, execute)) if is_new else None
            found = [] if result is not None else (yield blocking(executions.of_batch, batch))
        except Exception:
            yield blocking(lock.close)
            raise
        yield blocking(lock.close)  # not on the event loop, where LangGraph's server forbids it
    if result is not None:
        return result
    execution = next(each for each in found if each.key == key)
    if execution.status == "finished":
        return _restored(execution, call["id"])
    if gate.on_low != "review" or not is_kept:
        offered = list(filter(None, [request.tool]))
        return (yield blocking(_queue, inbox, state, execution, offered))  # type: ignore[no-any-return]
    stand_in = refusal(call, _UNKNOWN)
    stand_in.response_metadata["unknown_outcome"] = execution._replace(call=dict(call))._asdict()
    return stand_in


def _attempt(
    inbox: Queue, key: str, request: ToolCallRequest, guard: "_Guard", execute: Step
) -> Steps[Result | None]:
    """Run a call that is recorded as started. Returns nothing if its tool raised."""
    executions, guard.may_retry = inbox.executions, False
    try:
        result: Result = yield execute
    except Exception as error:
        # It may start again if it paused with `interrupt`, or if the error came before it began.
        if isinstance(error, GraphBubbleUp) or not (guard.has_run or guard.error):
            yield blocking(lambda: executions.change(key, None, status="cleared"))
            guard.error = None
            raise
        guard.error = guard.error or error
    else:
        # Middleware further in may have made a message of the error.
        if guard.error is None or objection_of(request.tool, request.tool_call["args"]):
            yield blocking(_record, inbox, key, result)
            return result
    reason = describe_error(cast("Exception", guard.error))
    _logger.warning("%s raised, so a person has to check it: %s", request.tool_call["name"], reason)
    yield blocking(lambda: executions.change(key, None, status="failed", text=reason))
    return None


def _record(inbox: Queue, key: str, result: Result) -> None:
    """Store a result. If a lost lock has sent the call to a person meanwhile, close that review."""
    try:
        if attempts := _finish(inbox.executions, key, None, result):
            inbox.drop(_case_id(key, attempts, "review"), "the call has finished after all")
    except OSError as error:  # the thread still gets the result
        _logger.warning("a call's result could not be recorded: %s", describe_error(error))


def _finish(executions: Executions, key: str, attempt: int | None, result: Result) -> int | None:
    for message in messages_in(result):  # by this a conversation is seen to have it already
        message.id = message.id or str(uuid4())
    text = "\n".join(str(message.text) for message in messages_in(result))
    stored, parts = None, ("update", "goto", "graph")
    with suppress(TypeError, ValueError):  # an artifact may be any object, and the text will do
        is_command = isinstance(result, Command)
        stored = pack({name: getattr(result, name) for name in parts} if is_command else result)
    return executions.change(key, attempt, status="finished", text=text, result=stored)


def _restored(execution: Execution, id: str | None) -> Result:
    """Return a finished call's result, as the answer to the call with this id."""
    result: Any = None
    with suppress(LookupError):  # this process lacks a class in it
        result = unpack(execution.result)
    if result is None:
        result = ToolMessage(execution.text or "", tool_call_id=id, name=execution.call["name"])
    result = Command(**result) if isinstance(result, dict) else result
    for message in messages_in(result):
        message.tool_call_id = str(id)
    return cast("Result", result)


def messages_in(result: Any) -> list[ToolMessage]:
    """Return the tools' messages in whatever a tool or a node of them has returned."""
    result = result.update if isinstance(result, Command) else result
    if isinstance(result, list | dict):
        parts = result.values() if isinstance(result, dict) else result
        return [message for each in parts for message in messages_in(each)]
    return [result] if isinstance(result, ToolMessage) else []


def _case_id(key: str, attempts: int, kind: str) -> str:
    return digest([key, attempts, kind]) + digest(key)


def _case(state: CallState, execution: Execution, tools: list[Any], kind: str) -> Case:
    call = cast("ToolCall", execution.call)
    question = question_about(before_reply(state["messages"]), tools, [call], None)
    error = f"it started, and nobody knows what came of it: {execution.text or _STOPPED}"
    notes = {"unknown_outcome": True, "batch": batch_of(state)}
    id = _case_id(execution.key, execution.attempts, kind)
    return replace(Case.failed(question, error), id=id, notes=notes)


def _queue(inbox: Queue, state: CallState, execution: Execution, tools: list[Any]) -> ToolMessage:
    """List a call for a person to check, where its thread cannot wait for that."""
    if not execution.call["args"]:  # they may have been deleted, and a repeat has to be known
        made = cast("AIMessage", last_reply(state["messages"])).tool_calls
        own = next((call for call in made if call["id"] == execution.call["id"]), execution.call)
        execution = execution._replace(call=dict(own))
    inbox.add(_case(state, execution, tools, "queued").dump(), "queued")
    result = refusal(cast("ToolCall", execution.call), _UNKNOWN)
    _finish(inbox.executions, execution.key, execution.attempts, result)
    return result


class _Guard(BaseCallbackHandler):
    """Watches one call. As a callback, it sees what the tool gets after all other middleware.

    The runs inside the tool inherit it, so it also sees a gated tool that one of them would start.
    """

    raise_error = run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = True

    def __init__(self, gated: Collection[str], state: CallState, request: ToolCallRequest) -> None:
        self._gated, self._state, self._request = gated, state, request
        self._outer: set[str] = set()  # the tools that only a gate further out guards
        self._running: tuple[UUID, str] | None = None
        self._parent: UUID | None = None
        self.is_new = self.may_retry = True
        self.has_run = False
        self.error: BaseException | None = None

    @classmethod
    def of(cls, gated: Collection[str], state: CallState, request: ToolCallRequest) -> "_Guard":
        """Return the guard in the config that a call's tool will run with, putting one there."""
        config: RunnableConfig = request.runtime.config
        manager = cast("BaseCallbackManager", config["callbacks"])
        guard = cls(gated, state, request)
        config["callbacks"] = own = manager.copy()
        for other in (each for each in manager.handlers if isinstance(each, cls)):
            if other._request.runtime.config is config:  # middleware has sent the request again
                other.is_new = False
                return other
            guard._outer |= {*other._gated, *other._outer}.difference(gated)
            own.remove_handler(other)
        own.handlers.insert(0, guard)
        own.inheritable_handlers.insert(0, guard)
        return guard

    def check(self, name: str, args: dict[str, Any]) -> None:
        """Raise unless this call's own tool may start with these arguments."""
        if name not in self._gated:
            return
        # Without an inbox, to try a failed call again is the user's choice.
        if self._running or self.has_run or (self.error and not self.may_retry):
            raise _RefusedError(_REPEATED)
        id = self._request.tool_call["id"]
        if signature(ToolCall(id=id, name=name, args=args)) in cleared_in(self._state):
            return
        # What a person wrote for LangChain's own middleware has been reviewed too.
        edits = [batched_edits(self._state).get(id), *per_call_edits(self._request.runtime.config)]
        if not any(same_value({"name": name, "args": args}, edit) for edit in edits):
            raise _RefusedError(_NO_VERDICT)

    @override
    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **kwargs: Any,
    ) -> None:
        name = serialized["name"]
        is_nested = self._running is not None and parent_run_id != self._parent
        # A gated tool may be a wrapper around another of its name.
        if name in self._outer or (
            is_nested and name in self._gated and self._running != (parent_run_id, name)
        ):
            raise ValueError(
                f"{name} is gated, and would have run unchecked inside another tool. Give the "
                "sub-agent a ConfidenceMiddleware of its own for it, or take it away from there"
            )
        if is_nested:
            return
        # Callbacks are not shown arguments with reserved names, but may be shown the runtime.
        given = self._request.tool_call["args"]
        args = {name: given[name] for name in FILTERED_ARGS if name in given}
        args |= kwargs.get("inputs") or {}
        self.check(name, {k: v for k, v in args.items() if not isinstance(v, ToolRuntime)})
        self._running, self._parent = (run_id, name), parent_run_id

    @override
    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if self._running and self._running[0] == run_id:
            self.has_run |= not self.may_retry or getattr(output, "status", None) != "error"
            self._running = None

    @override
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if self._running and self._running[0] == run_id:
            self._running, self.error = None, error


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
