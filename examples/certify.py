"""Take an agent from shadow to labels to a certified gate. A scripted model needs no key."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langgraph.checkpoint.memory import InMemorySaver

from howsure import ConfidenceMiddleware, Inbox, fit_policy
from howsure.testing import ScriptedCall, ScriptedChatModel, tool_call, verdicts

MAX_ERROR = 0.1
PRICE = 40
judge = verdicts({"voucher": "unsupported"})


def refund(order: int, amount: float) -> str:
    """Refund an amount for an order."""
    return f"Refunded {amount:g} for order {order}."


def script(call: ScriptedCall) -> AIMessage | str:
    """Act as a model that guesses at half a price, and now and then makes up a voucher."""
    if not call.tools:
        return str(judge(call))
    last = call.messages[-1]
    order = int(re.findall(r"\d+", last.text)[-1])
    if last.type == "tool":
        return f"{last.text} You also get a voucher." if order % 7 == 0 else last.text
    guess = 25 + (call.sample or 0)
    return tool_call("refund", order=order, amount=guess if "half" in last.text else PRICE)


def build(gate: ConfidenceMiddleware) -> Runnable[dict[str, str], dict[str, list[AIMessage]]]:
    """Return the agent, which must be the same in shadow and live."""
    return create_agent(  # type: ignore[return-value]
        ScriptedChatModel(script), [refund], middleware=[gate], checkpointer=InMemorySaver()
    )


def main(folder: Path) -> None:
    """Go through the three steps."""
    inbox = Inbox(folder / "inbox.db")

    print("1. Shadow: recording 120 conversations")
    gate = ConfidenceMiddleware(tools=["refund"], inbox=inbox, shadow=True)
    agent = build(gate)
    for order in range(120):
        text = f"Refund order {order}." if order % 5 else f"Refund half of order {order}."
        agent.invoke({"messages": text}, {"configurable": {"thread_id": order}})
    gate.flush()

    print("2. Label: a rule stands in for your team, who would use howsure label --inbox")
    policies = {}
    for tool in (None, "refund"):
        while review := inbox.next_to_label(MAX_ERROR, tool=tool):
            is_wrong = "half" in review.question if tool else "voucher" in review.answer
            inbox.decide(review.id, "reject" if is_wrong else "approve")
        policies[tool] = fit_policy(inbox, max_error=MAX_ERROR, tool=tool)
        print(f"   {tool or 'replies'}: {policies[tool]}")

    print("3. Gate")
    tools = {"refund": policies["refund"]}
    agent = build(ConfidenceMiddleware(policy=policies[None], tools=tools, inbox=inbox))
    for text in ("Refund order 1001.", "Refund half of order 1002."):
        result = agent.invoke({"messages": text}, {"configurable": {"thread_id": text}})
        outcome = result["messages"][1].response_metadata["outcome"]
        print(f"{text} -> {outcome or 'waiting for review'}")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
