"""Bring a conversation up to date when the user writes again, and has not waited for a review."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from howsure._core.concurrency import Steps
from howsure._core.messages import in_order, last_reply, stamp_on, stamped, unsigned
from howsure._gate.execution import in_doubt, results_so_far
from howsure._gate.gate import Queue
from howsure._gate.tool_calls import CallState, Taken, Update, before_reply, refusal

_NOT_RUN = "This call was not run: the conversation went on before it was reviewed."
_NO_RESULT = "This call has no result: the conversation went on before it returned."
_FILLER = "Successfully handled tool call."  # Agent Chat UI's result for any unanswered call


def rebased(messages: Sequence[BaseMessage], theirs: Any) -> list[Any]:
    """Return the conversation as a worker has left it, if one has, and then this run's input."""
    if not (theirs := getattr(theirs, "value", theirs)):
        return list(messages)
    known = {message.id for message in theirs}
    last = max((at for at, each in enumerate(messages) if each.id in known), default=-1)
    return [*theirs, *(each for each in messages[last + 1 :] if not is_notice(each))]


def as_written(messages: Sequence[Any], taken: Taken | None) -> list[Any]:
    """Put the user's new messages back after the reply that they overtook, and its results."""
    if taken is None or taken["reply"] not in (message.id for message in messages):
        return list(messages)
    new = [message for message in messages if message.id in taken["input"]]
    rest = [message for message in messages if message.id not in taken["input"]]
    end = 1 + [message.id for message in rest].index(taken["reply"])
    end += len(list(takewhile(lambda message: message.type == "tool", rest[end:])))
    return [*rest[:end], *new, *rest[end:]]


def is_notice(message: BaseMessage) -> bool:
    """Say whether a message stands in for a draft."""
    is_open = message.response_metadata.get("outcome", "") is None
    return is_open and not getattr(message, "tool_calls", None)


def without_made_up(messages: Sequence[BaseMessage], is_held: bool) -> list[BaseMessage]:
    """Drop the results that a front end or other middleware has given to calls that did not run."""
    kept, reply = [], last_reply(messages) if is_held else None
    is_past = False
    for message in messages:
        is_past |= message is reply
        if isinstance(message, ToolMessage) and message.status != "error":
            is_filler = message.content == _FILLER and str(message.id).startswith("do-not-render")
            if is_past or is_filler:
                continue
        kept.append(message)
    return kept


def with_results(inbox: Queue | None, state: CallState) -> Steps[list[BaseMessage]]:
    """Tell the truth about each of the last reply's gated calls that has started."""
    messages = state["messages"]
    if inbox is None or not ((reply := last_reply(messages)) and reply.tool_calls):
        return messages
    ids, start = {call["id"] for call in reply.tool_calls}, len(before_reply(messages))
    found = [m for m in (yield from results_so_far(inbox, state)) if m.tool_call_id in ids]
    given = [each for each in messages[start:] if isinstance(each, ToolMessage)]
    stand_ins = {each.tool_call_id for each in in_doubt(messages)}
    known: dict[str, list[ToolMessage]] = defaultdict(list)
    for each in given:
        known[each.tool_call_id] += [] if each.tool_call_id in stand_ins else [each]
    new = {
        result.tool_call_id: result
        for result in found
        # Other middleware may have redacted a result, or put a notice before it.
        if not any(
            m.id == result.id or m.text.endswith(result.text) for m in known[result.tool_call_id]
        )
    }
    old = {id(each) for each in given if each.tool_call_id in new}
    return in_order([*(m for m in messages if id(m) not in old), *new.values()])


def mended(messages: Sequence[BaseMessage], held: BaseMessage | None = None) -> list[BaseMessage]:
    """Answer each call that the conversation has gone past. None of those in `held` has run."""
    result: list[BaseMessage] = []
    answered, is_past = set(), False
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage) and message.tool_calls:
            left = [call for call in reversed(message.tool_calls) if call["id"] not in answered]
            if left and stamp_on(message).get("outcome", "") is None:  # the gate was holding them
                result += [refusal(call, _NOT_RUN) for call in left]
                message = stamped(unsigned(message), {"outcome": "abstained"})
            elif is_past:
                result += [refusal(c, _NOT_RUN if message is held else _NO_RESULT) for c in left]
            answered = set()
        is_past |= message.type == "human"
        result.append(message)
    return result[::-1]


def rewriting(old: Sequence[BaseMessage], new: list[BaseMessage], key: str = "messages") -> Update:
    """Return the update that puts a mended conversation in the place of the old one."""
    kept = {id(message) for message in new}
    if [id(message) for message in old if id(message) in kept] == list(map(id, new)):
        gone = [RemoveMessage(str(message.id)) for message in old if id(message) not in kept]
        return {key: gone} if gone else {}
    return {key: [RemoveMessage(REMOVE_ALL_MESSAGES), *new]}
