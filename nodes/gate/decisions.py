"""A reviewer's decision: check it, and work out the result."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from howsure._core.stored import load_question
from howsure.nodes.gate.answer_reviews import ACTION
from howsure.nodes.gate.call_decisions import edited_call, for_each_call, joined, remaining
from howsure.nodes.gate.cases import Case, allowed_decisions, calls_in, portable
from howsure.nodes.gate.records import checked_record
from howsure.parsers.types import answer_type_of

Outcome = Literal[
    "accepted", "approved", "edited", "rejected", "responded", "abstained", "flagged", "queued"
]
Decision = dict[str, Any]
"""One of LangChain's review decisions, with a `type` of approve, edit, reject or respond."""

OUTCOMES: dict[str, Outcome] = {
    "approve": "approved",
    "edit": "edited",
    "reject": "rejected",
    "respond": "responded",
}


class Ruling(TypedDict):
    """How a case ended.

    Attributes:
        outcome: What happened.
        answer: The answer to act on, as JSON data, or `None`.
        message: The reviewer's words, or the provider's error.
    """

    outcome: Outcome
    answer: Any
    message: str | None


def check_decision(case: Case, decision: Any) -> Decision:
    """Return a decision in its one standard form, with any edited answer typed.

    An edit is LangChain's `edited_action`, or for short `{"type": "edit", "answer": ...}`.
    Several tool calls take one decision for all, or `{"decisions": [...]}` with one for each.

    Raises:
        ValueError: If the decision is not allowed, is incomplete, or does not fit the answer type.
    """
    if not (calls := calls_in(case)):
        return _check_one(case, decision, partial(_edited_answer, case))
    each = [
        _check_one(case, own, partial(edited_call, case, call))
        for call, own in zip(calls, for_each_call(calls, decision), strict=True)
    ]
    return joined(each)


def _check_one(case: Case, decision: Any, edited: Callable[[Any], Any]) -> Decision:
    allowed = allowed_decisions(case)
    kind = decision.get("type") if isinstance(decision, Mapping) else None
    if kind not in allowed:
        raise ValueError(f"a decision's type is one of {', '.join(allowed)}, not {kind!r}")
    checked: Decision = {"type": kind}
    if kind == "edit":
        checked["edited_action"] = edited(decision)
    elif any(decision.get(name) is not None for name in ("answer", "edited_action")):
        raise ValueError(f"only an edit takes an answer, and {kind} would ignore it")
    message = decision.get("message")
    if not isinstance(message, str | None):
        raise ValueError(f"a decision's message is text, not {type(message).__name__}")
    if message and message.strip():
        checked["message"] = message
    elif kind == "respond":
        raise ValueError("to respond, give a message")
    return checked


def _edited_answer(case: Case, decision: Decision) -> dict[str, Any]:
    action = decision.get("edited_action")
    args = action.get("args") if isinstance(action, Mapping) else decision
    if not isinstance(args, Mapping) or args.get("answer") is None:
        raise ValueError("an edit needs the new answer, in edited_action['args']['answer']")
    data = checked_record(case, args["answer"])
    # An instance's data is kept as it was given, so that its validators change it only once.
    answer = data if isinstance(case["question"]["answer_type"], Mapping) else _typed(case, data)
    return {"name": ACTION, "args": {"answer": portable(answer)}}


def result_of(case: Case, decision: Decision) -> Ruling:
    """Return the result of a checked decision. An approved answer is the one that was shown."""
    message = decision.get("message")
    if calls := calls_in(case):
        return Ruling(
            outcome=OUTCOMES[decision["type"]], answer=remaining(calls, decision), message=message
        )
    match decision["type"]:
        case "approve":
            return Ruling(outcome="approved", answer=case["estimate"]["answer"], message=message)
        case "edit":
            answer = decision["edited_action"]["args"]["answer"]
            with suppress(ValueError):  # the inbox also describes an edit that the class refused
                answer = _typed(case, answer)
            return Ruling(outcome="edited", answer=answer, message=message)
        case "respond":
            with suppress(ValueError):  # a response need not be an answer of the question's type
                answer = _typed(case, checked_record(case, message))
                return Ruling(outcome="responded", answer=answer, message=message)
            return Ruling(outcome="responded", answer=None, message=message)
        case _:
            return Ruling(outcome="rejected", answer=None, message=message)


def _typed(case: Case, value: Any) -> Any:
    """Return a reviewer's answer as JSON data. Front ends send every value as a string."""
    try:
        answer_type = answer_type_of(load_question(case["question"]))
    except LookupError:  # this process lacks the class, which checks it again on resume
        return value
    # A reply is searched for its answer, but a person's words must be the answer and no more.
    if isinstance(value, str) and not (
        answer_type.open_ended or answer_type.structured or answer_type.is_exactly(value)
    ):
        raise answer_type.refusal(value)
    return portable(to_jsonable_python(answer_type.adopt(value), by_alias=False))
