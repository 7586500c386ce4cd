"""What the tools that a provider ran have found. It comes inside the model's own replies."""

from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from howsure._core.display import as_text


def provider_results(messages: Iterable[BaseMessage]) -> list[str]:
    """Return each result, and each passage that was cited from one, as text."""
    # Plain text has no blocks, and asking a message for them is slow.
    replies = (m for m in messages if isinstance(m, AIMessage) and not _is_plain(m))
    found = (text for reply in replies for b in reply.content_blocks for text in _results(b))
    return list(dict.fromkeys(found))


def _is_plain(reply: AIMessage) -> bool:
    return isinstance(reply.content, str) and not (
        reply.additional_kwargs.keys() - {"turn_usage", "refusal"}
        or "grounding_metadata" in reply.response_metadata
    )


def _results(block: Any) -> Iterator[str]:
    if block["type"] == "server_tool_result" and (output := block.get("output")):
        yield f"A tool returned: {as_text(_legible(output))}"
    for note in block.get("annotations") or ():
        # A citation with a place in the reply quotes the reply, which no sample may see.
        if note.get("cited_text") and note.get("end_index") is None:
            yield f"{note.get('title') or note.get('url') or 'A source'}: {note['cited_text']}"


def _legible(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _legible(v) for key, v in data.items() if not key.startswith("encrypted_")}
    return list(map(_legible, data)) if isinstance(data, list) else data
