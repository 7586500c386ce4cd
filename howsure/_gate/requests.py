"""What a reviewer is asked: the interrupt's payload for an answer or for tool calls."""

import json
from collections import Counter
from typing import Any

from howsure._core.display import as_text, percent
from howsure._gate.case import (
    CaseData,
    allowed_decisions,
    calls_in,
    question_text,
    reasons_in,
    shown_confidence,
)
from howsure._question import Question
from howsure.parsers.types.calls import Calls, same_value, write_calls

ACTION = "review_answer"


def review_request(case: CaseData) -> dict[str, Any]:
    """Return the interrupt's payload, in LangChain's batched review shape."""
    return _calls_request(case) if calls_in(case) else _answer_request(case)


def _answer_request(case: CaseData) -> dict[str, Any]:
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


def _describe(case: CaseData, args: dict[str, Any]) -> str:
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


def _calls_request(case: CaseData) -> dict[str, Any]:
    calls, estimate = calls_in(case), case["estimate"]
    lines = [f"Question: {question_text(case)}"]
    lines += [f"Said with it: {text}"] if (text := case.get("text")) else []
    lines += [f"Confidence: {shown_confidence(case)}", *doubts(case)]
    if others := _others(case):
        lines.append(f"Other samples: {'; '.join(others)}")
    actions = [
        {**call, "description": "\n".join([f"Call: {write_calls([call])}", *lines])}
        for call in calls
    ]
    allowed = allowed_decisions(case)
    return {
        "action_requests": actions,
        "review_configs": [{"action_name": c["name"], "allowed_decisions": allowed} for c in calls],
        "review_id": case["id"],
        **{name: estimate[name] for name in ("confidence", "field_confidence", "alternatives")},
    }


def doubts(case: CaseData) -> list[str]:
    """Return a sentence for each reason that a turn is held."""
    return reasons_in(case) + _dissent(case)


def _dissent(case: CaseData) -> list[str]:
    """Return a sentence for each argument that samples gave otherwise, or else for the turn."""
    calls, others = calls_in(case), case["estimate"]["alternatives"]
    if case["error"]:
        return [f"It could not be checked: {case['error']}"]
    kind = Calls(Question("Which calls?", tools=case["question"]["tools"]))
    own = kind.arguments(calls, calls)
    rivals: dict[str, dict[str, None]] = {}
    sentences = []
    for other in others:
        if _names(other["answer"]) != _names(calls):
            instead = write_calls(other["answer"])
            sentences.append(f"In doubt: which calls to make, if any. Elsewhere: {instead}.")
            continue
        theirs = kind.arguments(other["answer"], calls)
        for path in _differing(own, theirs):
            rivals.setdefault(path, {})[_value(theirs, path)] = None
    return [
        f"In doubt: {path} is {_value(own, path)}, and elsewhere {' or '.join(said)}."
        for path, said in rivals.items()
    ] + sentences


def _differing(own: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """Return the innermost paths at which two turns differ."""
    paths = [
        path
        for path in own | theirs
        if not (path in own and path in theirs and same_value(own[path], theirs[path]))
    ]
    return [path for path in paths if not any(other.startswith(f"{path}.") for other in paths)]


def _value(arguments: dict[str, Any], path: str) -> str:
    return json.dumps(arguments[path], ensure_ascii=False) if path in arguments else "left out"


def _names(calls: list[dict[str, Any]]) -> Counter[str]:
    return Counter(call["name"] for call in calls)


def _others(case: CaseData) -> list[str]:
    samples = case["estimate"]["samples"]
    counts = [
        (write_calls(o["answer"]), len(o["samples"])) for o in case["estimate"]["alternatives"]
    ]
    faults = Counter(sample["fault"] for sample in samples if sample["fault"])
    counts += [(f"lost, {fault.replace('_', ' ')}", count) for fault, count in faults.items()]
    return [f"{what} ({count} of {len(samples)})" for what, count in counts]
