"""The fields in which an answer is corrected, and those fields as a decision."""

import json
from typing import Any

from howsure._core.display import as_text
from howsure._gate.case import calls_in
from howsure._gate.edits import is_record, json_data
from howsure.parsers.types.calls import same_value
from howsure.parsers.types.values import walk
from howsure.review._commas import check_commas
from howsure.review._review import Review
from howsure.review.web._view import Form, first, shown
from howsure.review.web.form.cases import sheet_of
from howsure.review.web.form.fields import ABSENT
from howsure.review.web.form.sheet import Sheet
from howsure.review.web.form.texts import as_sent, like


def sheet_for(review: Review, typed: Form | None, start: Any = ABSENT) -> Sheet | None:
    """Return the form of a record or of calls, unless the reviewer is writing it as JSON."""
    form = typed or {}
    fields = {name: first(form, name) for name in form}
    if "answer" in form and fields.get("change") != "form":
        return None
    try:
        if "answer" in form:
            fields, start = {}, json_data(fields["answer"])
        sheet = sheet_of(review.case, fields, start)
    except (ValueError, LookupError, TypeError):  # it is no JSON, or no list of these calls
        return None
    # A key with no field, such as a misspelt one, would vanish from a form.
    return sheet if sheet and dict(walk(start)).keys() <= dict(walk(sheet.value)).keys() else None


def editor(review: Review, typed: Form | None, start: Any = ABSENT) -> dict[str, Any]:
    """Return the editor of an answer that has no form. It holds what was typed, or `start`."""
    options, own = _options(review), values_for(review, review.answer)
    held = own if start is ABSENT else values_for(review, start)
    if typed and ("answer" in typed or (options and first(typed, "type") == "edit")):
        held = list(map(as_sent, typed.get("answer", ())))
    found = {"kind": kind_of(review), "own": own}
    if options is None:
        return {**found, "text": held[0]}
    return {**found, "options": [(str(i), shown(o), str(i) in held) for i, o in enumerate(options)]}


def values_for(review: Review, answer: Any) -> list[str]:
    """Return what the field `answer` holds for an answer."""
    if (options := _options(review)) is not None:
        held = answer if isinstance(answer, list) else [answer]
        return [str(i) for i, option in enumerate(options) if option in held]
    if answer is None:
        return [""]
    if kind_of(review) == "json":
        return [json.dumps(answer, indent=2, ensure_ascii=False)]
    return [as_sent("\n".join(answer) if kind_of(review) == "entities" else as_text(answer))]


def decision_from(review: Review, form: Form) -> dict[str, Any]:
    """Return the decision that a form holds, which has yet to be checked and typed.

    Raises:
        ValueError: If the form is incomplete, a field does not fit or is ambiguous, or it
            approves an answer that it no longer shows.
    """
    kind = first(form, "type")
    if kind == "approve" and holds_edit(review, form):
        raise ValueError("the answer has been changed, so save the change or discard it")
    if kind == "edit":
        decision = {"type": kind, "answer": _answer_from(review, form)}
    else:
        decision = {"type": kind, "message": first(form, "message")}
    check_commas(review.case, decision)
    return decision


def holds_edit(review: Review, form: Form) -> bool:
    """Say whether a form's fields hold another answer than the model's."""
    if "sheet" in form:
        sheet, untouched = sheet_for(review, form), sheet_for(review, None)
        return bool(sheet and untouched and not same_value(sheet.value, untouched.value))
    held = [as_sent(text) for text in form.get("answer", ()) if text.strip()]
    return bool(held) and held != values_for(review, review.answer)


def kind_of(review: Review) -> str:
    """Return the answer type's name, or `json` for calls and for any answer that has fields."""
    has_fields = calls_in(review.case) or is_record(review.case)
    return "json" if has_fields else str(review.case["question"]["answer_type"])


def _answer_from(review: Review, form: Form) -> Any:
    kind, text = kind_of(review), first(form, "answer")
    if "sheet" in form and (sheet := sheet_for(review, form)):
        sheet.check()
        return sheet.value
    if (options := _options(review)) is not None:
        chosen = [option for i, option in enumerate(options) if str(i) in form.get("answer", [])]
        if kind != "labels" and len(chosen) != 1:
            raise ValueError("choose one of the options")
        return chosen if kind == "labels" else chosen[0]
    if kind == "entities":
        return [line.strip() for line in text.split("\n") if line.strip()]
    if not text.strip():
        raise ValueError("the answer is empty")
    return like(review.answer, text)


def _options(review: Review) -> list[Any] | None:
    question = review.case["question"]
    choices: list[Any] | None = question.get("choices")
    return [True, False] if question["answer_type"] == "boolean" else choices
