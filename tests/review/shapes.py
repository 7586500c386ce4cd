"""Each way in which a thread can wait for a review. What it releases goes to `act`."""

import operator
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import after_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from howsure import ConfidenceMiddleware, create_confidence_tool, create_estimator, create_gate
from howsure.testing import ScriptedChatModel
from tests.scripts import says

ASK = {"messages": "Who is paid?"}
SHAPES = ["node", "tool", "tools", "answer", "call"]


class Ticket(MessagesState, total=False):
    answer: str
    outcome: str
    done: Annotated[list, operator.add]


class Shape:
    """A graph whose model is unsure of `word`. `act` returns the text that the thread keeps."""

    def __init__(self, name, inbox, saver, word="Ada", act=None, **options):
        self.name, self.word, self.acted = name, word, []
        self.reviews = 2 if name == "tools" else 1
        self._act, self._options = act or self.acted.append, {"inbox": inbox, **options}
        self.model = ScriptedChatModel(self._reply)
        self.sampler = ScriptedChatModel(self._sample)
        self._estimator = create_estimator(self.sampler, samples=1)
        self.graph = self._node(saver) if name == "node" else self._agent(saver)

    def act(self, released):
        self._act(released)
        return f"done: {released}"

    def _node(self, saver):
        graph = StateGraph(Ticket).add_node("gate", create_gate(self._estimator, **self._options))
        graph.add_node("act", lambda state: {"done": [self.act(state["answer"])]})
        return graph.add_edge(START, "gate").add_edge("gate", "act").compile(saver)

    def _agent(self, saver):
        def pay(to: str) -> str:
            """Pay someone."""
            return self.act(to)

        @after_agent
        def send(state, runtime):
            return {"messages": [AIMessage(self.act(state["messages"][-1].text))]}

        tools, middleware = [], [send]
        if self.name == "answer":
            middleware.append(ConfidenceMiddleware(self._estimator, **self._options))
        elif self.name == "call":
            tools = [pay]
            middleware = [ConfidenceMiddleware(tools=["pay"], answers=False, **self._options)]
        else:
            tools = [create_confidence_tool(self._estimator, **self._options)]
        return create_agent(self.model, tools, middleware=middleware, checkpointer=saver)

    def _sample(self, call):
        return says(self.word, 50)

    def _reply(self, call):
        last = call.messages[-1]
        if self.name == "answer":
            return self.word
        if last.type == "tool":
            results = [m for m in call.messages[-self.reviews :] if m.artifact]
            return " ".join(str(m.artifact["final_answer"]) for m in results) or "Done."
        if self.name == "call":
            asks = [("pay", {"to": self.word if call.sample is None else "nobody"})]
        else:
            asks = [("answer_with_confidence", {"question": str(n)}) for n in range(self.reviews)]
        return AIMessage("", tool_calls=[{"name": n, "args": a, "id": None} for n, a in asks])

    @property
    def scored(self):
        """The calls that drafted or scored something to review."""
        drafts = [call for call in self.model.calls if call.messages[-1].type != "tool"]
        return len(drafts) + len(self.sampler.calls)


def shown(reviews):
    """Return what a thread should release once its reviews are approved."""
    answers = [review.answer for review in sorted(reviews, key=lambda review: review.question)]
    return " ".join(a if isinstance(a, str) else a[0]["args"]["to"] for a in answers)
