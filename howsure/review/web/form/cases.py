"""From a case to its form."""

from collections.abc import Mapping
from typing import Any

from howsure._core.display import percents_apart
from howsure._core.tools import CallData, schemas_of
from howsure._gate.case import CaseData, calls_in
from howsure._gate.decisions import remaining
from howsure._gate.edits import is_record, record_schema
from howsure._gate.shapes import Shapes
from howsure.parsers.types.calls import write_calls
from howsure.parsers.types.values import path_name, walk
from howsure.review.web.form.building import Builder, TooLargeError
from howsure.review.web.form.fields import ABSENT, Field, Rival
from howsure.review.web.form.places import Place
from howsure.review.web.form.rows import pair_rows
from howsure.review.web.form.sheet import Section, Sheet


def sheet_of(case: CaseData, typed: Mapping[str, str], start: Any = ABSENT) -> Sheet | None:
    """Return the form for a record or for calls, unless it would be too large.

    Args:
        case: What is reviewed.
        typed: The posted fields. One that is missing holds its value in `start`.
        start: An edit's answer to begin with, in place of the model's.
    """
    if not (calls_in(case) or is_record(case)):
        return None
    others = [Rival(o["answer"], len(o["samples"])) for o in case["estimate"]["alternatives"]]
    try:
        sheet = (_of_calls if calls_in(case) else _of_record)(case, others, typed, start)
    except TooLargeError:
        return None
    sheet.is_fresh = start is ABSENT and typed.keys() <= {"sheet", "change"}
    return sheet


def edited_answer(case: CaseData, decision: Mapping[str, Any] | None) -> Any:
    """Return the answer of a stored edit, with `None` in place of a call that is not to run."""
    if not decision or decision["type"] != "edit":
        return ABSENT
    if not (calls := calls_in(case)):
        return decision["edited_action"]["args"]["answer"]
    each = zip(calls, decision.get("decisions") or [decision], strict=True)
    return [next(iter(remaining([call], dict(own)) or ()), None) for call, own in each]


def _of_record(case: CaseData, others: list[Rival], typed: Mapping[str, str], start: Any) -> Sheet:
    schema, answer = record_schema(case), case["estimate"]["answer"]
    own, rivals = (ABSENT, []) if answer is None else (answer, others)
    root = _build(case, Place("f", schema, own, own if start is ABSENT else start, rivals, typed))
    _weigh(root, case)
    return Sheet([Section(root, schema, answer)])


def _of_calls(case: CaseData, others: list[Rival], typed: Mapping[str, str], start: Any) -> Sheet:
    calls, schemas = calls_in(case), schemas_of(case["question"]["tools"])
    paired = [(other, _pairs(calls, other.value)) for other in others]
    sheet = Sheet([])
    for at, (call, first) in enumerate(
        zip(calls, calls if start is ABSENT else start, strict=True)
    ):
        tool, own, begun = call["name"], call["args"], first or call
        if begun["name"] != tool:
            raise ValueError("an edit cannot call another tool")
        schema = {"type": "object", **schemas.get(tool, {})}
        rivals = [
            Rival(o.value[pairs[at]]["args"], o.samples) for o, pairs in paired if at in pairs
        ]
        title = f"call {at + 1}" if len(calls) > 1 else ""
        root = _build(case, Place(f"f{at}", schema, own, begun["args"], rivals, typed, title=title))
        is_skipped = first is None or f"skip:{root.name}" in typed
        without = sum(other.samples for other, pairs in paired if at not in pairs)
        sheet.sections.append(Section(root, schema, own, tool, is_skipped, without))
    for (turn, samples), pairs in paired:
        made = (call for at, call in enumerate(turn) if at not in pairs.values())
        sheet.other_calls.update({write_calls([call]): samples for call in made})
    return sheet


def _build(case: CaseData, place: Place) -> Field:
    verb, name, id = [*place.typed.get("change", "").split(" ", 2), "", ""][:3]
    return Builder(
        Shapes(place.schema),
        (verb, name, id),
        len(case["estimate"]["agreeing"]),
        bool(calls_in(case)),
    ).build(place)


def _pairs(calls: list[CallData], other: list[CallData]) -> dict[int, int]:
    """Return the position in another turn of each call that it makes too."""
    pairs: dict[int, int] = {}
    for tool in {call["name"] for call in calls}:
        own, theirs = ([at for at, c in enumerate(t) if c["name"] == tool] for t in (calls, other))
        found = pair_rows([calls[at] for at in own], [other[at] for at in theirs])
        pairs |= {own[one]: theirs[two] for one, two in found.items()}
    return pairs


def _weigh(root: Field, case: CaseData) -> None:
    """Unmark what the comparison overlooks, and mark what only its probability puts in doubt."""
    shares = case["estimate"]["field_confidence"]
    # Votes count a row by its position, so one that a sample left out lowers all after it.
    is_weighed = any("field_probability" in sample for sample in case["estimate"]["samples"])
    threshold = case.get("threshold") if is_weighed else None
    best = max(shares.values(), default=0)
    paths = [path for path, _ in walk(case["estimate"]["answer"])]
    opened = {path[:-1] for path in paths if path_name(path) in shares}  # a set has no paths
    overlooked = {path_name(path) for path in paths if path[:-1] in opened} - shares.keys()
    for _, each in root.walk() if shares else ():
        if each.path in overlooked:
            each.is_doubtful = False
        share = shares.get(each.path, best)
        if threshold and share < min(best, threshold) and not (each.is_group or each.is_doubtful):
            each.is_doubtful, each.doubt = True, f"{percents_apart(share, threshold)[0]} confidence"
