"""Compare the CPU time and the checkpoints of a gated chat with the same chat ungated.

The models are scripted and reply at once, so all of the time is LangGraph's and howsure's.
"""

import argparse
import asyncio
import time

from langchain.agents import create_agent
from langchain_core.messages import convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.chat import SYSTEM, issue_refund, look_up_order
from howsure import ConfidenceMiddleware
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call, verdicts

REPLY = "Your order was sent on Monday. It should reach you on Thursday."
GATES = {
    "No gate": list,
    "`FakeEstimator`": lambda: [ConfidenceMiddleware(FakeEstimator(1.0))],
    "`FakeEstimator`, and a gated tool": lambda: [
        ConfidenceMiddleware(FakeEstimator(1.0), tools=["issue_refund"])
    ],
    "The default, `claims`": lambda: [ConfidenceMiddleware()],
}


def script(call):
    """Look the order up, and then answer."""
    return tool_call("look_up_order", order=7) if call.messages[-1].type == "human" else REPLY


def measure(middleware: list, turns: int, *, is_async: bool) -> tuple[float, int]:
    """Return the CPU seconds of one chat, and the bytes of its checkpoints."""
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    agent = create_agent(
        ScriptedChatModel(verdicts(otherwise=script)),
        [look_up_order, issue_refund],
        system_prompt=SYSTEM,
        middleware=middleware,
        checkpointer=saver,
    )
    inputs = [{"messages": f"Where is order 7? I am asking for time {n}."} for n in range(turns)]

    async def chat():
        return [await agent.ainvoke(each, config) for each in inputs]

    started = time.process_time()
    results = asyncio.run(chat()) if is_async else [agent.invoke(each, config) for each in inputs]
    seconds = time.process_time() - started
    if any(result["messages"][-1].text != REPLY for result in results):
        raise RuntimeError("a reply was held, so the figures would mislead")
    return seconds, _size([saver.storage, saver.writes, saver.blobs])


def long_turn(middleware: list, messages: int) -> float:
    """Return the CPU seconds of one turn at the end of a long conversation."""
    scripted = {"Reply in exactly": f"Answer: {REPLY}\nConfidence: 95%", "": REPLY}
    history = [("user", "Where is order 7? It is urgent."), ("assistant", REPLY)] * (messages // 2)
    agent = create_agent(ScriptedChatModel(scripted), system_prompt=SYSTEM, middleware=middleware)
    given = {"messages": convert_to_messages([*history, ("user", "And now?")])}
    agent.invoke(given)
    started = time.process_time()
    reply = agent.invoke(given)["messages"][-1]
    seconds = time.process_time() - started
    if reply.text != REPLY:
        raise RuntimeError("the reply was held, so the figure would mislead")
    return seconds


def _size(stored) -> int:
    if isinstance(stored, dict | list | tuple):
        return sum(map(_size, stored.values() if isinstance(stored, dict) else stored))
    return len(stored) if isinstance(stored, bytes) else 0


def main() -> None:
    """Print each gate's ratios. The gates take turns, and the best time of each counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    runs = {(name, is_async): [] for name in GATES for is_async in (False, True)}
    for name, is_async in [*runs] * options.repeats:
        runs[name, is_async].append(measure(GATES[name](), options.turns, is_async=is_async))
    best = {key: min(own) for key, own in runs.items()}
    print("| Gate | CPU, sync | CPU, async | Checkpoints |\n|---|--:|--:|--:|")
    for name in list(GATES)[1:]:
        cpu = [f"{best[name, own][0] / best['No gate', own][0]:.2f}" for own in (False, True)]
        size = best[name, False][1] / best["No gate", False][1]
        print(f"| {name} | {' | '.join(cpu)} | {size:.2f} |")
    print("\n| Messages | CPU of a turn with `support` |\n|--:|--:|")
    for messages in (100, 1000):
        both = [[], [ConfidenceMiddleware(method="support")]]
        times = [[long_turn(each, messages) for each in both] for _ in range(options.repeats)]
        bare, gated = map(min, zip(*times, strict=True))
        print(f"| {messages:,} | {gated / bare:.1f} |")


if __name__ == "__main__":
    main()
