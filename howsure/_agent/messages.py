"""Small changes to an agent's messages. Each returns a copy."""

import json
from itertools import takewhile
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from howsure._core.conversation import unsigned
from howsure.nodes.gate.cases import Case

M = TypeVar("M", bound=BaseMessage)


def last_reply(messages: list[Any]) -> AIMessage | None:
    """Return the model's last message, whose calls the agent will run."""
    return next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)


def stamp_of(case: Case, outcome: str | None) -> dict[str, Any]:
    """Return the metadata that says how a case went."""
    stamp = {"confidence": case["estimate"]["confidence"], "outcome": outcome}
    if outcome == "queued":
        stamp["review_id"] = case["id"]
    if (calibrated := case["estimate"]["calibrated_confidence"]) is not None:
        stamp["calibrated_confidence"] = calibrated
    return stamp


def stamp_on(message: BaseMessage) -> dict[str, Any]:
    """Return what the gate has added to a message's metadata."""
    names = ("confidence", "outcome", "calibrated_confidence", "review_id", "claims")
    metadata = message.response_metadata
    return {name: metadata[name] for name in names if name in metadata and "outcome" in metadata}


def stamped(message: M, stamp: dict[str, Any]) -> M:
    """Add to a message's metadata."""
    return message.model_copy(update={"response_metadata": {**message.response_metadata, **stamp}})


def with_content(message: M, content: str | list[Any]) -> M:
    """Replace a message's content. Every change goes through here, so that history stays valid."""
    if content == message.content:
        return message
    same = takewhile(lambda pair: pair[0] == pair[1], zip(content, message.content, strict=False))
    return unsigned(message.model_copy(update={"content": content}), intact=len(list(same)))


def with_text(message: M, text: str) -> M:
    """Replace a message's text, and keep its other blocks."""
    if isinstance(message.content, str):
        return with_content(message, text)
    others = [b for b in message.content if isinstance(b, dict) and b.get("type") != "text"]
    return with_content(message, [*others, {"type": "text", "text": text}] if text else others)


def with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """Change the arguments of a message's calls, also in the blocks that some clients send back."""
    changed = {
        new["id"]: new["args"]
        for old, new in zip(message.tool_calls, calls, strict=True)
        if new is not old
    }

    def rewritten(block: Any) -> Any:
        id = isinstance(block, dict) and block.get("call_id", block.get("id"))
        if not id or id not in changed:
            return block
        args, text = changed[id], json.dumps(changed[id], ensure_ascii=False)
        forms = {"args": args, "input": args, "arguments": text, "partial_json": text}
        return {
            key: forms[key] if key in forms and type(forms[key]) is type(value) else value
            for key, value in block.items()
        }

    content = message.content
    content = content if isinstance(content, str) else list(map(rewritten, content))
    return with_content(message, content).model_copy(update={"tool_calls": calls})
