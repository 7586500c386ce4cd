"""LangChain messages and tools as the roles and texts that any chat template takes.

Few templates render tools, calls and results all three, and no two agree on how. So all are
written into the text. Results get no tags, which a small model would copy into its own replies.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

CALLS_START = "<tool_call>"

Quote = Callable[[str], str]
"""Keeps text from being read as a special token."""

_ROLES = {
    SystemMessage: "system",
    HumanMessage: "user",
    AIMessage: "assistant",
    ToolMessage: "user",
}
_INSTRUCTIONS = """\
You have these tools:
{tools}

To use a tool, reply in exactly this way:
<tool_call>[{{"name": "the tool's name", "arguments": {{"an argument": "its value"}}}}]</tool_call>
If no tool is needed, answer in plain words."""


def check_readable(messages: Iterable[BaseMessage]) -> None:
    """Raise ValueError if a message holds something that the model would not see."""
    for message in messages:
        _role(message)
        for block in message.content_blocks:
            if block["type"] not in ("text", "tool_call", "invalid_tool_call"):
                raise ValueError(
                    f"The embedded model reads only text, not a block of type {block['type']!r}."
                )


def to_chat(
    messages: Sequence[BaseMessage], tools: Sequence[Mapping[str, Any]], quote: Quote
) -> list[dict[str, str]]:
    """Return the role and text of each message. The system's describes the tools."""
    names = {call["id"]: call["name"] for message in messages for call in _calls(message)}
    chat = []
    for are_results, run in groupby(messages, lambda message: isinstance(message, ToolMessage)):
        each = [{"role": quote(_role(one)), "content": _content(one, names, quote)} for one in run]
        # Many templates insist that the user and the assistant alternate.
        chat += [_joined("user", each)] if are_results else each
    if not tools:
        return chat
    listing = quote("\n".join(map(_json, tools)))
    instructions = {"content": _INSTRUCTIONS.format(tools=listing)}
    own = chat[:1] if chat and chat[0]["role"] == "system" else []
    return [_joined("system", [instructions, *own]), *chat[len(own) :]]


def _content(message: BaseMessage, names: Mapping[str | None, str], quote: Quote) -> str:
    text = quote(str(message.text))
    if isinstance(message, ToolMessage):
        return f"Result of {quote(names.get(message.tool_call_id) or 'the tool')}: {text}"
    if calls := _calls(message):
        listing = _json([{"name": call["name"], "arguments": call["args"]} for call in calls])
        return f"{text}\n{CALLS_START}{quote(listing)}</tool_call>".lstrip()
    return text


def _calls(message: BaseMessage) -> list[Mapping[str, Any]]:
    if isinstance(message, AIMessage):
        return [*message.tool_calls, *message.invalid_tool_calls]
    return []


def _joined(role: str, parts: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {"role": role, "content": "\n\n".join(part["content"] for part in parts)}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _role(message: BaseMessage) -> str:
    if isinstance(message, ChatMessage):
        return message.role
    for kind, role in _ROLES.items():
        if isinstance(message, kind):
            return role
    raise ValueError(f"The embedded model cannot read a {type(message).__name__}.")
