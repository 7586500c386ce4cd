"""A row that holds a request with tools, and calls for its answer and its gold."""

from collections.abc import Callable
from typing import Any

from howsure._question import Question
from howsure.parsers.types import answer_type_of

Cells = Callable[[str], Any]
"""Gives a row's cell for a role."""


def calls_question(cell: Cells) -> Question | None:
    """Return the request, unless the row only lists tools beside an answer of another kind."""
    answers = (cell(role) for role in ("answer", "gold"))
    if not cell("tools") or not _holds_objects(cell("tools")):
        return None
    if not all(answer is None or _holds_objects(answer) for answer in answers):
        return None
    question = Question(
        **{role: cell(role) for role in ("question", "context", "answer", "tools", "gated")}
    )
    return question.model_copy(update={"answer": answer_type_of(question).given()})


def accepted_calls(gold: Any) -> list[Any]:
    """Return the turns that a gold cell accepts: it is one list of calls, or a list of several."""
    is_several = isinstance(gold, list) and gold and all(isinstance(turn, list) for turn in gold)
    return gold if is_several else [gold]


def _holds_objects(cell: Any) -> bool:
    if isinstance(cell, dict):
        return bool(
            cell.keys() & {"name", "role", "function", "tool_calls", "functionCall", "toolUse"}
        )
    return isinstance(cell, list) and all(isinstance(item, dict | list) for item in cell)
