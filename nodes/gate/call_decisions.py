"""Decisions on tool calls. A thread takes one for each call, and the inbox one for them all."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from howsure._core.tools import CallData, schemas_of
from howsure.nodes.gate.cases import Case
from howsure.nodes.gate.misfits import Fit, MisfitError
from howsure.nodes.gate.schemas import fitting_schema
from howsure.parsers.types.calls import same_value

Decision = dict[str, Any]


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


def edited_call(case: Case, call: CallData, decision: Decision) -> CallData:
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
