"""Replies as OpenAI and Anthropic stream them, a word at a time."""

import json
import re
from uuid import uuid4

from tests.provider_server import Reply


def as_asked(provider, body, reply):
    """Return a reply as a stream, if the request wants one. It reports the same usage."""
    if not body.get("stream"):
        return reply
    words = re.findall(r"\s*\S+", reply.text)
    events = {"openai": _openai, "anthropic": _anthropic}[provider](words, reply, body["model"])
    return Reply(raw="".join(events).encode(), headers={"Content-Type": "text/event-stream"})


def _openai(words, reply, model):
    def event(choices, **more):
        return f"data: {json.dumps({'id': 'c', 'model': model, 'choices': choices, **more})}\n\n"

    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in words)]
    for index, (name, args) in enumerate(reply.calls):
        function = {"name": name, "arguments": json.dumps(args)}
        deltas.append({"tool_calls": [{"index": index, "id": uuid4().hex, "function": function}]})
    yield from (event([{"index": 0, "delta": delta}]) for delta in deltas)
    yield event([{"index": 0, "delta": {}, "finish_reason": reply.finish}])
    yield event([], usage={"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15})
    yield "data: [DONE]\n\n"


def _anthropic(words, reply, model):
    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": w} for w in words])]
    for name, args in reply.calls:
        use = {"type": "tool_use", "id": uuid4().hex, "name": name, "input": {}}
        blocks.append((use, [{"type": "input_json_delta", "partial_json": json.dumps(args)}]))
    usage = {"input_tokens": 10, "output_tokens": 5}
    head = {"id": "m", "type": "message", "role": "assistant", "model": model, "content": []}
    yield event("message_start", message={**head, "usage": usage})
    for index, (block, deltas) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=block)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    reason = {"stop": "end_turn", "length": "max_tokens"}[reply.finish]
    yield event("message_delta", delta={"stop_reason": reason}, usage=usage)
    yield event("message_stop")
