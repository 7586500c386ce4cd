"""A case: a question and its estimate, as JSON data that survives any checkpointer."""

import json
from contextlib import suppress
from typing import Any, Final, NotRequired
from uuid import uuid4

from langchain_core.messages import ToolMessage
from typing_extensions import TypedDict

from howsure._core.chain_question import ChainQuestion
from howsure._core.estimate import Estimate
from howsure._core.packing import without_numpy
from howsure._core.percent import percent, percents_apart
from howsure._core.policy import Policy
from howsure._core.question import Question
from howsure._core.stored import dump_question, load_question
from howsure._core.tools import CallData
from howsure.nodes.gate.edit_schemas import class_schema
from howsure.nodes.gate.outputs import as_shown
from howsure.nodes.prompts.messages import last_request
from howsure.parsers.types import answer_type_of


class Case(TypedDict):
    """What a reviewer decides on.

    Attributes:
        id: Names the case in a paused thread and in the inbox.
        question: The question, as `question_data` writes it.
        estimate: The estimate, as JSON data.
        error: Why there is no estimate: the provider's error, or a fault in the agent's reply.
        text: What an agent said together with its tool calls.
        is_repeat: Whether a reviewer has already stopped or changed one of those calls.
        schema: What an edit of a pydantic answer has to fit, where its class is not at hand.
        threshold: What the confidence had to reach. With `None`, nothing could pass.
        field: The field whose confidence counted, in place of the whole answer's.
        max_error: What the policy promised, if one set the threshold.
    """

    id: str
    question: dict[str, Any]
    estimate: dict[str, Any]
    error: str | None
    text: NotRequired[str]
    is_repeat: NotRequired[bool]
    schema: NotRequired[dict[str, Any]]
    threshold: NotRequired[float | None]
    field: NotRequired[str]
    max_error: NotRequired[float]


def new_case(question: Question, estimate: Estimate, policy: Policy | None = None) -> Case:
    """Return the case for an estimate."""
    if not isinstance(estimate, Estimate):
        raise TypeError(f"an estimator must return an Estimate, not {type(estimate).__name__}")
    if question.answer is not None and estimate.answer not in (None, question.answer):
        raise ValueError(
            "the estimator scored another answer than the one that it was given: a chain around "
            "it must pass on the question's `answer`"
        )
    if (answer_type := answer_type_of(question)).unit(estimate.answer):
        with suppress(ValueError):  # a number in doubt is shown as it was written
            estimate = estimate.model_copy(update={"answer": answer_type.adopt(estimate.answer)})
    if isinstance(question, ChainQuestion):
        question, estimate = question.answered(estimate.answer), as_shown(estimate)
    estimate = policy.apply(estimate) if policy else estimate
    data = portable(estimate.model_dump(mode="json", fallback=without_numpy))
    case = Case(id=uuid4().hex, question=question_data(question), estimate=data, error=None)
    if not isinstance(question.answer_type, str):
        case["schema"] = portable(dict(class_schema(question.answer_type)))
    return case


def failed_case(question: Question, error: str, policy: Policy | None) -> Case:
    """Return the case for a question that has no estimate.

    An existing answer outlives an outage, with no support, so that a person can still approve it.
    """
    status: Final = "no_answer" if question.answer is None else "partial"
    estimate = Estimate(answer=question.answer, confidence=0, status=status, method="")
    return {**new_case(question, estimate, policy), "error": error}


def question_data(question: Question) -> dict[str, Any]:
    """Return a question as JSON data. No sample sees a tool's artifact, which may be any object."""
    if not isinstance(question.question, str):
        messages = [
            m.model_copy(update={"artifact": None}) if isinstance(m, ToolMessage) else m
            for m in question.question
        ]
        question = question.model_copy(update={"question": messages})
    data: dict[str, Any] = portable(dump_question(question))
    return data


def portable(data: Any) -> Any:
    """Return JSON data with the integers that a checkpoint cannot hold written as digits."""
    if isinstance(data, dict):
        return {key: portable(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(portable, data))
    return str(data) if isinstance(data, int) and not -(2**63) <= data < 2**64 else data


def is_calls(case: Case) -> bool:
    """Say whether a case is about tool calls."""
    return bool(case["question"]["answer_type"] == "calls")


def calls_in(case: Case) -> list[CallData]:
    """Return the tool calls that a case holds, each of which takes a decision."""
    return case["estimate"]["answer"] or [] if is_calls(case) else []


def score_in(case: Case) -> float:
    """Return the confidence that was held against the threshold."""
    estimate, field = case["estimate"], case.get("field")
    return float(estimate["field_confidence"].get(field, 0) if field else estimate["confidence"])


def shown_confidence(case: Case) -> str:
    """Return the confidence as a percentage that stays on its side of the threshold."""
    confidence, threshold = case["estimate"]["confidence"], case.get("threshold")
    return percent(confidence) if threshold is None else percents_apart(confidence, threshold)[0]


def allowed_decisions(case: Case) -> list[str]:
    """Return what a reviewer may do. Where there is no answer, there is nothing to approve."""
    has_answer = case["estimate"]["answer"] is not None
    if is_calls(case) and not case["estimate"]["answer"]:
        return ["approve", "reject", "respond"][not has_answer :]
    return ["approve", "edit", "reject", "respond"][not has_answer :]


def question_text(case: Case) -> str:
    """Return what was asked; of a conversation, the user's last words."""
    return last_request(load_question({"question": case["question"]["question"]}))


def as_text(answer: Any) -> str:
    """Return an answer's JSON data as text for a person or an agent."""
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
