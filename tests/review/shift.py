"""A worker or a reviewer in a process of its own: `python -m tests.review.shift ROLE URL LOG`."""

import os
import sys
import time
from pathlib import Path

from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from howsure import Inbox, create_gate
from howsure.review import AlreadyDecidedError
from tests.private import due
from tests.review.desk import saver_for, unsure


class Ticket(TypedDict, total=False):
    question: str
    choices: list
    answer: str
    outcome: str


def write(log, line):
    with Path(log).open("a") as file:
        file.write(f"{line}\n")


def routing(inbox, saver, log, die_in=None):
    """A gate, and then two steps that each leave a line in the log."""

    def step(name):
        def node(state):
            if name == die_in:
                os._exit(9)
            write(log, f"{name} {state['question']} {state['answer']}")

        return node

    graph = StateGraph(Ticket).add_node("gate", create_gate(unsure(), inbox=inbox))
    graph.add_node("route", step("route")).add_node("notify", step("notify"))
    graph.add_edge(START, "gate").add_edge("gate", "route").add_edge("route", "notify")
    return graph.compile(saver)


def wait_for_the_others():
    print("ready", flush=True)
    sys.stdin.readline()


def work(inbox, graph, log):
    wait_for_the_others()
    while inbox.pending(1) or due(inbox._store, everything=True):
        for done in inbox.apply(graph):
            write(log, f"{done.review.status} {done.review.question} {os.getpid()}")
        time.sleep(0.02)


def review(inbox, city, log):
    reviews = inbox.pending(1000)
    wait_for_the_others()
    for item in reviews:
        try:
            inbox.decide(item.id, {"type": "edit", "answer": city}, by=f"{city}-desk")
            write(log, f"won {item.question} {city}")
        except AlreadyDecidedError as error:
            write(log, f"lost {item.question} {error.review.decided_by.removesuffix('-desk')}")


def main(role, url, log, detail=None):
    inbox = Inbox(url)
    if role == "review":
        return review(inbox, detail, log)
    with saver_for(url) as saver:
        graph = routing(inbox, saver, log, die_in=detail)
        return work(inbox, graph, log) if role == "work" else inbox.apply(graph)


if __name__ == "__main__":
    main(*sys.argv[1:])
