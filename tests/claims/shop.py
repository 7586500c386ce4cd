"""A question about a kettle, and what the tests of claims do with it."""

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from howsure import create_estimator
from howsure.testing import ScriptedChatModel, verdicts

PASSAGES = ["Shipping is free.", "  The warranty lasts two years.\n"]
ANSWER = "Hello! Shipping is free. The warranty lasts two years."
INVENTED = ANSWER + " You also get a lifetime warranty."
UNGROUNDED = {"question": "What do I get?", "answer": INVENTED}
GROUNDED = {**UNGROUNDED, "context": PASSAGES}
HONEST = verdicts(
    {
        "Hello": "filler",
        "Shipping": "supported by 1",
        "two years": "supported by 2",
        "lifetime": "unsupported",
    }
)


def scored(script, question=GROUNDED, **options):
    return create_estimator(ScriptedChatModel(script), "claims", **options).invoke(question)


def scores(estimate):
    return [claim.confidence for claim in estimate.claims]


def purposes(estimate):
    return [call.purpose for call in estimate.calls]


def after_tool(content, reply="It has shipped.", **fields):
    return [
        HumanMessage("I have a lifetime warranty, right?"),
        AIMessage("You get a gift.", tool_calls=[{"name": "order", "args": {"id": 7}, "id": "1"}]),
        ToolMessage(content, tool_call_id="1", **fields),
        AIMessage(reply),
    ]
