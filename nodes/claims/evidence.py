"""What an answer may rest on: the context, what tools have returned, and the system's own word."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from howsure._question import Question
from howsure.nodes.claims.provider_results import provider_results

_LONGEST_ASIDE = 2_000  # characters


class Passage(NamedTuple):
    """A piece of evidence.

    Attributes:
        text: All of it, exactly as it was given.
        shown: The part of it that a judge reads in one call.
        origin: What the judge is told of where it comes from.
        is_failure: Whether it is a tool's error, which shows only that the tool failed.
    """

    text: str
    shown: str
    origin: str = ""
    is_failure: bool = False

    @classmethod
    def of(cls, text: str, origin: str = "", *, is_failure: bool = False) -> "Passage":
        """Return a passage that is shown whole."""
        return cls(text, text, origin, is_failure)


def evidence_of(question: Question) -> list[Passage]:
    """Return a question's evidence. What the user and the assistant have said is none.

    A tool that failed, or found nothing, counts. Without it the answer would be checked against
    samples, which may all say that the tool worked.
    """
    messages = [] if isinstance(question.question, str) else question.question
    texts = dict.fromkeys([*question.context, *provider_results(messages)])
    found = [*map(Passage.of, texts), *(result for _, result in _tool_results(messages))]
    systems = (str(m.text) for m in messages if isinstance(m, SystemMessage) and m.text.strip())
    return found and [*(Passage.of(text, "the system message") for text in systems), *found]


def references(messages: Sequence[BaseMessage]) -> dict[str, str]:
    """Return, by its text, where in a conversation each passage is."""
    return {
        **{str(m.text): "system" for m in messages if isinstance(m, SystemMessage)},
        **{text: f"message:{m.id}" for m in messages for text in provider_results([m])},
        **{result.text: f"tool:{id}" for id, result in _tool_results(messages)},
    }


def quoted(value: Any) -> str:
    """Return a value as JSON on one line, so that none of it can pass for a line of a prompt."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def aside(text: str) -> str:
    """Shorten a text that is shown only to make sense of the sentences."""
    half = _LONGEST_ASIDE // 2
    return text if len(text) <= _LONGEST_ASIDE else f"{text[:half]} [...] {text[-half:]}"


def _tool_results(messages: Sequence[BaseMessage]) -> Iterator[tuple[str | None, Passage]]:
    """Yield each result with the id of its call."""
    calls: dict[str | None, str] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            calls |= {c["id"]: quoted({c["name"]: c["args"]}) for c in message.tool_calls}
        elif isinstance(message, ToolMessage):
            call = calls.get(message.tool_call_id) or quoted(message.name or "unnamed")
            yield message.tool_call_id, _result(call, message.content, message.status == "error")
        elif not isinstance(message.content, str):  # Anthropic's own form of a result
            for block in message.content:
                if isinstance(block, dict) and block.get("type") == "tool_result":
                    call = calls.get(id := block.get("tool_use_id")) or quoted("unnamed")
                    yield id, _result(call, block.get("content"), bool(block.get("is_error")))


def _result(call: str, content: Any, has_failed: bool) -> Passage:
    origin = f"the {'error' if has_failed else 'result'} of the tool call {call}"
    return Passage.of("\n".join(_texts(content)), origin, is_failure=has_failed)


def _texts(content: Any) -> Iterator[str]:
    """Yield what content blocks hold as text or data. An image or a sound supports nothing."""
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        yield from (text for block in content for text in _texts(block))
    elif isinstance(content, dict) and ("json" in content or "type" not in content):
        yield quoted(content.get("json", content))
    elif isinstance(content, dict):
        yield from _texts(content.get("text") or content.get("content"))
