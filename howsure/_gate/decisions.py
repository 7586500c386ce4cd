"""A reviewer's decision: check it, and work out the result."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from howsure._core.tools import CallData, schemas_of
from howsure._gate.case import CaseData, Outcome, allowed_decisions, calls_in, portable
from howsure._gate.edits import Fit, MisfitError, checked_record, fitting_schema
from howsure._gate.requests import ACTION
from howsure._question import load_question
from howsure.parsers.types import answer_type_of
from howsure.parsers.types.calls import same_value

Decision = dict[str, Any]
"""One of LangChain's review decisions, with a `type` of approve, edit, reject or respond."""

EXPIRED = "Nobody reviewed this in time."
"""The message of the rejection that ends a wait."""
CLOSED = "The review was closed without a decision."
"""That of the rejection for `Command(goto=END)`, which is Agent Chat UI's "Mark as Resolved"."""

OUTCOMES: dict[str, Outcome] = {
    "approve": "approved",
    "edit": "edited",
    "reject": "rejected",
    "respond": "responded",
}
_LONE_COMMA = re.compile(r"(?<![\d.,])\d+,\d+(?![.,]?\d)")


class Ruling(NamedTuple):
    """How a case ended.

    Attributes:
        outcome: What happened.
        answer: The answer to act on, as JSON data, or `None`.
        message: The reviewer's words, or the provider's error.
        decisions: The reviewer's decision on each tool call.
    """

    outcome: Outcome
    answer: Any
    message: str | None
    decisions: Sequence[Decision] = ()


def check_decision(case: CaseData, decision: Any) -> Decision:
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


def _check_one(case: CaseData, decision: Any, edited: Callable[[Any], Any]) -> Decision:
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


def check_commas(case: CaseData, decision: Mapping[str, Any]) -> None:
    """Raise if a decision's text would be read as a number, and nothing says what its comma is.

    "1,250" is a thousand times more in one country than in another.
    """
    text = decision.get("answer" if decision["type"] == "edit" else "message")
    if not isinstance(text, str) or decision["type"] not in ("edit", "respond"):
        return
    if found := _LONE_COMMA.search(unicodedata.normalize("NFKC", text)):
        answer = result_of(case, check_decision(case, decision)).answer
        if type(answer) in (int, float):
            whole, decimal = found[0].replace(",", ""), found[0].replace(",", ".")
            raise ValueError(f"the comma in {found[0]!r} is ambiguous: write {whole} or {decimal}")


def _edited_answer(case: CaseData, decision: Decision) -> dict[str, Any]:
    action = decision.get("edited_action")
    args = action.get("args") if isinstance(action, Mapping) else decision
    if not isinstance(args, Mapping) or args.get("answer") is None:
        raise ValueError("an edit needs the new answer, in edited_action['args']['answer']")
    data = checked_record(case, args["answer"])
    # An instance's data is kept as it was given, so that its validators change it only once.
    answer = data if isinstance(case["question"]["answer_type"], Mapping) else _typed(case, data)
    return {"name": ACTION, "args": {"answer": portable(answer)}}


def result_of(case: CaseData, decision: Decision) -> Ruling:
    """Return the result of a checked decision. An approved answer is the one that was shown."""
    outcome, message, answer = OUTCOMES[decision["type"]], decision.get("message"), None
    if calls := calls_in(case):
        return Ruling(outcome, remaining(calls, decision), message, separate(decision))
    if outcome == "approved":
        answer = case["estimate"]["answer"]
    elif outcome == "edited":
        answer = decision["edited_action"]["args"]["answer"]
        with suppress(ValueError):  # the inbox also describes an edit that the class refused
            answer = _typed(case, answer)
    elif outcome == "responded":
        with suppress(ValueError):  # a response need not be an answer of the question's type
            answer = _typed(case, checked_record(case, message))
    return Ruling(outcome, answer, message)


def _typed(case: CaseData, value: Any) -> Any:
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


def joined(each: list[Decision]) -> Decision:
    """Return the decisions on a turn's calls as one. Where they differ, the turn was edited."""
    if len(each) == 1:
        return each[0]
    kinds = {decision["type"] for decision in each}
    message = "\n".join(dict.fromkeys(d["message"] for d in each if "message" in d))
    summary = {"type": kinds.pop() if len(kinds) == 1 else "edit", "decisions": each}
    return {**summary, "message": message} if message else summary


def separate(decision: Decision) -> list[Decision]:
    """Return a checked decision as a thread takes it."""
    return list(decision.get("decisions") or [decision])


def remaining(calls: list[CallData], decision: Decision) -> list[CallData] | None:
    """Return the calls that may run, if any may."""
    pairs = zip(calls, separate(decision), strict=True)
    kept = [d.get("edited_action", call) for call, d in pairs if d["type"] in ("approve", "edit")]
    return kept or None


def for_each_call(calls: list[CallData], decision: Any) -> list[Any]:
    """Return a decision for each call, unchecked.

    An edit's `answer` is the list of calls as they should be, with `null` for one to reject. For
    a single call it may be the arguments alone.
    """
    if not isinstance(decision, Mapping):
        return [decision] * len(calls)
    each = decision.get("decisions")
    if each is None and decision.get("type") != "edit":
        each = [decision] * len(calls)
    elif each is None and decision.get("answer") is None:
        each = [decision]
    elif each is None:
        answer = fitting_schema({"type": ["array", "object"]}, decision["answer"])
        if isinstance(answer, dict):
            answer = [answer if set(answer) == {"name", "args"} else {"args": answer}]
        note = {"message": decision.get("message")}
        each = [{**_change(calls[at : at + 1], new), **note} for at, new in enumerate(answer)]
    if not isinstance(each, list) or len(each) != len(calls):
        raise ValueError(
            f"give a decision or an edit for each of the {len(calls)} call(s), in their order; "
            "in an edit, null rejects a call"
        )
    _check_unambiguous(decision.get("type"), [own for own in each if isinstance(own, Mapping)])
    return each


def edited_call(case: CaseData, call: CallData, decision: Decision) -> CallData:
    """Return the call that an edit asks for, checked against its tool's schema."""
    action, name = decision.get("edited_action"), call["name"]
    if not isinstance(action, Mapping) or not isinstance(action.get("args"), Mapping):
        raise ValueError("an edit needs the call's new arguments, in edited_action['args']")
    if action.get("name", name) != name:
        raise ValueError(f"an edit changes the arguments of {name}, and cannot call another tool")
    schema = schemas_of(case["question"]["tools"]).get(name, {})
    args = to_jsonable_python(dict(action["args"]))
    args = {key: _unquoted(schema, key, value) for key, value in args.items()}
    fit = Fit(schema, call["args"], is_call=True)
    args = fit.read(args)
    if fit.reasons:
        raise MisfitError(fit.reasons, f"call to {name}")
    return {"name": name, "args": args}


def _check_unambiguous(summary: Any, each: list[Mapping[str, Any]]) -> None:
    """Refuse a decision of which a part would be ignored, since a call might run against it."""
    for own in each:
        if summary not in (None, "edit", own.get("type")):
            raise ValueError(f"the decision says both {summary!r} and {own.get('type')!r}")
        if own.get("args") is not None:
            raise ValueError("new arguments need an edit, with them in edited_action['args']")


def _change(old: list[CallData], new: Any) -> Decision:
    if new is None:
        return {"type": "reject"}
    if same_value(old, [new]):
        return {"type": "approve"}
    return {"type": "edit", "edited_action": new}


def _unquoted(schema: Mapping[str, Any], key: str, value: Any) -> Any:
    """Front ends send every value as a string, also where the tool takes none."""
    if isinstance(value, str):
        own = {
            "$defs": schema.get("$defs", {}),
            "allOf": [schema.get("properties", {}).get(key, {})],
        }
        try:
            fitting_schema(own, json.dumps(value))
        except ValueError:
            with suppress(ValueError):
                return json.loads(value)
    return value
