"""Assemble the messages of a call. What calls share comes first, so that it can be cached."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from howsure._core.reply_format import INSTRUCTIONS_ID, TAIL_KEY
from howsure._question import Question
from howsure.parsers.types import AnswerType

_REMINDER = "Answer the user's last request, in the form that the instructions lay down."


def build_messages(
    instructions: str, answer_type: AnswerType, *notes: str | None
) -> list[BaseMessage]:
    """Return the instructions, the question, and then any notes, such as a hint."""
    asked = answer_type.question.question
    if isinstance(asked, str):
        # Without an id, each message draws one from the system's random source, which is slow.
        question = HumanMessage(join(statement(answer_type), *notes), id="howsure-question")
        return _with_tail([SystemMessage(instructions, id=INSTRUCTIONS_ID), question], notes)
    turns: list[BaseMessage] = []
    for message in [*asked, SystemMessage(instructions)]:
        if isinstance(message, SystemMessage):
            _add(turns, SystemMessage(message.content))
    for message in asked:
        if not isinstance(message, SystemMessage):
            _add(turns, _without_tools(message))
    _add(turns, HumanMessage(join(_context(answer_type), answer_type.details(), *notes, _REMINDER)))
    return _with_tail(turns, [*notes, _REMINDER])


def with_note(messages: Sequence[BaseMessage], *paragraphs: str) -> list[BaseMessage]:
    """Return the messages with more text at the end of the user's last."""
    turns = list(messages)
    _add(turns, HumanMessage(join(*paragraphs)))
    return turns


def statement(answer_type: AnswerType) -> str:
    """Return a question as text, with its context and its options."""
    return join(
        _context(answer_type),
        f"Question: {answer_type.question.text}\n{answer_type.details()}".rstrip("\n"),
    )


def last_request(question: Question) -> str:
    """Return the question's text; of a conversation, the user's last words."""
    asked = question.question
    if isinstance(asked, str):
        return asked
    return next((m.text for m in reversed(asked) if isinstance(m, HumanMessage)), asked[-1].text)


def join(*paragraphs: str | None) -> str:
    """Join the paragraphs that are not empty."""
    return "\n\n".join(filter(None, paragraphs))


def _with_tail(turns: list[BaseMessage], notes: Sequence[str | None]) -> list[BaseMessage]:
    """Note where the calls for one question begin to differ. No client sends this."""
    turns[-1].response_metadata[TAIL_KEY] = sum(len(f"\n\n{note}") for note in notes if note)
    return turns


def _context(answer_type: AnswerType) -> str:
    passages = answer_type.question.context
    return f"Context:\n{join(*passages)}" if passages else ""


def _without_tools(message: BaseMessage) -> BaseMessage:
    """Retell tool calls and results as plain turns. Samples have no tools, so none runs again."""
    if isinstance(message, AIMessage):
        calls = (
            f"I called the tool {call['name']} with {json.dumps(call['args'], default=str)}."
            for call in message.tool_calls
        )
        return AIMessage(join(message.text, *calls) or "(no reply)")
    if isinstance(message, ToolMessage):
        verb = "failed" if message.status == "error" else "returned"
        heading = " ".join(filter(None, ["The tool", message.name, f"{verb}:"]))
        return HumanMessage(_concatenate(heading, message.content))
    if isinstance(message.content, str):
        return HumanMessage(message.content)
    return HumanMessage([part for block in message.content for part in _unpacked(block)])


def _unpacked(block: str | dict[str, Any]) -> list[Any]:
    """Open a result in Anthropic's own form, which its API takes only after the matching call."""
    if isinstance(block, dict) and block.get("type") == "tool_result":
        heading = [f"The tool {'failed' if block.get('is_error') else 'returned'}:"]
        return list(_concatenate(heading, block.get("content") or []))
    return [block]


def _add(turns: list[BaseMessage], message: BaseMessage) -> None:
    """Append a message, merged with one of the same role: some models need turns to alternate."""
    if turns and turns[-1].type == message.type:
        message = type(message)(content=_concatenate(turns.pop().content, message.content))
    turns.append(message)


def _concatenate(first: str | list[Any], second: str | list[Any]) -> str | list[Any]:
    if isinstance(first, str) and isinstance(second, str):
        return join(first, second)
    blocks = [[part] if isinstance(part, str) else part for part in (first, second)]
    return [
        {"type": "text", "text": block} if isinstance(block, str) else block
        for block in [*blocks[0], *blocks[1]]
        if block
    ]
