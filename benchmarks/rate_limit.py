"""A batch through a gate, against a loopback server that limits the rate and answers rightly."""

import argparse
import asyncio
import multiprocessing
import time
from multiprocessing.connection import Connection
from typing import Any

import httpx
from langchain_openai import ChatOpenAI

from benchmarks.rate_rules import HINTS, RULES
from benchmarks.speed_server import Server
from howsure import create_estimator, create_gate

LATENCY = 0.2


class LimitedServer(Server):
    """Answers 429 past its limit, whose clock starts with the first request."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(LATENCY, failing=0)
        self.limit = RULES[options.rule](options.rate, options.size)
        self.hint = HINTS[options.retry_after]
        self.began = 0.0

    async def complete(self, request: dict) -> tuple[int, dict]:
        """Refuse a request, or else answer it."""
        self.began = self.began or time.monotonic()
        if wait := self.limit.wait(time.monotonic() - self.began):
            self.counts["refused"] += 1
            return 429, {"error": {"message": "Rate limit reached"}, "retry-after": self.hint(wait)}
        return await super().complete(request)


def serve(options: argparse.Namespace, parent: Connection) -> None:
    """Send the port, and serve until stopped."""

    async def forever() -> None:
        handler = LimitedServer(options).serve
        server = await asyncio.start_server(handler, "127.0.0.1", 0, backlog=4096)
        parent.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(forever())


def measure(options: argparse.Namespace, mode: str) -> str:
    """Return a row of the table. The client keeps its default retries."""
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(options, theirs))
    server.start()
    try:
        url = f"http://127.0.0.1:{ours.recv()}"
        model = ChatOpenAI(model="mock", base_url=url, api_key="mock")
        gate = create_gate(create_estimator(model), on_low="flag")
        questions = [f"What is the capital of France? ({n})" for n in range(options.questions)]
        began = time.monotonic()
        results: list[Any] = (
            gate.batch(questions) if mode == "sync" else asyncio.run(gate.abatch(questions))
        )
        seconds = time.monotonic() - began
        refused = httpx.get(url).json().get("refused", 0)
    finally:
        server.terminate()
    calls = 6 * options.questions
    kept = sum(not s["fault"] for result in results for s in result["estimate"]["samples"])
    doubted = sum(result["outcome"] != "accepted" for result in results)
    least = RULES[options.rule](options.rate, options.size).least(calls) + LATENCY
    took = f"{seconds:.0f} s ({seconds / least:.2f})"
    return f"| {mode} | {took} | {refused} | {calls - kept} of {calls} | {doubted} |"


def main() -> None:
    """Print the time against the least that the limit allows, and what was lost."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument("--rule", choices=RULES, default="bucket")
    parser.add_argument("--rate", type=float, default=8, help="requests a second")
    parser.add_argument("--size", type=float, default=8, help="requests at once")
    parser.add_argument("--retry-after", choices=HINTS, default="seconds")
    options = parser.parse_args()
    print("| | Time | 429s | Samples lost | Answers not accepted |\n|---|--:|--:|--:|--:|")
    for mode in ("sync", "async"):
        print(measure(options, mode), flush=True)


if __name__ == "__main__":
    main()
