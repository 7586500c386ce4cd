"""What the page shows of one review."""

from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from howsure._core.display import doubt_threshold, percents_apart
from howsure._core.estimate import with_sources
from howsure._gate.case import CaseData, calls_in, is_calls, reasons_in, score_in
from howsure._gate.decisions import Decision, result_of
from howsure._question import Question, explain, load_question
from howsure.nodes.claims.evidence import evidence_of
from howsure.parsers.claims.excerpts import Excerpts
from howsure.parsers.types.calls import write_calls
from howsure.review._review import Review
from howsure.review.web.attachments import EMBEDDED, Attachment, attachments_in
from howsure.review.web.fields import ABSENT, changes
from howsure.review.web.form import (
    choices_in,
    edited_answer,
    editor,
    offered,
    sheet_for,
    values_for,
)
from howsure.review.web.markdown import Highlight, markdown
from howsure.review.web.pages import Form, first, render, scores, shown, templates

_ROLES = {"human": "User", "ai": "Assistant", "system": "System", "tool": "Tool"}
_LONG_QUESTION = 240
_SHORT_ANSWER = 80
_MOST_SEARCHED = 200_000  # characters


class Message(NamedTuple):
    """One message of a question."""

    who: str
    text: str
    files: list[Attachment]


def details(
    review: Review, typed: Form | None, mistake: ValueError | None = None, *, as_draft: bool = False
) -> dict[str, Any]:
    """Return the values for a review's templates.

    Args:
        review: The review that is selected.
        typed: The form, as it was posted.
        mistake: Why that was refused.
        as_draft: Whether the form starts from the review's draft, in place of the model's answer.
    """
    case, is_open = review.case, review.status == "open"
    asked = load_question(
        {k: v for k, v in case["question"].items() if k in ("question", "context")}
    )
    messages = _conversation(case, asked)
    is_long = (
        len(messages) > 1
        or len(messages[0].text) > _LONG_QUESTION
        or messages[0].text.count("\n") > 3
    )
    stored = review.decision or (review.draft if as_draft and not typed else None)
    return {
        **_answer_details(review, typed if is_open else None, mistake, stored),
        **_claims(case, asked),
        "estimate": case["estimate"],
        "reasons": reasons_in(case),
        "asked": _without_files(review.question),
        "messages": messages,
        "has_source": bool(is_long or messages[0].files or asked.context),
        "score": score_in(case),
        "scores": scores(case),
        "votes": _votes(review),
        "values_for": partial(values_for, review),
        "result": review.decision and result_of(case, review.decision),
        "drafted": edits_in(case, review.draft) if is_open else [],
        "lost": typed and not is_open and _written(review, typed),
    }


def redrawn(request: Request, review: Review, form: Form) -> Response:
    """Return the form of a record or of calls, with what was typed and clicked. Nothing is kept."""
    return render(request, "sheet.html", **_answer_details(review, form))


def edits_in(case: CaseData, decision: Decision | None) -> list[tuple[str, Any, Any]]:
    """Return where an edit differs from the model's answer, since long ones would look alike."""
    if (edited := edited_answer(case, decision)) is ABSENT:
        return []
    if not (calls := calls_in(case)):
        return changes(case["estimate"]["answer"], edited)
    return [
        (f"{title} ({old['name']})" if title else old["name"], before, after)
        for old, new in zip(calls, edited, strict=True)
        for title, before, after in changes(old["args"], new["args"] if new else "Not run")
    ]


def _answer_details(
    review: Review,
    typed: Form | None,
    mistake: ValueError | None = None,
    stored: Decision | None = None,
) -> dict[str, Any]:
    """Return the values that draw what was typed, or else a stored decision."""
    form, start = typed or choices_in(stored), edited_answer(review.case, stored)
    sheet = sheet_for(review, form, start)
    if sheet and first(form, "change") == "json":
        start, sheet = sheet.value, None
    is_checked = "checked" in form or bool(mistake and first(form, "type") == "edit")
    if sheet and is_checked:
        with suppress(ValueError):  # its reasons are beside their fields
            sheet.check()
    if (
        sheet
        and review.error
        and (refused := edited_answer(review.case, review.draft)) is not ABSENT
    ):
        sheet.recall(review.error, refused)
    sent = {name: first(typed, name) for name in ("type", "message")} if typed else stored or {}
    return {
        "review": review,
        "calls": calls_in(review.case),
        "allowed": offered(review),
        "sheet": sheet,
        "editor": editor(review, typed, start),
        "typed": {"type": "", "message": "", **({} if "decisions" in sent else sent)},
        "is_changed": bool(typed) or start is not ABSENT,
        "is_checked": is_checked,
        "is_unread": not sheet and first(form, "change") == "form",
        "mistake": mistake and explain(mistake),
    }


def _written(review: Review, typed: Form) -> str:
    """Return what a decision that came too late said, so that its writer keeps it."""
    if first(typed, "type") != "edit":
        return first(typed, "message")
    if sheet := sheet_for(review, typed) if "sheet" in typed else None:
        changed = (each for each in sheet.fields if each.is_changed and not each.is_group)
        said = (text for section in sheet.sections for text in section.messages.values() if text)
        return "\n".join([*(f"{each.title}: {each.text}" for each in changed), *said])
    options = editor(review, typed).get("options", ())
    return ", ".join(label for _, label, is_on in options if is_on) or first(typed, "answer")


def _conversation(case: CaseData, asked: Question) -> list[Message]:
    """Return who said what. A question that is plain text is one message."""
    said = [("User", asked.question)] if isinstance(asked.question, str) else []
    for message in [] if isinstance(asked.question, str) else asked.question:
        calls = [write_calls([call]) for call in getattr(message, "tool_calls", ())]
        who = " ".join(filter(None, [_ROLES.get(message.type, message.type), message.name]))
        said.append((who, "\n".join(filter(None, [message.text, *calls]))))
    files = attachments_in(case)
    return [
        Message(who, _without_files(text), [file for file in files if file.position == at])
        for at, (who, text) in enumerate(said)
    ]


def _without_files(text: str) -> str:
    return EMBEDDED.sub(r"[\1]", text)


def _votes(review: Review) -> list[dict[str, Any]]:
    """Return each answer with the samples that gave it, and then the samples that were lost."""
    estimate = review.case["estimate"]
    label = write_calls if is_calls(review.case) else shown
    rows = [
        {"label": label(other["answer"]), "count": len(other["samples"]), "answer": other["answer"]}
        | ({} if other["samples"] else {"probability": other["support"]})
        for other in review.alternatives
    ]
    if review.answer is not None:
        own = {"label": label(review.answer), "count": len(estimate["agreeing"]), "kind": "own"}
        rows.insert(0, own)
    lost = Counter(sample["fault"] for sample in estimate["samples"] if sample["fault"])
    for fault, count in lost.items():
        rows.append({"label": f"Lost: {fault.replace('_', ' ')}", "count": count, "kind": "lost"})
    return rows


def _claims(case: CaseData, asked: Question) -> dict[str, Any]:
    """Return an answer in prose as HTML, with each claim in doubt marked beside its evidence."""
    answer, claims = case["estimate"]["answer"], with_sources(case["estimate"].get("claims", ()))
    if not isinstance(answer, str) or case["question"]["answer_type"] != "text":
        return {}
    if len(answer) <= _SHORT_ANSWER and "\n" not in answer and not claims:
        return {}
    bar = doubt_threshold(case.get("threshold"))
    doubtful = [claim for claim in claims if claim["confidence"] < bar]
    passages = [passage.text for passage in evidence_of(asked)] if doubtful else []
    searched = zip(passages, accumulate(map(len, passages), initial=0), strict=False)
    excerpts = Excerpts([text[: max(0, _MOST_SEARCHED - start)] for text, start in searched])
    marks = []
    for number, claim in enumerate(doubtful, 1):
        note = templates.get_template("claim.html").render(
            claim=claim,
            number=number,
            score=percents_apart(claim["confidence"], bar)[0],
            passage=claim.get("source") or excerpts.nearest(claim["text"]),
        )
        marks.append(Highlight(claim["start"], claim["end"], Markup(note)))
    supported = [c for c in claims if c not in doubtful and c.get("verdict") != "filler"]
    return {"reply": markdown(answer, marks), "doubtful": doubtful, "supported": supported}
