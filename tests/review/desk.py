"""Graphs and cases that the inbox's tests share. Processes that they start import this too."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from howsure import Question, create_confidence_tool, create_estimator, create_gate
from howsure.testing import ScriptedChatModel
from tests.private import new_case, store_of
from tests.scripts import CITIES, says, voting


def thread(id):
    return {"configurable": {"thread_id": id}}


def unsure(answer="A"):
    """An estimator whose two samples give one answer at 50%."""
    return create_estimator(ScriptedChatModel(says(answer, 50)), samples=1)


def gate_for(inbox, saver=None, answer="A"):
    return create_gate(unsure(answer), checkpointer=saver or InMemorySaver(), inbox=inbox)


def queue(inbox, question=CITIES, *votes, kind="review", **options):
    """Add a review that has no graph behind it, and return its id."""
    votes = votes or [("A", 60), ("B", 80), ("A", 60)]
    question = Question(**question)
    estimate = create_estimator(voting(*votes), samples=len(votes) - 1).invoke(question)
    case = new_case(question, estimate)
    store_of(inbox).add(case, kind, "t", **options)
    return case["id"]


def many(inbox, options, kind="queued"):
    """Add a review for each set of options, numbered in its id and question; return the ids."""
    question = Question(**CITIES)
    case, ids = new_case(question, unsure().invoke(question)), []
    for n, own in enumerate(options):
        own = dict(own)
        asked = {**case["question"], "question": own.pop("question", f"Question {n}")}
        ids.append(f"{n:032x}")
        store_of(inbox).add({**case, "id": ids[-1], "question": asked}, kind, None, **own)
    return ids


def at_once(count, task):
    barrier = Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda n: (barrier.wait(), task(n))[1], range(count)))


def agent_for(inbox, saver=None, *, on_finish=lambda: None, tools=(), calls=()):
    """An agent that asks about each word of the request at once, and then lists the answers."""

    def reply(call):
        results = [m for m in call.messages if isinstance(m, ToolMessage)]
        if call.messages[-1].text == "never mind":
            return "Fine."
        if results:
            on_finish()
            return ",".join(str(m.artifact["final_answer"]) for m in results if m.artifact)
        asks = [
            ("answer_with_confidence", {**CITIES, "question": word})
            for word in call.messages[-1].text.split()
        ]
        asks += [(name, {}) for name in calls]
        numbered = [{"name": n, "args": a, "id": f"c{i}"} for i, (n, a) in enumerate(asks)]
        return AIMessage("", tool_calls=numbered)

    tools = [create_confidence_tool(unsure(), inbox=inbox), *tools]
    return create_agent(ScriptedChatModel(reply), tools, checkpointer=saver or InMemorySaver())


def ask(agent, text, id="t", **options):
    return agent.invoke({"messages": [("user", text)]}, thread(id), **options)


def last_words(agent, id="t"):
    return agent.get_state(thread(id)).values["messages"][-1].text


@contextmanager
def saver_for(url):
    if url.startswith("sqlite"):
        path = url.removeprefix("sqlite:///")
        connection = sqlite3.connect(path, check_same_thread=False, timeout=60)
        saver = SqliteSaver(connection)
        saver.setup()
        yield saver
        connection.close()
        return
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        yield saver


def approve_all(inbox):
    return [inbox.decide(review.id, "approve").id for review in inbox.pending()]


def statuses(resumed):
    return [item.review.status for item in resumed]


def wait_until_applied(inbox):
    for _ in range(1200):
        if {review.status for review in inbox.decided()} == {"applied"}:
            return
        time.sleep(0.05)
    pytest.fail("the decisions were not applied")
