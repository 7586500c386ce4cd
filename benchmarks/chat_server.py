"""An OpenAI-compatible server on loopback that plays a shop's agent, its samples and its judge."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from uuid import uuid4

CHARACTERS = 4  # in a token
PACE = 50  # tokens in the time that the first one takes


class Turn(NamedTuple):
    """What a customer says, the tool that the agent then calls, if any, and its reply."""

    asked: str
    reply: str
    call: tuple[str, dict] | None = None


ORDER = json.dumps(
    {
        "order": 101,
        "items": [{"name": "Steel kettle, 1.7 litres", "quantity": 1, "price": 40.0}],
        "status": "sent",
        "sent_on": "Monday",
        "expected_on": "Thursday",
        "carrier": "the national post",
        "warranty": "Two years from delivery, for faults in parts or workmanship.",
        "returns": "Free within 30 days of delivery, in the original box.",
    }
)
TURNS = {
    "Small talk": Turn("Hi there", "Hello! How can I help you today?"),
    "A grounded reply": Turn(
        "Where is order 101, and can I return it?",
        "Your kettle was sent on Monday with the national post. It is expected on Thursday. "
        "You can return it free within 30 days of delivery, in its original box. "
        "It also has a warranty of two years.",
        ("look_up_order", {"order": 101}),
    ),
    "A gated tool call": Turn(
        "My kettle came broken. Please refund the 40 dollars.",
        "I have refunded $40 to the card that paid for the order.",
        ("issue_refund", {"order": 101, "amount": 40}),
    ),
    "General knowledge": Turn(
        "How do I descale a kettle?",
        "Fill it with equal parts of water and vinegar. Boil the mixture and leave it for an hour. "
        "Then rinse the kettle well, and boil fresh water once before you use it.",
    ),
}


class ChatServer(ThreadingHTTPServer):
    """Keeps the tokens of each request, with those of its reply, in `usage`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.latency, self.usage, self.samples = latency, [], count()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self) -> "ChatServer":
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def reply_to(self, request: dict) -> dict:
        """Agree with the agent. Samples word its reply in two ways, so a judge has to be asked."""
        prompt = "\n".join(str(message["content"]) for message in request["messages"])
        turn = next(turn for turn in TURNS.values() if turn.asked in prompt)
        if numbers := re.findall(r"(?m)^Sentence (\d+) says", prompt):
            verdict = "supported by 1" if "Passage 1" in prompt else "claim"
            if turn is TURNS["General knowledge"] and "online shop" in prompt:
                verdict = "unsupported"  # by the system prompt, so it goes on to samples
            verdict = "filler" if turn is TURNS["Small talk"] else verdict
            return {"content": "\n".join(f"Sentence {number}: {verdict}" for number in numbers)}
        if "\nAnswers:\n" in prompt:
            return {"content": "Answer 2: equivalent to 1"}
        if "Confidence" in prompt:
            answer = turn.reply + " Thank you." * (next(self.samples) % 2)
            return {
                "content": f"Reasoning: That is what was asked.\nAnswer: {answer}\nConfidence: 95%"
            }
        if turn.call and request["messages"][-1]["role"] != "tool":
            function = {"name": turn.call[0], "arguments": json.dumps(turn.call[1])}
            call = {"index": 0, "id": uuid4().hex, "type": "function", "function": function}
            return {"content": "", "tool_calls": [call]}
        return {"content": turn.reply}


class _Handler(BaseHTTPRequestHandler):
    server: ChatServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply, latency = self.server.reply_to(request), self.server.latency
        read = len(json.dumps([request["messages"], request.get("tools", [])])) // CHARACTERS
        text = reply["content"] or json.dumps(reply["tool_calls"][0]["function"])
        written = len(text) // CHARACTERS
        self.server.usage.append(read + written)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        head = {"id": uuid4().hex, "model": request["model"]}
        ending = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
        self.send_response(200)
        kind = "text/event-stream" if request.get("stream") else "application/json"
        self.send_header("Content-Type", kind)
        self.end_headers()
        time.sleep(latency)
        if not request.get("stream"):
            time.sleep(latency * written / PACE)
            choice = {**ending, "message": {"role": "assistant", **reply}}
            self.wfile.write(json.dumps({**head, "choices": [choice], "usage": usage}).encode())
            return
        first, rest = reply["content"][:CHARACTERS], reply["content"][CHARACTERS:]
        self._event({**head, "choices": [{"delta": {"role": "assistant", "content": first}}]})
        time.sleep(latency * written / PACE)
        delta = {**reply, "content": rest}
        self._event({**head, "choices": [{**ending, "delta": delta}], "usage": usage})

    def _event(self, data: dict) -> None:
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *args: object) -> None:
        pass
