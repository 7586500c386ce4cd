"""An OpenAI-compatible server on loopback, with a fixed latency, counters and injected faults."""

import argparse
import asyncio
import json
from collections import Counter
from math import log
from random import Random

REPLY = "Reasoning: It is the capital, and has been for centuries.\nAnswer: Paris\nConfidence: 90%"


def weighed(top: int) -> dict:
    """Return a bare answer with its tokens, each with `top` likely tokens in its place."""

    def entry(token: str, logprob: float) -> dict:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

    others = [entry(f" word{rank}", -8.0 - rank) for rank in range(1, top)]
    tokens = [entry("Answer", 0.0), entry(":", 0.0), entry(" Paris", log(0.9))]
    content = [{**token, "top_logprobs": [token, *others][:top]} for token in tokens]
    message = {"role": "assistant", "content": "Answer: Paris"}
    return {"message": message, "logprobs": {"content": content}}


class Server:
    """`POST` is a chat completion. `GET` returns the counters and resets them."""

    def __init__(self, latency: float, failing: float) -> None:
        self.latency, self.failing = latency, failing
        self.counts: Counter[str] = Counter()
        self.in_flight = 0
        self.random = Random(0)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer the requests of one connection."""
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower():
                if head.startswith("get"):
                    status, payload, self.counts = 200, self.counts, Counter()
                else:
                    length = int(head.partition("content-length:")[2].split()[0])
                    status, payload = await self.complete(
                        json.loads(await reader.readexactly(length))
                    )
                wait = payload.pop("retry-after", None)
                body = json.dumps(payload).encode()
                headers = "" if wait is None else f"retry-after: {wait}\r\n"
                headers += f"content-type: application/json\r\ncontent-length: {len(body)}"
                writer.write(f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n".encode() + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def complete(self, request: dict) -> tuple[int, dict]:
        """Wait, and then reply or fail. A token is counted for every four characters."""
        tokens = sum(len(message["content"]) for message in request["messages"]) // 4
        self.counts.update(requests=1, prompt_tokens=tokens)
        self.in_flight += 1
        self.counts["peak"] = max(self.counts["peak"], self.in_flight)
        await asyncio.sleep(self.latency)
        self.in_flight -= 1
        if self.random.random() < self.failing:
            return 500, {"error": {"message": "injected fault"}}
        choice = {"message": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}
        if request.get("logprobs"):
            choice |= weighed(request.get("top_logprobs") or 0)
        return 200, {
            "id": "c",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": index, **choice} for index in range(request.get("n") or 1)],
            "usage": {
                "prompt_tokens": tokens,
                "completion_tokens": 20,
                "total_tokens": tokens + 20,
            },
        }


async def main() -> None:
    """Print the port, and serve until stopped."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.2)
    parser.add_argument("--failing", type=float, default=0.0, help="the share of 500 replies")
    options = parser.parse_args()
    handler = Server(options.latency, options.failing).serve
    server = await asyncio.start_server(handler, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
