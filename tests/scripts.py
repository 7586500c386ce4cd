"""Questions and replies that many tests share."""

from langgraph.types import Command

from howsure.graphs.methods import METHODS, WEIGHED
from howsure.testing import ScriptedChatModel

CITIES = {"question": "Which city?", "choices": ["Paris", "Lyon", "Nice", "Lille"]}
SUM = {"question": "What is 6 times 7?", "answer_type": "number"}
VOTING = [method for method in METHODS if method not in ("claims", "decision")]
STATING = [method for method in VOTING if method not in WEIGHED]
THREAD = {"configurable": {"thread_id": "1"}}


def says(answer, percent=None):
    return f"Answer: {answer}" + ("" if percent is None else f"\nConfidence: {percent}%")


def voting(*votes):
    """A model whose sample n gives vote n: an (answer, percent) pair, or any script."""
    return ScriptedChatModel([says(*vote) if isinstance(vote, tuple) else vote for vote in votes])


def nodes_run(estimator, question):
    return [next(iter(chunk)) for chunk in estimator.stream(question) if isinstance(chunk, dict)]


def decide(kind, **fields):
    return Command(resume={"decisions": [{"type": kind, **fields}]})


def edit(answer):
    return decide("edit", edited_action={"name": "review_answer", "args": {"answer": answer}})
