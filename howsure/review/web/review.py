"""What the page shows of one review."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

from markupsafe import Markup

from howsure._core.display import percents_apart
from howsure._core.estimate import with_sources
from howsure._gate.case import CaseData, allowed_decisions, calls_in, reasons_in, score_in
from howsure._gate.decisions import result_of
from howsure._gate.edits import MisfitError
from howsure._question import explain
from howsure.parsers.claims.excerpts import Excerpts
from howsure.review._review import Review
from howsure.review.web.form import (
    Sheet,
    decision_from,
    edited_answer,
    editor,
    sheet_for,
    values_for,
)
from howsure.review.web.markdown import Mark, markdown, visible
from howsure.review.web.pages import (
    Form,
    conversation,
    first,
    passages,
    scores,
    shown,
    votes,
    without_files,
)

ClaimData = dict[str, Any]

_SHORT = 80
_EVEN_ODDS = 0.5
_VERDICTS = {"contradicted": "Contradicted", "lost": "Could not be checked"}
_MOST_SEARCHED = 200_000
_NOTE = Markup('<aside class="claim" id="claim-{0}" data-number="{0}"><b>{1}</b> ({2}).{3}</aside>')
_LONG_QUESTION = 240


def reply(case: CaseData, passages: Sequence[str]) -> Markup | None:
    """Return an answer in prose as HTML. A short one with no claims needs none."""
    answer, claims = case["estimate"]["answer"], with_sources(case["estimate"].get("claims", ()))
    if not isinstance(answer, str) or case["question"]["answer_type"] != "text":
        return None
    if len(answer) <= _SHORT and "\n" not in answer and not claims:
        return None
    doubtful = [claim for claim in claims if _is_doubtful(case, claim)]
    starts = accumulate(map(len, passages), initial=0) if doubtful else ()
    searched = zip(passages, starts, strict=False)
    evidence = Excerpts([text[: max(0, _MOST_SEARCHED - start)] for text, start in searched])
    notes = (_note(case, number, claim, evidence) for number, claim in enumerate(doubtful, 1))
    marks = [Mark(c["start"], c["end"], note) for c, note in zip(doubtful, notes, strict=True)]
    return markdown(answer, marks)


def supported(case: CaseData) -> list[ClaimData]:
    """Return the claims that assert something and are not in doubt."""
    claims = with_sources(case["estimate"].get("claims", ()))
    return [c for c in claims if c.get("verdict") != "filler" and not _is_doubtful(case, c)]


def _bar(case: CaseData) -> float:
    return max(case.get("threshold") or 0, _EVEN_ODDS)


def _is_doubtful(case: CaseData, claim: ClaimData) -> bool:
    return bool(claim["confidence"] < _bar(case))


def _note(case: CaseData, number: int, claim: ClaimData, evidence: Excerpts) -> Markup:
    """Where the judge names no passage, the one that is worded most alike saves a search."""
    verdict = "Weakly supported" if claim["confidence"] >= _EVEN_ODDS else "Not supported"
    lead, passage = "Its source", claim.get("source")
    if not passage:
        lead, passage = "Nearest in wording", evidence.nearest(claim["text"])
    quoted = Markup(' {}: <blockquote dir="auto">{}</blockquote>')
    return _NOTE.format(
        number,
        _VERDICTS.get(claim.get("verdict") or "", verdict),
        percents_apart(claim["confidence"], _bar(case))[0],
        quoted.format(lead, visible(passage)) if passage else "",
    )


def details(
    review: Review | None,
    typed: Form | None,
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
    case, turns = review.case, conversation(review)
    is_long = len(turns) > 1 or len(turns[0].text) > _LONG_QUESTION or turns[0].text.count("\n") > 3
    lost = typed and review.status != "open" and _written(review, typed)
    return {
        **answer_details(review, typed if review.status == "open" else None, mistake),
        "base": base or f"/reviews/{review.id}",
        "estimate": case["estimate"],
        "allowed": allowed_decisions(case),
        "reasons": reasons_in(case),
        "asked": without_files(review.question),
        "turns": turns,
        "has_source": bool(is_long or turns[0].files or case["question"].get("context")),
        "reply": reply(case, passages(review, turns)),
        "supported": supported(case),
        "score": score_in(case),
        "scores": scores(case),
        "votes": votes(review),
        "values_for": partial(values_for, review),
        "result": review.decision and result_of(case, review.decision),
        "lost": lost,
    }


def answer_details(
    review: Review, typed: Form | None, mistake: ValueError | None = None
) -> dict[str, Any]:
    """Return the values that answer.html and edit.html need to draw what was typed."""
    returned = None if typed or review.status != "open" else review.draft
    start = edited_answer(review.case, review.decision or returned)
    sheet = sheet_for(review, typed, start)
    if sheet and typed and first(typed, "change") == "json":
        start, sheet = sheet.value, None
    if sheet and mistake and typed and first(typed, "type") == "edit":
        _explain(sheet, mistake)
    elif sheet and returned and review.error:
        sheet.recall(review.error)
    sent = {name: first(typed, name) for name in ("type", "message")} if typed else returned
    return {
        "review": review,
        "calls": calls_in(review.case),
        "sheet": sheet,
        "editor": editor(review, typed, start),
        "typed": {"type": "", "message": "", **(sent or {})},
        "is_posted": bool(typed),
        "is_unread": bool(typed and not sheet and first(typed, "change") == "form"),
        "mistake": mistake and explain(mistake),
    }


def _explain(sheet: Sheet, mistake: ValueError) -> None:
    try:
        sheet.check()
    except MisfitError:
        return
    if isinstance(mistake, MisfitError):  # which the answer's own class raised
        sheet.sections[0].refuse(mistake.reasons)


def _written(review: Review, typed: Form) -> str:
    """Return what a decision that came too late said, so that its writer keeps it."""
    if first(typed, "type") != "edit":
        return first(typed, "message")
    if sheet := sheet_for(review, typed) if "sheet" in typed else None:
        changed = (each for each in sheet.fields if each.is_changed and not each.is_group)
        return "\n".join(f"{each.title}: {each.text}" for each in changed)
    with suppress(ValueError):
        return shown(decision_from(review, typed)["answer"])
    return ""
