"""What a reviewer is asked: the interrupt's payload for an answer or for tool calls."""

import json
from collections import Counter
from itertools import chain, islice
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
from howsure.parsers.types.calls import LEFT_OUT, Calls, Difference, call_names, write_calls
from howsure.parsers.types.values import path_name, walk

ACTION = "review_answer"
_MOST_NAMED = 10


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
    lines += [f"Confidence: {shown_confidence(case)}", *reasons_in(case)]
    found, closing = _differences(case), _replacements(case)
    if paths := _free_text(case, found):
        option = json.dumps(dict.fromkeys(paths, "ignore"), ensure_ascii=False)
        closing.append(f"The samples differ only in free text. To ignore it, set fields={option}.")
    if others := _others(case):
        closing.append(f"Other samples: {'; '.join(others)}")
    # Each call has only its own arguments' doubts, or the payload would grow with the square.
    actions = []
    for call, name, own in zip(calls, call_names(calls), found, strict=True):
        about = [f"Call: {write_calls([call])}", *lines, *_dissent(name, own), *closing]
        actions.append({**call, "description": "\n".join(about)})
    allowed = allowed_decisions(case)
    return {
        "action_requests": actions,
        "review_configs": [{"action_name": c["name"], "allowed_decisions": allowed} for c in calls],
        "review_id": case["id"],
        **{name: estimate[name] for name in ("confidence", "field_confidence", "alternatives")},
    }


def doubts(case: CaseData) -> list[str]:
    """Return a sentence for each reason that some calls are held, and for the first arguments."""
    each = map(_dissent, call_names(calls_in(case)), _differences(case))
    arguments = islice(chain.from_iterable(each), _MOST_NAMED)
    return [*reasons_in(case), *arguments, *_replacements(case)]


def _differences(case: CaseData) -> list[list[Difference]]:
    """Return, for each call, where samples that make the same calls give other arguments."""
    calls, estimate = calls_in(case), case["estimate"]
    found: list[list[Difference]] = [[] for _ in calls]
    kind = Calls(Question("Which calls?", tools=case["question"]["tools"]))
    shares, votes = estimate["field_confidence"], len(estimate["samples"])
    answered = sum(sample["answer"] is not None for sample in estimate["samples"])

    def counts(at: int, difference: Difference) -> bool:
        """What `fields` ignores has no share, and what its rules accept has every vote."""
        share = shares.get(path_name((names[at], *difference.path)))
        if share is None:
            return not shares or difference.path not in given[at]
        return not votes or round(share * votes) < answered

    names, given = call_names(calls), [dict(walk(call["args"])) for call in calls]
    for other in (each["answer"] for each in estimate["alternatives"]):
        if _names(other) == _names(calls):
            for at, partner in kind.pairs(calls, other).items():
                differences = kind.differences(calls[at], other[partner])
                found[at] += [each for each in differences if counts(at, each)]
    return found


def _dissent(name: str, differences: list[Difference]) -> list[str]:
    """Return a sentence for each argument of a call that samples gave otherwise."""
    rivals: dict[str, dict[str, None]] = {}
    for path, own, other, _ in differences:
        rivals.setdefault(f"{path_name((name, *path))} is {_value(own)}", {})[_value(other)] = None
    return [f"In doubt: {own}, and elsewhere {' or '.join(said)}." for own, said in rivals.items()]


def _replacements(case: CaseData) -> list[str]:
    """Return why the calls have no score, or a sentence for each other set that samples made."""
    if case["error"]:
        return [f"It could not be checked: {case['error']}"]
    own, others = _names(calls_in(case)), case["estimate"]["alternatives"]
    return [
        f"In doubt: which calls to make, if any. Elsewhere: {_first_calls(other['answer'])}."
        for other in others
        if _names(other["answer"]) != own
    ]


def _free_text(case: CaseData, found: list[list[Difference]]) -> list[str]:
    """Return the arguments in doubt as `fields` names them, if all of them are free text."""
    by_path: dict[str, list[Difference]] = {}
    for call, differences in zip(calls_in(case), found, strict=True):
        for each in differences:
            steps = (step for step in each.path if isinstance(step, str))
            by_path.setdefault(path_name((call["name"], *steps)), []).append(each)
    is_all = all(any(each.is_free_text for each in own) for own in by_path.values())
    return list(by_path) if is_all and not _replacements(case) else []


def _value(value: Any) -> str:
    return "left out" if value is LEFT_OUT else json.dumps(value, ensure_ascii=False)


def _first_calls(calls: list[dict[str, Any]]) -> str:
    more = len(calls) - _MOST_NAMED
    return write_calls(calls[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _names(calls: list[dict[str, Any]]) -> Counter[str]:
    return Counter(call["name"] for call in calls)


def _others(case: CaseData) -> list[str]:
    samples = case["estimate"]["samples"]
    counts = [
        (_first_calls(o["answer"]), len(o["samples"])) for o in case["estimate"]["alternatives"]
    ]
    faults = Counter(sample["fault"] for sample in samples if sample["fault"])
    counts += [(f"lost, {fault.replace('_', ' ')}", count) for fault, count in faults.items()]
    return [f"{what} ({count} of {len(samples)})" for what, count in counts]
