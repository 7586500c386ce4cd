"""What a reviewer is told of an answer that is in doubt."""

from typing import Any

from howsure._core.percent import percent
from howsure.nodes.gate.cases import (
    Case,
    allowed_decisions,
    as_text,
    question_text,
    shown_confidence,
)

ACTION = "review_answer"


def review_request(case: Case) -> dict[str, Any]:
    """Return the interrupt's payload, in LangChain's batched review shape."""
    estimate, choices = case["estimate"], case["question"].get("choices")
    args = {
        "question": question_text(case),
        **({"choices": choices} if choices else {}),
        "answer": estimate["answer"],
        "confidence": estimate["confidence"],
        "alternatives": [
            {"answer": other["answer"], "support": other["support"]}
            for other in estimate["alternatives"]
        ],
    }
    return {
        "action_requests": [{"name": ACTION, "args": args, "description": _describe(case, args)}],
        "review_configs": [{"action_name": ACTION, "allowed_decisions": allowed_decisions(case)}],
        "review_id": case["id"],
    }


def _describe(case: Case, args: dict[str, Any]) -> str:
    """Repeat the essentials, since some front ends show nothing but the description."""
    lines = [f"Question: {args['question']}"]
    if args["answer"] is None:
        lines.append(f"No answer: {case['error'] or 'no reply could be used'}")
    else:
        lines += [
            f"Answer: {as_text(args['answer'])}",
            f"Confidence: {shown_confidence(case)}",
        ]
        lines += [f"It could not be checked: {case['error']}"] if case["error"] else []
    others = [f"{as_text(o['answer'])} ({percent(o['support'])})" for o in args["alternatives"]]
    return "\n".join([*lines, f"Alternatives: {'; '.join(others)}"] if others else lines)
