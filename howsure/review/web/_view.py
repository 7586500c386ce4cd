"""A case in the terms that the page shows, and a form's fields as a decision."""

import json
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from howsure._core.stored import load_question
from howsure._core.tools import are_calls, schemas_of
from howsure.nodes.gate.cases import as_text, calls_in, is_calls
from howsure.parsers.types.calls import write_calls
from howsure.review._review import Review
from howsure.review._store import now

Form = Mapping[str, list[str]]

_ROLES = {"human": "User", "ai": "Assistant", "system": "System", "tool": "Tool"}


def shown(answer: Any) -> str:
    """Return an answer as a person reads it."""
    if isinstance(answer, bool):
        return "Yes" if answer else "No"
    if are_calls(answer):
        return write_calls(answer)
    if isinstance(answer, list) and not any(isinstance(item, dict | list) for item in answer):
        return ", ".join(map(as_text, answer)) or "(none apply)"
    return "No answer" if answer is None else as_text(answer)


def age(time: datetime) -> str:
    """Say how long ago something was."""
    seconds = (now() - time).total_seconds()
    return f"{span(seconds)} ago" if seconds >= 60 else "just now"


def span(seconds: float) -> str:
    """Say how long something takes, in its largest unit."""
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return "under a minute"


def conversation(review: Review) -> list[tuple[str, str]]:
    """Return who said what, where the question is a conversation."""
    asked = load_question({"question": review.case["question"]["question"]}).question
    turns = []
    for message in [] if isinstance(asked, str) else asked:
        calls = [f"{c['name']}({as_text(c['args'])})" for c in getattr(message, "tool_calls", ())]
        blocks = [f"[{b['type']}]" for b in message.content_blocks if _is_attachment(b["type"])]
        who = " ".join(filter(None, [_ROLES.get(message.type, message.type), message.name]))
        turns.append((who, "\n".join(filter(None, [message.text, *blocks, *calls]))))
    return turns


def votes(review: Review) -> list[dict[str, Any]]:
    """Return each answer with the samples that gave it, and then the samples that were lost."""
    estimate = review.case["estimate"]
    label = write_calls if is_calls(review.case) else shown
    rows = [
        {"label": label(other["answer"]), "count": len(other["samples"])}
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


def editor(review: Review, typed: Form | None) -> dict[str, Any]:
    """Return the editor for an answer type, holding the model's answer or what was typed."""
    kind, answer = _kind(review), review.answer
    if (options := _options(review)) is not None:
        held = answer if isinstance(answer, list) else [answer]
        own = [str(i) for i, option in enumerate(options) if option in held]
        chosen = own if typed is None else typed.get("answer", [])
        items = [(str(i), shown(option), str(i) in chosen) for i, option in enumerate(options)]
        return {"kind": kind, "options": items}
    if typed is not None:
        text = first(typed, "answer")
    elif answer is None:
        text = ""
    elif kind in ("json", "calls"):
        text = json.dumps(answer, indent=2, ensure_ascii=False)
    else:
        text = "\n".join(answer) if kind == "entities" else as_text(answer)
    schema = review.case["question"]["answer_type"]["schema"] if kind == "json" else None
    if calls := calls_in(review.case):
        schemas = schemas_of(review.case["question"]["tools"])
        schema = {call["name"]: schemas.get(call["name"]) for call in calls}
    return {"kind": kind, "text": text, "schema": schema and json.dumps(schema, indent=2)}


def decision_from(review: Review, form: Form) -> dict[str, Any]:
    """Return the decision that a form holds, unchecked."""
    kind = first(form, "type")
    if kind != "edit":
        return {"type": kind, "message": first(form, "message")}
    if (options := _options(review)) is not None:
        chosen = [option for i, option in enumerate(options) if str(i) in form.get("answer", [])]
        if _kind(review) == "labels":
            return {"type": kind, "answer": chosen}
        if len(chosen) != 1:
            raise ValueError("choose one of the options")
        return {"type": kind, "answer": chosen[0]}
    text = first(form, "answer")
    if _kind(review) == "entities":
        return {"type": kind, "answer": [line.strip() for line in text.split("\n") if line.strip()]}
    if not text.strip():
        raise ValueError("the answer is empty")
    return {"type": kind, "answer": text}


def first(form: Form, name: str) -> str:
    """Return a field's text. Browsers send each line break as CR LF."""
    return form.get(name, [""])[0].replace("\r\n", "\n")


def _kind(review: Review) -> str:
    kind = review.case["question"]["answer_type"]
    return kind if isinstance(kind, str) else "json"


def _options(review: Review) -> list[Any] | None:
    choices: list[Any] | None = review.case["question"].get("choices")
    return [True, False] if _kind(review) == "boolean" else choices


def _is_attachment(block_type: str) -> bool:
    return block_type in ("image", "audio", "video", "file")
