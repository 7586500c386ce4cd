"""Take the reply that is to be scored out of a conversation, and see how it ended."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages, messages_from_dict
from langchain_core.prompt_values import PromptValue

from howsure._core.estimate import Fault
from howsure._core.tools import CallData, calls_of

_WORDS = re.compile(r"(output_)?text|(redacted_)?thinking|reasoning(_?content)?|refusal", re.I)
_ABOUT_CALLS = re.compile(r"(tool|function)_?(calls?|uses?|invocations?)|parts", re.IGNORECASE)
_WRAPPERS = ("function", "function_call", "functionCall", "toolUse")
_ARGUMENTS = ("args", "arguments", "input")
# The provider's own word comes first: LangChain's is "other" for any that it does not know.
_REASON_KEYS = (
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "normalized_finish_reason",
)
_KEYS = (*_REASON_KEYS, "status", "native_finish_reason")
_BAD: dict[Fault, re.Pattern[str]] = {
    "refused": re.compile("refus|filter|safety|recitation|guardrail|prohibit|block|spii"),
    "cut_off": re.compile("length|max_|context|incomplete|error|fail|abort|cancel|malform"),
}
# Every word must be harmless: `tool_calls` is a good ending, and `too_many_tool_calls` is not.
_GOOD = re.compile(
    r"(?:(?:stop|stopp|end|eos|complete?|finish|normal|success|ok|done|null|unknown|tool|function)"
    r"(?:ed|ful|ing)?|reason|turn|of|text|token|sequence|word|criteria|calls?|use|[\W_]"
    r"|natural|string|found|reached|matched|met|hit)+"
)


def to_messages(value: Any) -> list[BaseMessage]:
    """Return a conversation as messages, from LangChain's forms, OpenAI's or Anthropic's."""
    if not isinstance(value, PromptValue | BaseMessage | list | tuple):
        raise ValueError(f"a question is text or a list of messages, not {type(value).__name__}")
    if isinstance(value, PromptValue):
        return value.to_messages()
    given: Any = [value] if isinstance(value, BaseMessage) else value
    try:
        return convert_to_messages(each for message in given for each in _convertible(message))
    except (NotImplementedError, KeyError, TypeError) as error:
        raise ValueError(f"the question holds something that is not a message: {error}") from None


def _convertible(message: Any) -> Iterator[Any]:
    """Yield a logged message in the forms that `convert_to_messages` takes."""
    if not isinstance(message, dict):
        yield message
    elif message.keys() == {"type", "data"}:
        yield from messages_from_dict([message])
    elif message.keys() & {"tool_calls", "function_call"}:
        yield {"content": "", **message}  # OpenAI leaves out that of a reply that only makes calls
    elif uses := _blocks(message, "tool_use"):
        yield {**message, "tool_calls": [{**_call(use), "id": use.get("id")} for use in uses]}
    elif results := _blocks(message, "tool_result"):  # Anthropic has them in the user's message
        for result in results:
            status = "error" if result.get("is_error") else "success"
            content, id = result.get("content", ""), result["tool_use_id"]
            yield {"role": "tool", "content": content, "tool_call_id": id, "status": status}
        if rest := [block for block in message["content"] if block not in results]:
            yield {**message, "content": rest}
    else:
        yield message


def _blocks(message: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    content = message.get("content")
    blocks = content if "role" in message and isinstance(content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def recorded_calls(reply: Any) -> list[CallData]:
    """Return the calls of a reply, of a list of calls or blocks, or of one call, in any form.

    Only words are passed over, so that a call in an unknown form is never taken for no call.

    Raises:
        ValueError: If a part is neither words nor a call that can be read.
    """
    if isinstance(reply, Mapping):
        reply = to_messages([reply])[0] if "role" in reply or reply.get("type") == "ai" else [reply]
    if not isinstance(reply, AIMessage):
        return [_call(part) for part in reply if not _is_words(part)]
    if reply.invalid_tool_calls:
        raise ValueError("the conversation's last reply is unreadable, so it cannot be scored")
    if reply.tool_calls:
        return calls_of(reply)
    parts = [block for block in reply.content if not isinstance(block, str)]
    for name, extra in reply.additional_kwargs.items():
        if extra and _ABOUT_CALLS.fullmatch(name):
            parts += extra if isinstance(extra, list) else [extra]
    return recorded_calls(parts)


def _is_words(part: Any) -> bool:
    """Gemini and Bedrock name a block by its keys, and others by `type`."""
    kinds = ([part["type"]] if "type" in part else part) if isinstance(part, Mapping) else ()
    return bool(kinds) and all(_WORDS.fullmatch(str(kind)) for kind in kinds)


def _call(part: Any) -> CallData:
    call = part if isinstance(part, Mapping) else {}
    call = next((call[key] for key in _WRAPPERS if isinstance(call.get(key), Mapping)), call)
    args = next((call[key] for key in _ARGUMENTS if key in call), None)
    args = json.loads(args) if isinstance(args, str) and args.lstrip()[:1] == "{" else args
    if not (isinstance(call.get("name"), str) and isinstance(args, Mapping)):
        raise ValueError(f"{part!r:.200} is neither text nor a call with a name and arguments")
    return {"name": call["name"], "args": dict(args)}


def split_calls(value: Any, answer: Any) -> tuple[list[BaseMessage], Any]:
    """Part a conversation from the reply that is scored: its closing reply, or else `answer`."""
    messages = to_messages(value)
    if not (messages and isinstance(last := messages[-1], AIMessage)):
        return messages, answer
    if answer is not None:
        makes_calls = last.tool_calls or (not last.invalid_tool_calls and recorded_calls(last))
        return messages[:-1] if makes_calls else messages, answer
    _check_whole(last, None)
    calls = recorded_calls(messages.pop())
    # Some logs give each part of one reply a message of its own.
    while messages and messages[-1].type == "ai" and (earlier := recorded_calls(messages[-1])):
        calls, messages = [*earlier, *calls], messages[:-1]
    return messages, calls


def split_conversation(value: Any) -> tuple[list[BaseMessage], AIMessage | None]:
    """Part a conversation from its closing reply, which samples would otherwise copy."""
    messages, reply = to_messages(value), None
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


def bad_finish(reply: AIMessage, *, must_finish: bool = False) -> Fault | None:
    """Return the fault that a reply's ending shows, if any.

    With `must_finish`, a reply that gives no reason for its end is a stream that broke off.
    """
    metadata = reply.response_metadata
    finish = " ".join(str(metadata[key]) for key in _KEYS if metadata.get(key)).lower()
    for fault, reason in _BAD.items():
        if reason.search(finish):
            return fault
    blocks = reply.content if isinstance(reply.content, list) else []
    refuses = any(isinstance(block, dict) and block.get("type") == "refusal" for block in blocks)
    if refuses or reply.additional_kwargs.get("refusal"):
        return "refused"
    # Providers keep adding reasons for giving up, so one that is not known to be good is a fault.
    given = str(next(filter(None, map(metadata.get, _REASON_KEYS)), "")).lower()
    return "cut_off" if (given or must_finish) and not _GOOD.fullmatch(given) else None
