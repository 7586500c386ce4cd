"""Change an agent's messages, and keep them valid for their provider. Each change is a copy."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

M = TypeVar("M", bound=BaseMessage)

_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_STAND_ALONE = ("text", "refusal", "function_call", "tool_call")
_LINKS = ("reasoning", "__openai_function_call_ids__")  # in `output_version="v0"`
_REASONING_KEYS = ("reasoning", "reasoning_content", "reasoning_details")


def text_of(message: BaseMessage) -> str:
    """Return a message's text. Its own property is slow enough to show in a long conversation."""
    return message.content if isinstance(message.content, str) else str(message.text)


def last_reply(messages: Sequence[Any]) -> AIMessage | None:
    """Return the model's last message, whose calls the agent will run."""
    return next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)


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
    """Replace a message's text, and keep its other blocks. Log-probabilities spell the old one."""
    if "logprobs" in message.response_metadata:
        message = stamped(message, {"logprobs": None})
    if isinstance(message.content, str):
        return with_content(message, text)
    others = [b for b in message.content if isinstance(b, dict) and b.get("type") != "text"]
    return with_content(message, [*others, {"type": "text", "text": text}] if text else others)


def with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """Change the ids or arguments of a message's calls, also in the blocks that hold them."""
    changes: dict[str | None, list[ToolCall | None]] = {}
    for old, new in zip(message.tool_calls, calls, strict=True):
        changes.setdefault(old["id"], []).append(None if new is old else new)

    def rewritten(block: Any) -> Any:
        name = "call_id" if "call_id" in block else "id"
        if not (isinstance(block, dict) and changes.get(block.get(name))):
            return block
        if (new := changes[block[name]].pop(0)) is None:
            return block
        args, text = new["args"], json.dumps(new["args"], ensure_ascii=False)
        forms = {"args": args, "input": args, "arguments": text, "partial_json": text}
        return {
            key: forms[key] if key in forms and type(forms[key]) is type(value) else value
            for key, value in (block | {name: new["id"]}).items()
        }

    content = message.content
    content = content if isinstance(content, str) else list(map(rewritten, content))
    return with_content(message, content).model_copy(update={"tool_calls": calls})


def in_order(messages: Sequence[M]) -> list[M]:
    """Put each tool's result straight after the reply that called it, as providers demand."""
    ordered: list[M] = []
    place = 0
    for message in messages:
        if message.type == "tool" and place:
            ordered.insert(place, message)
            place += 1
        else:
            ordered.append(message)
            place = len(ordered) if message.type == "ai" else place
    return ordered


def unsigned(message: M, intact: int = 0) -> M:
    """Return a reply that its provider will accept although it, or what led to it, has changed.

    Claude signs its thinking over the system prompt, the tools and all that came before. OpenAI
    links a reasoning item and the next item by their ids. Both accept a reply without these.
    Gemini's signature on a call is required and outlives any change, so it stays.

    Args:
        message: Any message. Only the model's own are changed.
        intact: How many of its first blocks still follow exactly what they followed at first.
    """
    if not isinstance(message, AIMessage):
        return message
    metadata = dict(message.response_metadata)
    if str(metadata.get("id")).startswith("resp_"):  # it stands for OpenAI's copy of the history
        del metadata["id"]
    extras = {key: value for key, value in message.additional_kwargs.items() if key not in _LINKS}
    content = message.content
    return message.model_copy(
        update={
            "content": content if isinstance(content, str) else _unsigned_blocks(content, intact),
            "response_metadata": metadata,
            "additional_kwargs": extras,
        }
    )


def without_reasoning(message: M) -> M:
    """Return a message as a user may see it. Reasoning can quote whatever the model was sent."""
    blocks = [] if isinstance(message.content, str) else message.content
    has_keys = not message.additional_kwargs.keys().isdisjoint(_REASONING_KEYS)
    if not (has_keys or any(_kind(block) in _REASONING for block in blocks)):
        return message
    bare = unsigned(message)
    extras = {k: v for k, v in bare.additional_kwargs.items() if k not in _REASONING_KEYS}
    # OpenRouter keeps Gemini's signatures here.
    details = message.additional_kwargs.get("reasoning_details", ())
    if sealed := [each for each in details if each.get("type") == "reasoning.encrypted"]:
        extras["reasoning_details"] = sealed
    return bare.model_copy(update={"additional_kwargs": extras})


def _unsigned_blocks(blocks: list[Any], intact: int) -> list[Any]:
    kept = []
    for at, block in enumerate(blocks):
        if _kind(block) not in _REASONING:
            kept.append(_unlinked(block))
        elif str(block.get("id")).startswith("rs_"):
            following = (kind for kind in map(_kind, blocks[at:]) if kind not in _REASONING)
            # The item of a provider's own tool cannot go without its id, and so needs this one.
            if next(following, "text") not in _STAND_ALONE:
                kept.append({k: v for k, v in block.items() if k != "reasoning"} | {"summary": []})
        elif at < intact:
            kept.append(block)
    return kept


def _unlinked(block: Any) -> Any:
    if isinstance(block, str) or _kind(block) not in _STAND_ALONE:
        return block
    if block["type"] == "tool_call":  # LangChain's standard block, whose `id` is the call's
        extras = {key: value for key, value in block.get("extras", {}).items() if key != "item_id"}
        return {**block, "extras": extras} if "extras" in block else block
    return {key: value for key, value in block.items() if key != "id"}


def _kind(block: Any) -> Any:
    if isinstance(block, str):
        return "text"
    return _kind(block["value"]) if block.get("type") == "non_standard" else block.get("type")
