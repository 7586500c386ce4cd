"""What the page shows of one review."""

from contextlib import suppress
from functools import partial
from typing import Any

from howsure._gate.case import allowed_decisions, calls_in, reasons_in, score_in
from howsure._gate.decisions import result_of
from howsure._gate.edits import MisfitError
from howsure._question import explain
from howsure.review._review import Review
from howsure.review.web import _claims as claims
from howsure.review.web import _editors as editors
from howsure.review.web import _view as view
from howsure.review.web.form.cases import edited_answer
from howsure.review.web.form.sheet import Sheet

_LONG_QUESTION = 240


def details(
    review: Review | None,
    typed: view.Form | None,
    mistake: ValueError | None = None,
    base: str | None = None,
) -> dict[str, Any]:
    """Return the values for a review's templates.

    Args:
        review: The review that is selected, if one is.
        typed: The form, as it was posted.
        mistake: Why that was refused.
        base: The path under which the review's `draft` and `files` are served.
    """
    if review is None:
        return {}
    case, turns = review.case, view.conversation(review)
    is_long = len(turns) > 1 or len(turns[0].text) > _LONG_QUESTION or turns[0].text.count("\n") > 3
    lost = typed and review.status != "open" and _written(review, typed)
    return {
        **answer_details(review, typed if review.status == "open" else None, mistake),
        "base": base or f"/reviews/{review.id}",
        "estimate": case["estimate"],
        "allowed": allowed_decisions(case),
        "reasons": reasons_in(case),
        "asked": view.without_files(review.question),
        "turns": turns,
        "has_source": bool(is_long or turns[0].files or case["question"].get("context")),
        "reply": claims.reply(case, view.passages(review, turns)),
        "supported": claims.supported(case),
        "score": score_in(case),
        "scores": view.scores(case),
        "votes": view.votes(review),
        "values_for": partial(editors.values_for, review),
        "result": review.decision and result_of(case, review.decision),
        "lost": lost,
    }


def answer_details(
    review: Review, typed: view.Form | None, mistake: ValueError | None = None
) -> dict[str, Any]:
    """Return the values that answer.html and edit.html need to draw what was typed."""
    returned = None if typed or review.status != "open" else review.draft
    start = edited_answer(review.case, review.decision or returned)
    sheet = editors.sheet_for(review, typed, start)
    if sheet and typed and view.first(typed, "change") == "json":
        start, sheet = sheet.value, None
    if sheet and mistake and typed and view.first(typed, "type") == "edit":
        _explain(sheet, mistake)
    elif sheet and returned and review.error:
        sheet.recall(review.error)
    sent = {name: view.first(typed, name) for name in ("type", "message")} if typed else returned
    return {
        "review": review,
        "calls": calls_in(review.case),
        "sheet": sheet,
        "editor": editors.editor(review, typed, start),
        "typed": {"type": "", "message": "", **(sent or {})},
        "is_posted": bool(typed),
        "is_unread": bool(typed and not sheet and view.first(typed, "change") == "form"),
        "mistake": mistake and explain(mistake),
    }


def _explain(sheet: Sheet, mistake: ValueError) -> None:
    try:
        sheet.check()
    except MisfitError:
        return
    if isinstance(mistake, MisfitError):  # which the answer's own class raised
        sheet.sections[0].refuse(mistake.reasons)


def _written(review: Review, typed: view.Form) -> str:
    """Return what a decision that came too late said, so that its writer keeps it."""
    if view.first(typed, "type") != "edit":
        return view.first(typed, "message")
    if sheet := editors.sheet_for(review, typed) if "sheet" in typed else None:
        changed = (each for each in sheet.fields if each.is_changed and not each.is_group)
        return "\n".join(f"{each.title}: {each.text}" for each in changed)
    with suppress(ValueError):
        return view.shown(editors.decision_from(review, typed)["answer"])
    return ""
