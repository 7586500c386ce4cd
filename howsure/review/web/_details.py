"""What the page shows of one review."""

from typing import Any

from howsure.nodes.gate.call_reviews import doubts
from howsure.nodes.gate.cases import allowed_decisions, calls_in
from howsure.nodes.gate.decisions import result_of
from howsure.review._review import Review
from howsure.review.web import _view as view


def details(review: Review | None, typed: view.Form | None) -> dict[str, Any]:
    """Return what the page shows of the selected review."""
    if review is None:
        return {}
    return {
        "estimate": review.case["estimate"],
        "allowed": allowed_decisions(review.case),
        "calls": calls_in(review.case),
        "doubts": doubts(review.case) if calls_in(review.case) and not review.case["error"] else [],
        "turns": view.conversation(review),
        "votes": view.votes(review),
        "editor": view.editor(review, typed),
        "result": review.decision and result_of(review.case, review.decision),
        "typed": typed and {name: view.first(typed, name) for name in ("type", "message")},
    }
