"""Turn what a model returned, or raised, into the record of a call."""

import json
import re
import threading
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage

from howsure._core.conversation import bad_finish
from howsure._core.estimate import Call, Fault, Usage
from howsure._core.serialise import encodable
from howsure._core.tools import calls_of
from howsure._core.validate import MOST_REPLY_CHARACTERS
from howsure._model.caller import SharedCall
from howsure._model.providers import UNKNOWN, Provider

_LONGEST_COINCIDENCE = 200  # characters
_LONGEST_ERROR = 500
_TOKEN_COUNTS = ("input_tokens", "output_tokens", "total_tokens")
# OpenAI's client puts the service tier in front, and others count writes by their lifetime.
_CACHE_COUNTS = {
    "cached_tokens": re.compile("cache_read"),
    "cache_write_tokens": re.compile("cache_creation|ephemeral"),
}
_REMEMBERED = 4096
# An id that looks random is trusted at once. Otherwise a cache that answers all the samples of an
# estimator's first question with one reply would go unseen.
_RANDOM_ID = re.compile(r"(?=.{20})(?:.*?(?:\d[A-Za-z]|[a-z][A-Z])){2}")
_CLOCK_ID = re.compile(r"\D*[12]\d{9}(?:\d{3})?")  # the time, in seconds or milliseconds


def plain_text(reply: AIMessage) -> str:
    """Return a reply's text. Some providers give structured output as a tool call."""
    given = [call["args"] for call in reply.tool_calls if call["name"] == "Reply"]
    return json.dumps(given[-1], ensure_ascii=False) if given else str(reply.text)


def calls_as_json(reply: AIMessage) -> str:
    """Return a reply to a request with tools, as JSON with its `text` and its `calls`."""
    said: dict[str, Any] = {"text": str(reply.text), "calls": calls_of(reply)}
    if reply.invalid_tool_calls:
        said["invalid_calls"] = [[call["name"], call["args"]] for call in reply.invalid_tool_calls]
    return json.dumps(said, ensure_ascii=False, default=str)


def text_and_calls(reply: AIMessage) -> str:
    """Return a reply inside a chain: its text, and then any calls."""
    listed = json.dumps(calls_of(reply), default=str) if reply.tool_calls else ""
    return "\n".join(filter(None, [str(reply.text), listed]))


def record_reply(
    purpose: str,
    reply: Any,
    provider: Provider = UNKNOWN,
    write: Callable[[AIMessage], str] = plain_text,
    *,
    may_be_cached: bool = False,
) -> Call:
    """Record a reply of a model or inside a chain, as the text that `write` makes of it."""
    must_finish = provider.returns_broken_streams and isinstance(reply, AIMessage)
    if not isinstance(reply, AIMessage):
        reply = AIMessage(reply if isinstance(reply, str) else json.dumps(reply, default=str))
    text, tokens = encodable(write(reply)), dict[str, Any](reply.usage_metadata or {})
    fault = bad_finish(reply, must_finish=must_finish)
    if tokens.get("total_cost") == 0 and not may_be_cached:  # LangChain's mark of a cache hit
        fault = "cached"
    elif reply.invalid_tool_calls:
        fault = fault or "unreadable"
    else:
        fault = fault or bad_text(text if reply.tool_calls or reply.text.strip() else "")
    text, error = text[:MOST_REPLY_CHARACTERS], _refusal(reply) if fault == "refused" else None
    return Call(purpose=purpose, text=text, fault=fault, error=error, usage=_usage(tokens))


def record_replies(purpose: str, replies: list[Any]) -> SharedCall:
    """Record the replies to one request. Each repeats the usage of all, so it counts once.

    Long replies that are all the same to the letter are copies of one, and not samples.
    """
    first, *rest = (record_reply(purpose, reply) for reply in replies)
    if len(first.text) > _LONGEST_COINCIDENCE and all(call.text == first.text for call in rest):
        rest = []
    parts = [first, *(call.model_copy(update={"usage": Usage()}) for call in rest)]
    return SharedCall(purpose=purpose, usage=first.usage, parts=parts)


def record_error(purpose: str, error: Exception) -> Call:
    """Record a call that raised."""
    return Call(purpose=purpose, fault="failed", error=describe_error(error))


def bad_text(text: str) -> Fault | None:
    """Return the fault of a text that is blank, or too long to read."""
    if len(text) > MOST_REPLY_CHARACTERS:
        return "too_long"
    return None if text.strip() else "empty"


def describe_error(error: Exception) -> str:
    """Return an error as text that may be stored."""
    return encodable(f"{type(error).__name__}: {error}"[:_LONGEST_ERROR])


def _refusal(reply: AIMessage) -> str | None:
    """Return the category and the explanation that a provider gives for a refusal."""
    metadata = reply.response_metadata
    fields = metadata.get("additionalModelResponseFields") or metadata  # Bedrock's
    details = fields.get("stop_details") or metadata.get("prompt_feedback") or {}
    said = filter(None, map(details.get, ("category", "block_reason", "explanation")))
    return encodable(": ".join(map(str, said))[:_LONGEST_ERROR]) or None


def _usage(tokens: dict[str, Any]) -> Usage:
    counts = {name: tokens.get(name) or 0 for name in _TOKEN_COUNTS}
    if details := tokens.get("input_token_details"):
        for name, kinds in _CACHE_COUNTS.items():
            counts[name] = sum(count or 0 for kind, count in details.items() if kinds.search(kind))
    return Usage(calls=1, **counts)


class Replays:
    """The ids of a model's recent replies.

    Equal texts prove nothing, since a sure model repeats itself. Equal ids do, but some servers
    give every reply the same one. So an id counts once the server has been seen to give another, or
    if it looks random; and no id counts after one has come with two texts. An id that is the time
    never counts, since the samples of one question share it.
    """

    def __init__(self) -> None:
        self._seen: dict[object, dict[str, tuple[int, int | None]]] = {}
        self._untrusted: set[object] = set()
        self._lock = threading.Lock()

    def check(self, call: Call, reply: Any, draw: int | None) -> Call:
        """Return a reply's record, as lost if it is a replay. Greedy calls have no `draw`."""
        metadata = getattr(reply, "response_metadata", {})
        id = metadata.get("id") or metadata.get("ResponseMetadata", {}).get("RequestId")
        model = str(metadata.get("model_name"))
        if call.fault or not isinstance(id, str) or not id or model in self._untrusted:
            return call
        if _CLOCK_ID.fullmatch(id):
            return call
        with self._lock:
            seen = self._seen.setdefault(model, {})
            text, first = seen.setdefault(id, (hash(call.text), draw))
            if len(seen) > _REMEMBERED:
                del seen[next(iter(seen))]
            if text != hash(call.text):
                self._untrusted.add(model)
            elif first != draw and (len(seen) > 1 or _RANDOM_ID.match(id)):
                return call.model_copy(update={"fault": "cached"})
        return call
