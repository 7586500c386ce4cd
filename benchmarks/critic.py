"""Put the writes of recorded support episodes to a critic, through the tool node."""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph

from howsure import create_tool_node
from tests.provider_server import ProviderServer, Reply

FILE = "writes-tau-airline-gpt4o.jsonl"


def writes(episodes: list[dict]) -> Iterator[tuple[list[BaseMessage], bool]]:
    """Yield each write that its tool accepted, after all that led to it, and if it was right."""
    for episode in episodes:
        messages: list[BaseMessage] = []
        for at, entry in enumerate(episode["messages"]):
            if entry["role"] != "call":
                kind = HumanMessage if entry["role"] == "user" else AIMessage
                messages.append(kind(entry["content"]))
                continue
            call = {"name": entry["name"], "args": entry["args"], "id": f"call_{at}"}
            messages.append(AIMessage("", tool_calls=[call]))
            if "correct" in entry and not entry["failed"]:
                yield list(messages), entry["correct"]
            messages.append(
                ToolMessage(entry["result"], tool_call_id=call["id"], name=call["name"])
            )


def gated(critic, policy: str, names: set[str]):
    """Return a graph of one gated node. No schemas were recorded, so its tools take anything."""
    tools = [
        StructuredTool(name=name, description=name, args_schema={}, func=lambda **_: "Done.")
        for name in names
    ]
    options = {"critic": critic, "samples": 0, "threshold": 0, "on_low": "abstain"}
    node = create_tool_node(None, tools, system_prompt=policy, **options)
    return StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile()


def main() -> None:
    """Print how many right and wrong writes the critic holds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="the critic; by default a mock that allows everything")
    options = parser.parse_args()
    episodes = list(map(json.loads, (options.folder / FILE).read_text("utf-8").splitlines()))
    rows = list(writes(episodes))
    with ExitStack() as stack:
        critic, server = options.model, None
        if critic is None:
            server = stack.enter_context(ProviderServer())
            server.respond = lambda _: Reply("Reasoning: A mock.\nAnswer: yes\nConfidence: 90%")
            critic = server.client("openai")
        names = {messages[-1].tool_calls[0]["name"] for messages, _ in rows}
        graph = gated(critic, episodes[0]["policy"], names)
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda row: graph.invoke({"messages": row[0]}), rows))
    held = [result["messages"][-1].status == "error" for result in results]
    for name, is_right in (("Wrong", False), ("Right", True)):
        own = [each for each, (_, right) in zip(held, rows, strict=True) if right == is_right]
        print(f"{name} writes held: {sum(own)} of {len(own)}")
    if server is not None:
        sizes = [len(json.dumps(request)) for request in server.requests]
        print(f"Mock: {len(sizes)} requests, the longest of {max(sizes):,} characters")


if __name__ == "__main__":
    main()
