"""A verdict as a labelled row."""

from typing import Any

from howsure._gate.case import CaseData
from howsure._gate.decisions import Ruling, result_of
from howsure._question import load_question
from howsure.parsers.types import answer_type_of
from howsure.review._review import Review


def labelled_row(review: Review) -> dict[str, Any]:
    """Return a review as JSON data. The verdict's fields are `None` while it is open."""
    result = result_of(review.case, review.decision) if review.decision else None
    question = review.case["question"]
    kind = question["answer_type"]
    return {
        "id": review.id,
        "kind": review.kind,
        "status": review.status,
        "thread_id": review.thread_id,
        "question": review.question,
        "choices": question.get("choices"),
        "answer_type": kind if isinstance(kind, str) else kind["class"],
        "method": review.case["estimate"]["method"],
        "answer": review.answer,
        "confidence": review.confidence,
        "correct": is_correct(review, result),
        "outcome": result and result.outcome,
        "reviewer_answer": result and result.answer,
        "message": result and result.message,
        "priority": review.priority,
        "metadata": review.metadata,
        "decided_by": review.decided_by,
        "created_at": review.created_at.isoformat(),
        "decided_at": review.decided_at and review.decided_at.isoformat(),
    }


def is_correct(review: Review, result: Ruling | None = None) -> bool | None:
    """Say whether the model's answer stood, or `None` where no person has said.

    `result` is that of the review's decision, if it has been worked out already.
    """
    if review.decision is None or review.expired or review.status == "undoable":
        return None
    result = result or result_of(review.case, review.decision)
    if review.answer is None or result.outcome == "rejected":
        return False
    if result.answer is not None and _same(review.case, review.answer, result.answer):
        return True
    # Any words at all pass for a free-text answer, "let me ask the team" among them.
    is_open = review.case["question"]["answer_type"] in ("text", "code", "entities")
    if result.outcome == "responded" and (result.answer is None or is_open):
        return None
    return False


def _same(case: CaseData, one: Any, other: Any) -> bool:
    """Compare as votes are compared. A pydantic class may be absent, so its data must be equal."""
    if one == other or not isinstance(case["question"]["answer_type"], str):
        return bool(one == other)
    answer_type = answer_type_of(load_question(case["question"]))
    try:
        return answer_type.key(answer_type.adopt(one)) == answer_type.key(answer_type.adopt(other))
    except ValueError:  # a number whose unit was in doubt
        return False
