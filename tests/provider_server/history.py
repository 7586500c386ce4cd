"""What providers demand of the reasoning that is sent back to them.

Anthropic ("Preserved thinking" in its docs): a thinking block is bound to the system prompt, the
tools and all content before it. Blocks may be left out from the start or the end, but not between
others. Cache markers do not count.

OpenAI's Responses API (its error messages, as users report them): a reasoning item must be
followed by the item that followed it, and an item that has its id needs the reasoning of its reply.

Gemini ("Thought signatures" in its docs): since the user's last text, the first call of each step
needs its signature. The placeholder that skips this check is refused here, so a lost one shows.
"""

import json
from base64 import b64encode, urlsafe_b64decode
from uuid import uuid4


class History:
    """Signs replies, and finds the faults in requests that bring them back."""

    def __init__(self):
        self._thinking, self._following, self._reasoning, self._signatures = {}, {}, {}, set()

    def sign(self, payload, body, thinking):
        """Add reasoning to the payload of a reply. Empty text beside calls is left out."""
        if "output" in payload:
            self._link_items(payload, thinking)
        elif "candidates" in payload:
            self._sign_parts(payload, thinking)
        else:
            self._sign_thinking(payload, body, thinking)

    def fault_in(self, body):
        """Return why a provider would refuse a request, if it would."""
        if isinstance(body.get("input"), list):
            return self._fault_in_items(body["input"])
        if "contents" in body:
            return self._fault_in_parts(body["contents"])
        return self._fault_in_thinking(body) if self._thinking else None

    def _link_items(self, payload, thinking):
        items = [i for i in payload["output"] if "call_id" in i or i["content"][0].get("text")]
        id = f"rs_{uuid4().hex}"
        for item in items:
            item["id"] = f"{'fc' if 'call_id' in item else 'msg'}_{uuid4().hex}"
            self._reasoning[item["id"]] = id
        self._following[id] = items[0]["id"]
        summary = [{"type": "summary_text", "text": thinking}]
        payload["id"] = f"resp_{payload['id']}"
        payload["output"] = [{"type": "reasoning", "id": id, "summary": summary}, *items]

    def _fault_in_items(self, items):
        seen = set()
        for item, after in zip(items, [*items[1:], {}], strict=False):
            seen.add(id := item.get("id"))
            start = f"Item '{id}' of type '{item.get('type')}' was provided without its required"
            if id in self._following and after.get("id") != self._following[id]:
                return f"{start} following item."
            if id in self._reasoning and self._reasoning[id] not in seen:
                return f"{start} 'reasoning' item."
        return None

    def _sign_thinking(self, payload, body, thinking):
        blocks, signature = list(_blocks(body)), uuid4().hex
        earlier = [block["signature"] for _, block in blocks if block["type"] == "thinking"]
        self._thinking[signature] = (_prefix(body, blocks), earlier[-1:], thinking)
        said = [block for block in payload["content"] if block.get("text") != ""]
        block = {"type": "thinking", "thinking": thinking, "signature": signature}
        payload["content"] = [block, *said]

    def _fault_in_thinking(self, body):
        blocks, previous = list(_blocks(body)), []
        for at, (_, block) in enumerate(blocks):
            if block["type"] == "thinking":
                prefix, before, text = self._thinking.get(block["signature"], (None, None, None))
                is_intact = (prefix, text) == (_prefix(body, blocks[:at]), block["thinking"])
                if not is_intact or previous not in ([], before):
                    return "Invalid `signature` in `thinking` block: a different conversation."
                previous = [block["signature"]]
        return None

    def _sign_parts(self, payload, thinking):
        for candidate in payload["candidates"]:
            parts = [part for part in candidate["content"]["parts"] if part.get("text") != ""]
            self._signatures.add(signature := uuid4().bytes)
            signed = next((part for part in parts if "functionCall" in part), parts[-1])
            signed["thoughtSignature"] = b64encode(signature).decode()
            candidate["content"]["parts"] = [{"text": thinking, "thought": True}, *parts]

    def _fault_in_parts(self, contents):
        for content in reversed(contents if self._signatures else []):
            if content["role"] == "user" and any("text" in part for part in content["parts"]):
                break
            first = next((part for part in content["parts"] if "functionCall" in part), None)
            if (
                first
                and urlsafe_b64decode(first.get("thoughtSignature", "")) not in self._signatures
            ):
                return "Function call is missing a thought_signature in functionCall parts."
        return None


def as_events(payload):
    """Return a signed reply of the Responses API or of Anthropic as its stream."""
    events = _item_events(payload) if "output" in payload else _block_events(payload)
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def _item_events(payload):
    yield {"type": "response.created", "response": {**payload, "output": []}}
    for index, item in enumerate(payload["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        blank = {
            key: type(item[key])() for key in item.keys() & {"summary", "content", "arguments"}
        }
        yield {"type": "response.output_item.added", "item": item | blank, **at}
        if item["type"] == "reasoning":
            part, at = item["summary"][0], {**at, "summary_index": 0}
            yield {"type": "response.reasoning_summary_part.added", "part": part, **at}
            yield {"type": "response.reasoning_summary_text.delta", "delta": part["text"], **at}
        elif item["type"] == "message":
            text, at = item["content"][0]["text"], {**at, "content_index": 0}
            yield {"type": "response.output_text.delta", "delta": text, **at}
            yield {"type": "response.output_text.done", "text": text, **at}
        else:
            delta = item["arguments"]
            yield {"type": "response.function_call_arguments.delta", "delta": delta, **at}
        yield {"type": "response.output_item.done", "item": item, **at}
    yield {"type": "response.completed", "response": payload}


def _block_events(payload):
    yield {"type": "message_start", "message": {**payload, "content": [], "stop_reason": None}}
    for index, block in enumerate(payload["content"]):
        keys = [key for key in ("thinking", "signature", "text", "input") if key in block]
        blank = block | {key: type(block[key])() for key in keys}
        yield {"type": "content_block_start", "index": index, "content_block": blank}
        for key in keys:
            delta = {"type": f"{key}_delta", key: block[key]}
            if key == "input":
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block[key])}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": payload["stop_reason"]}
    yield {"type": "message_delta", "delta": end, "usage": payload["usage"]}
    yield {"type": "message_stop"}


def _blocks(body):
    for message in [{"role": "system", "content": body.get("system")}, *body["messages"]]:
        content = message["content"] or []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield message["role"], _unmarked(block)


def _prefix(body, blocks):
    said = [(role, block) for role, block in blocks if block["type"] != "thinking"]
    return json.dumps([list(map(_unmarked, body.get("tools", []))), said], sort_keys=True)


def _unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"}
