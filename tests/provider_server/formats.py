"""Write a reply in the protocol that a request's path shows."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from uuid import uuid4

from tests.provider_server import decisions
from tests.provider_server.errors import write_error
from tests.provider_server.requests import offered, sent


@dataclass
class Reply:
    """What to send. A `status` makes `text` an error, with the provider's `code` for it.

    `finish` is stop, length, refusal, or a provider's own word. `raw` is sent in place of the body;
    `drop` closes the connection instead; `choices` is how many replies to give, where the default
    is the number asked for; `calls` are pairs of a tool's name and its arguments. Of the ten input
    tokens, `cached` are read from a prompt cache and `stored` are written to it. With
    `thinking`, the reply has that reasoning, signed or linked as its provider does it.
    """

    text: str = "Answer: B\nConfidence: 80%"
    finish: str = "stop"
    status: int = 200
    code: str | None = None
    usage: bool = True
    raw: bytes | None = None
    drop: bool = False
    choices: int | None = None
    headers: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)
    tokens: list | None = None  # entries in OpenAI's shape, sent only if they are asked for
    id: str | None = None  # by default a new one each time
    cached: int = 0
    stored: int = 0
    thinking: str | None = None
    decide: Callable | None = None  # see `decisions.py`
    version: str | None = None  # the model that a decision names, if not the one asked for


def write(reply, body, path):
    """Return the body and the headers of a response."""
    words = re.split("[/:]", path.partition("?")[0].strip("/"))
    if words[-1] == "decisions":
        return decisions.write(reply, body)
    protocol, writer = _WRITERS[words[-1]]
    if reply.status != 200:
        return write_error(reply, words[0] if words[0] in _DIALECTS else protocol)
    if reply.raw is not None:
        return None, {}
    reply = replace(reply, id=reply.id or uuid4().hex)
    if offered(body) == ["Reply"] and reply.text.startswith("{") and reply.finish == "stop":
        reply = replace(reply, text="", calls=[("Reply", json.loads(reply.text))])
    return writer(reply, body), {"x-amzn-RequestId": reply.id}


def _openai(reply, body):
    refused = reply.finish == "refusal"
    message = {"role": "assistant", "content": "", "refusal" if refused else "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": uuid4().hex,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for name, args in reply.calls
        ]
    finish = {"refusal": "stop", "stop": "tool_calls" if reply.calls else "stop"}
    choice = {"message": message, "finish_reason": finish.get(reply.finish, reply.finish)}
    choice["logprobs"] = {"content": reply.tokens} if body.get("logprobs") else None
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
    return {
        "id": reply.id,
        "object": "chat.completion",
        "created": 0,
        "model": body.get("model") or "gpt-4o",
        "system_fingerprint": None,
        "choices": [{**choice, "index": n} for n in range(reply.choices or body.get("n") or 1)],
        **({"usage": usage} if reply.usage else {}),
    }


def _responses(reply, body):
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    if reply.finish == "refusal":
        part = {"type": "refusal", "refusal": reply.text}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [part]}
    calls = [
        {"type": "function_call", "call_id": uuid4().hex, "name": n, "arguments": json.dumps(args)}
        for n, args in reply.calls
    ]
    reasons = {"stop": None, "refusal": None, "length": "max_output_tokens"}
    reason = reasons.get(reply.finish, reply.finish)
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage["input_tokens_details"] = {"cached_tokens": reply.cached}
    return {
        "id": reply.id,
        "object": "response",
        "created_at": 0,
        "model": body["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [message, *calls],
        "usage": usage if reply.usage else None,
    }


def _anthropic(reply, body):
    if (forced := body.get("tool_choice", {}).get("name")) and not reply.calls:
        reply = replace(reply, text="", calls=[(forced, json.loads(reply.text))])
    uses = [{"type": "tool_use", "id": uuid4().hex, "name": n, "input": a} for n, a in reply.calls]
    usage = {
        "input_tokens": 10 - reply.cached - reply.stored,
        "cache_read_input_tokens": reply.cached,
        "cache_creation_input_tokens": reply.stored,
        "cache_creation": {"ephemeral_5m_input_tokens": reply.stored},
        "output_tokens": 5,
    }
    return {
        "id": reply.id,
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [{"type": "text", "text": reply.text}, *uses],
        "stop_reason": _stop_reason(reply, refusal="refusal"),
        "usage": usage if reply.usage else None,
    }


def _bedrock(reply, body):
    uses = [{"toolUse": {"toolUseId": uuid4().hex, "name": n, "input": a}} for n, a in reply.calls]
    usage = {
        "inputTokens": 10 - reply.cached - reply.stored,
        "cacheReadInputTokens": reply.cached,
        "cacheWriteInputTokens": reply.stored,
        "outputTokens": 5,
        "totalTokens": 15,
    }
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": reply.text}, *uses]}},
        "stopReason": _stop_reason(reply, refusal="content_filtered"),
        "usage": usage if reply.usage else {},
        "metrics": {"latencyMs": 1},
    }


def _stop_reason(reply, refusal):
    stop = "tool_use" if reply.calls else "end_turn"
    reasons = {"stop": stop, "length": "max_tokens", "refusal": refusal}
    return reasons.get(reply.finish, reply.finish)


def _gemini(reply, body):
    calls = [{"functionCall": {"name": name, "args": args}} for name, args in reply.calls]
    reasons = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
    candidate = {
        "content": {"role": "model", "parts": [{"text": reply.text}, *calls]},
        "finishReason": reasons.get(reply.finish, reply.finish),
    }
    count = reply.choices or sent(body, "candidate_count") or 1
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    usage["cachedContentTokenCount"] = reply.cached
    return {
        "responseId": reply.id,
        "modelVersion": "gemini-3.5-flash",
        "candidates": [{**candidate, "index": n} for n in range(count)],
        **({"usageMetadata": usage} if reply.usage else {}),
    }


def _ollama(reply, body):
    calls = [{"function": {"name": name, "arguments": args}} for name, args in reply.calls]
    return {
        "model": body["model"],
        "message": {"role": "assistant", "content": reply.text, "tool_calls": calls},
        "logprobs": reply.tokens if body.get("logprobs") else None,
        "done": True,
        "done_reason": reply.finish,
        **({"prompt_eval_count": 10, "eval_count": 5} if reply.usage else {}),
    }


_WRITERS = {
    "completions": ("openai", _openai),
    "responses": ("openai", _responses),
    "messages": ("anthropic", _anthropic),
    "converse": ("bedrock", _bedrock),
    "generateContent": ("gemini", _gemini),
    "chat": ("ollama", _ollama),
}
_DIALECTS = ("mistral", "openrouter")  # OpenAI's protocol, with errors of their own
