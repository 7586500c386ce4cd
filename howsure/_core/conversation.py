"""Take the reply that is to be scored out of a conversation."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue

from howsure._core.finish import bad_finish
from howsure._core.tools import calls_of


def _messages(value: Any) -> list[BaseMessage]:
    if not isinstance(value, PromptValue | BaseMessage | list | tuple):
        raise ValueError(f"a question is text or a list of messages, not {type(value).__name__}")
    try:
        return convert_to_messages([value] if isinstance(value, BaseMessage) else value)
    except NotImplementedError as error:
        raise ValueError(f"the question holds something that is not a message: {error}") from None


def split_calls(value: Any, answer: Any) -> tuple[list[BaseMessage], Any]:
    """Part a conversation from the turn that is scored: its closing reply, or else `answer`."""
    messages = _messages(value)
    if not (messages and isinstance(last := messages[-1], AIMessage)):
        return messages, answer
    if answer is not None:
        return messages[:-1] if last.tool_calls else messages, answer
    _check_whole(last, "unreadable" if last.invalid_tool_calls else None)
    return messages[:-1], calls_of(last)


def split_conversation(value: Any) -> tuple[list[BaseMessage], AIMessage | None]:
    """Part a conversation from its closing reply, which samples would otherwise copy."""
    messages, reply = _messages(value), None
    while messages and isinstance(last := messages[-1], AIMessage) and not last.tool_calls:
        reply = reply or last
        messages.pop()
    return messages, reply


def whole_text(reply: AIMessage) -> str:
    """Return the text of a closing reply, unless that is empty or did not end well."""
    _check_whole(reply, None if reply.text.strip() else "empty")
    return str(reply.text)


def _check_whole(reply: AIMessage, known: str | None) -> None:
    if fault := bad_finish(reply) or known:
        reason = fault.replace("_", " ")
        raise ValueError(f"the conversation's last reply is {reason}, so it cannot be scored")
