"""Count the calls and tokens of a chat's turns, and time their first token, against a mock."""

import argparse
import asyncio
import time
from statistics import median

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.chat_server import ORDER, TURNS, ChatServer
from howsure import ConfidenceMiddleware

SYSTEM = (
    "You are the assistant of an online shop for kitchen goods. Answer customers politely and "
    "briefly, in their own language. Look an order up before you say anything about it, and never "
    "guess a date or a price. You may refund an order that has not arrived or came damaged, up to "
    "what was paid for it. For anything else, send the customer to the support team."
)
GATES = {
    "No gate": None,
    "The default": {},
    '`method="support"`': {"method": "support"},
    '`stream=True, on_low="flag"`': {"stream": True, "on_low": "flag"},
    "`answers=False, stream=True`": {"answers": False, "stream": True},
}


def look_up_order(order: int) -> str:
    """Return what is known about an order."""
    return ORDER


def issue_refund(order: int, amount: float) -> str:
    """Refund an amount in dollars for an order."""
    return f"Refunded ${amount:g} for order {order} to the card that paid for it."


async def measure(server: ChatServer, agent, turn: str) -> tuple[int, int, float]:
    """Return the calls and tokens that the server counts, and the seconds to the first text."""
    server.usage.clear()
    config = {"configurable": {"thread_id": str(time.time_ns())}}
    started, first = time.perf_counter(), None
    stream = agent.astream({"messages": TURNS[turn].asked}, config, stream_mode="messages")
    async for message, _ in stream:
        if first is None and message.type != "tool" and message.text:
            first = time.perf_counter() - started
    reply = (await agent.aget_state(config)).values["messages"][-1]
    if reply.text != TURNS[turn].reply or reply.response_metadata.get("outcome") == "flagged":
        raise RuntimeError(f"{turn} did not pass, so its figures would mislead: {reply!r}")
    return len(server.usage), sum(server.usage), first


async def compare(server: ChatServer, repeats: int) -> None:
    """Print a row for each turn and gate. The gates take turns, so that noise falls on all."""
    model = ChatOpenAI(model="mock", base_url=server.url, api_key="none", stream_usage=True)
    agents = {
        name: create_agent(
            model,
            [look_up_order, issue_refund],
            system_prompt=SYSTEM,
            middleware=[] if own is None else [ConfidenceMiddleware(tools=["issue_refund"], **own)],
            checkpointer=InMemorySaver(),
        )
        for name, own in GATES.items()
    }
    print("| Turn | Gate | Calls | Tokens | First token |\n|---|---|--:|--:|--:|")
    for turn in TURNS:
        runs = {name: [] for name in agents}
        for name, agent in [*agents.items()] * repeats:
            runs[name].append(await measure(server, agent, turn))
        figures = {name: [*map(median, zip(*own, strict=True))] for name, own in runs.items()}
        _, bare_tokens, bare_wait = figures["No gate"]
        for place, (name, (calls, tokens, wait)) in enumerate(figures.items()):
            print(
                f"| {'' if place else turn} | {name} | {calls:g} "
                f"| {tokens:,.0f} ({tokens / bare_tokens:.1f}) "
                f"| {wait:.1f} s ({wait / bare_wait:.1f}) |",
                flush=True,
            )


def main() -> None:
    """Start the server, and compare the gates. Ratios to the bare agent are in brackets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=2.0, help="seconds to a first token")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with ChatServer(options.latency) as server:
        asyncio.run(compare(server, options.repeats))


if __name__ == "__main__":
    main()
