"""A support agent that can refund, built with the middleware or by hand around the tool node."""

import asyncio

from langchain.agents import create_agent
from langchain_core.messages import SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from howsure import ConfidenceMiddleware, create_tool_node
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call

FORMS = ["middleware", "node"]
THREAD = {"configurable": {"thread_id": "t"}}
SYSTEM = "You work for a shop."


def build(form, model, tools, gated=("refund",), saver=None, middleware=(), **options):
    """Return an agent. The form `bare` is the tool node without its `follow_up`."""
    saver = InMemorySaver() if saver is None else saver
    if form == "middleware":
        gate = ConfidenceMiddleware(tools=gated, answers=False, **options)
        every = [*middleware, gate]
        return create_agent(
            model, tools, system_prompt=SYSTEM, middleware=every, checkpointer=saver
        )
    node = create_tool_node(model, tools, gated=gated, system_prompt=SYSTEM, **options)

    def call_model(state):
        asked = [SystemMessage(SYSTEM), *state["messages"]]
        return {"messages": [model.bind_tools(tools).invoke(asked)]}

    graph = StateGraph(MessagesState).add_node("model", call_model).add_node("tools", node)
    graph.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    if form == "bare":
        return graph.add_edge(START, "model").compile(saver)
    graph.add_node("follow_up", node.follow_up).add_edge("follow_up", "model")
    return graph.add_edge(START, "follow_up").compile(saver)


def refund_once(call):
    """Ask for the refund until some tool has answered."""
    is_answered = any(message.type == "tool" for message in call.messages)
    return "Done." if is_answered else tool_call("refund", amount=40)


def timing_out(times=1):
    left = iter(range(times))

    def fail():
        if next(left, None) is not None:
            raise TimeoutError("read timed out")

    return fail


def check_history(messages):
    """Each call has one result, straight after it, as providers demand."""
    waiting = []
    for message in messages:
        if message.type == "tool":
            waiting.remove(message.tool_call_id)
        else:
            assert waiting == []
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    assert waiting == []


class Desk:
    """An agent, its inbox and its payments, driven sync or async."""

    def __init__(self, form, mode, inbox):
        self.form, self.mode, self.inbox, self.paid = form, mode, inbox, []
        self.after_paying = lambda: None

        def refund(amount: float, reason: str = "") -> str:
            """Pay money back."""
            self.paid.append(amount)
            self.after_paying()
            return f"Refunded {amount:g}."

        self.refund = refund

    def hire(self, script=refund_once, score=0.2, tools=None, **options):
        self.model = ScriptedChatModel(script)
        options = {"estimator": FakeEstimator(score), "inbox": self.inbox, **options}
        self.agent = build(self.form, self.model, tools or [self.refund], **options)
        return self

    def send(self, given):
        given = {"messages": given} if isinstance(given, str | list) else given
        if self.mode == "sync":
            return self.agent.invoke(given, THREAD)
        return asyncio.run(self.agent.ainvoke(given, THREAD))

    def resume(self, paused, *decisions):
        each = [{"type": d} if isinstance(d, str) else d for d in decisions]
        return self.send(Command(resume={paused["__interrupt__"][0].id: {"decisions": each}}))

    def decide(self, decision):
        (review,) = self.inbox.pending()
        return self.inbox.decide(review.id, decision).id

    def apply(self):
        if self.mode == "sync":
            return self.inbox.apply(self.agent, retry_now=True)
        return asyncio.run(self.inbox.aapply(self.agent, retry_now=True))

    @property
    def messages(self):
        return self.agent.get_state(THREAD).values["messages"]

    def said(self, kind):
        return [message.text for message in self.messages if message.type == kind]
