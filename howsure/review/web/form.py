"""Where an answer is corrected, and what was typed there as a decision.

The browser holds no more than the form's fields. Each request builds the form anew from the case
and those fields, so one piece of code draws it, reads it, adds a row and restores a draft.
"""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from howsure._core.display import as_text, percents_apart
from howsure._core.tools import CallData, schemas_of
from howsure._gate.case import CaseData, allowed_decisions, calls_in
from howsure._gate.decisions import Decision, check_commas, for_each_call, remaining, separate
from howsure._gate.edits import (
    Fit,
    MisfitError,
    checked_record,
    is_record,
    json_data,
    record_schema,
)
from howsure._gate.shapes import Schema, Shapes
from howsure.parsers.types.calls import same_value, write_calls
from howsure.parsers.types.values import Path, path_name, walk
from howsure.review._review import Review
from howsure.review.web.fields import (
    ABSENT,
    Field,
    FieldBuilder,
    FieldSpec,
    Rival,
    TooLargeError,
    as_sent,
    like,
    pair_rows,
)
from howsure.review.web.pages import Form, first, shown

_STOPS = ("reject", "respond")


@dataclass
class Section:
    """A record, or one call.

    Attributes:
        tool: The name of the call's tool.
        choice: The reviewer's decision on the call: `approve`, `reject` or `respond`.
        messages: What they have written for each of the last two.
        without: How many samples did not make the call.
    """

    root: Field
    schema: Schema
    own: Any
    tool: str | None = None
    choice: str = "approve"
    messages: dict[str, str] = field(default_factory=dict)
    without: int = 0

    @property
    def is_skipped(self) -> bool:
        """Whether the call is not to run."""
        return self.choice != "approve"

    def refuse(self, reasons: Mapping[Path, str]) -> None:
        """Put each reason beside its field, or the nearest that there is."""
        fields = dict(self.root.walk())
        for path, reason in reasons.items():
            nearest = next(path[:at] for at in range(len(path), -1, -1) if path[:at] in fields)
            fields[nearest].reason = fields[nearest].reason or reason


@dataclass
class AnswerForm:
    """The form.

    Attributes:
        case: What is reviewed.
        other_calls: The calls that only other samples made, and how many made each.
        is_fresh: Whether nothing has been typed into it.
    """

    case: CaseData
    sections: list[Section]
    other_calls: Counter[str] = field(default_factory=Counter)
    is_fresh: bool = False

    @property
    def fields(self) -> list[Field]:
        """Every field that counts."""
        return [f for each in self.sections if not each.is_skipped for _, f in each.root.walk()]

    @property
    def is_changed(self) -> bool:
        """Whether it holds anything but the model's answer."""
        return not self.is_fresh and any(s.is_skipped or s.root.is_changed for s in self.sections)

    @property
    def value(self) -> Any:
        """The answer that it holds, unchecked."""
        if (first := self.sections[0]).tool is None:
            return None if first.root.value is ABSENT else first.root.value
        return [
            None if each.is_skipped else {"name": each.tool, "args": each.root.value}
            for each in self.sections
        ]

    def check(self) -> None:
        """Put a reason beside each field that does not fit, and raise if there is one."""
        for section in self.sections:
            if section.root.is_changed and not section.is_skipped:
                fit = Fit(section.schema, section.own, is_call=section.tool is not None)
                fit.read(section.root.value)
                section.refuse(fit.reasons)
        try:
            if not any(each.reason for each in self.fields):
                checked_record(self.case, self.value)
        except MisfitError as error:  # which the answer's own class raised
            self.sections[0].refuse(error.reasons)
        if reasons := {(each.title,): each.reason for each in self.fields if each.reason}:
            raise MisfitError(reasons)

    def decision(self) -> Decision:
        """Return the edit that it holds, in which each call has a decision of its own."""
        self.check()
        edit: Decision = {"type": "edit", "answer": self.value}
        if calls := calls_in(self.case):
            edit["decisions"] = [
                {"type": s.choice, "message": s.messages[s.choice]} if s.is_skipped else own
                for s, own in zip(self.sections, for_each_call(calls, edit), strict=True)
            ]
        return edit

    def recall(self, error: str, refused: Any) -> None:
        """Put each reason for which the graph refused an answer beside its value, if it remains."""
        each = [call and call["args"] for call in refused] if calls_in(self.case) else [refused]
        for number, (section, answer) in enumerate(zip(self.sections, each, strict=True), 1):
            if each[1:] and f": in call {number}, " not in error:
                continue
            values = dict(walk(answer))
            for path, part in section.root.walk():
                _, named, rest = error.replace("; ", ": ").partition(f": {path_name(path)}: ")
                if named and path in values and same_value(values[path], part.value):
                    part.reason = error[-len(rest) :].partition("; ")[0]


def sheet_of(case: CaseData, typed: Mapping[str, str], start: Any = ABSENT) -> AnswerForm | None:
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


def edited_answer(case: CaseData, decision: Decision | None) -> Any:
    """Return the answer of a stored edit, with `None` in place of a call that is not to run."""
    if not decision or decision["type"] != "edit":
        return ABSENT
    if not (calls := calls_in(case)):
        return decision["edited_action"]["args"]["answer"]
    each = zip(calls, separate(decision), strict=True)
    return [next(iter(remaining([call], own) or ()), None) for call, own in each]


def choices_in(decision: Decision | None) -> Form:
    """Return the fields that hold a stored decision on each of several calls."""
    fields: dict[str, list[str]] = {}
    for at, own in enumerate((decision or {}).get("decisions", ())):
        if (kind := own["type"]) in _STOPS:
            fields |= {f"do:f{at}": [kind], f"{kind}:f{at}": [own.get("message", "")]}
    return fields


def _of_record(
    case: CaseData, others: list[Rival], typed: Mapping[str, str], start: Any
) -> AnswerForm:
    schema, answer = record_schema(case), case["estimate"]["answer"]
    own, rivals = (ABSENT, []) if answer is None else (answer, others)
    root = _build(
        case, FieldSpec("f", schema, own, own if start is ABSENT else start, rivals, typed)
    )
    _weigh(root, case)
    return AnswerForm(case, [Section(root, schema, answer)])


def _of_calls(
    case: CaseData, others: list[Rival], typed: Mapping[str, str], start: Any
) -> AnswerForm:
    calls, schemas = calls_in(case), schemas_of(case["question"]["tools"])
    paired = [(other, _pairs(calls, other.value)) for other in others]
    sheet = AnswerForm(case, [])
    for at, (call, edit) in enumerate(zip(calls, calls if start is ABSENT else start, strict=True)):
        tool, own, begun = call["name"], call["args"], edit or call
        if begun["name"] != tool:
            raise ValueError("an edit cannot call another tool")
        schema = {"type": "object", **schemas.get(tool, {})}
        rivals = [
            Rival(o.value[pairs[at]]["args"], o.samples) for o, pairs in paired if at in pairs
        ]
        spec = FieldSpec(f"f{at}", schema, own, begun["args"], rivals, typed)
        root = _build(case, replace(spec, call=f" (call {at + 1})" if calls[1:] else ""))
        root.title = f"Call {at + 1}" if calls[1:] else ""
        choice = typed.get(f"do:f{at}")
        choice = choice if choice in _STOPS else "reject" if edit is None else "approve"
        messages = {kind: typed.get(f"{kind}:f{at}", "") for kind in _STOPS}
        without = sum(other.samples for other, pairs in paired if at not in pairs)
        sheet.sections.append(Section(root, schema, own, tool, choice, messages, without))
    for (theirs, samples), pairs in paired:
        made = (theirs[at] for at in sorted(set(range(len(theirs))) - set(pairs.values())))
        sheet.other_calls.update({write_calls([call]): samples for call in made})
    return sheet


def _build(case: CaseData, spec: FieldSpec) -> Field:
    verb, name, id = [*spec.typed.get("change", "").split(" ", 2), "", ""][:3]
    return FieldBuilder(
        Shapes(spec.schema),
        (verb, name, id),
        len(case["estimate"]["agreeing"]),
        bool(calls_in(case)),
    ).build(spec)


def _pairs(calls: list[CallData], other: list[CallData]) -> dict[int, int]:
    """Return the position in another sample of each call that it makes too."""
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


def sheet_for(review: Review, typed: Form | None, start: Any = ABSENT) -> AnswerForm | None:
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


def offered(review: Review) -> list[str]:
    """Return the decisions that the page takes. An audit takes only those that are verdicts."""
    allowed = allowed_decisions(review.case)
    return [kind for kind in allowed if kind != "respond" or review.kind != "audit"]


def decision_from(review: Review, form: Form) -> Decision:
    """Return the decision that a form holds, which has yet to be checked and typed.

    Raises:
        ValueError: If the form is incomplete, a field does not fit or is ambiguous, or the
            decision would do something else than the form shows.
    """
    kind = first(form, "type")
    if kind == "approve" and holds_edit(review, form):
        raise ValueError("the answer has been changed, so save the change or discard it")
    if kind == "respond" and calls_in(review.case)[1:]:
        raise ValueError("a result belongs to one call, so give it beside that call")
    decision = {"type": kind, "message": first(form, "message")}
    if kind == "edit":
        sheet = sheet_for(review, form) if "sheet" in form else None
        decision = sheet.decision() if sheet else {"type": kind, "answer": _answer(review, form)}
    if review.kind == "audit" and any(own["type"] == "respond" for own in separate(decision)):
        raise ValueError("an audit takes a verdict: approve, edit or reject it")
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


def _answer(review: Review, form: Form) -> Any:
    kind, text = kind_of(review), first(form, "answer")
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
