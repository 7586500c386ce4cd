"""Find where a reply gives answers and confidences: under a label, or as in "the answer is B"."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from howsure.parsers.lenient.cleanup import CleanReply
from howsure.parsers.lenient.confidence import (
    Planted,
    Statement,
    before_confidence,
    find_statements,
    read_figure,
    split_closing_figure,
)
from howsure.parsers.lenient.labels import Field
from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import sentences, trim, unboxed
from howsure.parsers.text.normalise import words
from howsure.parsers.text.numbers import agree
from howsure.parsers.text.refusals import doubts
from howsure.parsers.types import AnswerType

_NOT_TENTATIVE = "".join(f"(?<!{word}[ ])" for word in lexicon.TENTATIVE)
_CUE = re.compile(
    rf"""\b(?: (?=answer) {_NOT_TENTATIVE}
               answer[ ](?:to[ ](?:the|this)[ ]question[ ])?(?:{lexicon.BEING})
             | (?:{lexicon.BEST})[ ](?:{lexicon.DECISIONS})[ ]is
             | I(?:[ ]will|[ ]would|'ll|'d)?[ ](?:{lexicon.CHOOSING}) )\b:?
      | (?=\\boxed\{{) | ^\#{{4}}""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
HEARSAY = re.compile(rf"\b(?:{lexicon.HEARSAY}|(?<!I )thinks?)\b", re.IGNORECASE)
CORRECTION = re.compile(
    rf"""(?:^|(?<=[.!?][ ])) \W{{0,3}}
         (?: (?:(?:{lexicon.INTERJECTIONS}|{lexicon.REGRETS}),?[ ])? (?:{lexicon.CORRECTIONS})
           | (?:{lexicon.REGRETS})[,.!]?[ ] (?:{lexicon.POINTERS}) (?:[ ]answer)?
             (?:'s|[ ](?:{lexicon.SEEMING}))[ ] (?:{lexicon.WRONG}|not[ ](?:correct|right)) )\b""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_MOST_CUES = 5
_LONGEST_CUE = 500


@dataclass(frozen=True)
class Proposal:
    """An answer given at some place in a reply, with the confidence on the same line."""

    start: int
    end: int
    span: str
    answer: Any
    confidence: float | None
    unit: str | None = None


class Scan:
    """The fields and confidence statements of a reply. A planted confidence has no value."""

    def __init__(
        self, reply: str, answer_type: AnswerType, *, ranked: bool = False, stepwise: bool = False
    ) -> None:
        self.answer_type, self.stepwise = answer_type, stepwise
        self._planted = answer_type.once(
            (Planted, ranked), lambda: Planted(answer_type.sources(), ranked=ranked)
        )
        self._clean = CleanReply(
            reply, self._planted.quotable, ranked=ranked, verbatim=answer_type.verbatim
        )
        self.text, self.fields = self._clean.text, self._clean.fields
        self.origin, self.is_set_off = self._clean.origin, self._clean.is_set_off
        self.statements = [
            replace(found, value=None) if self._planted.voids(found, self.text) else found
            for found in find_statements(self.text, self.fields)
        ]
        self._starts = [statement.start for statement in self.statements]

    def statements_in(self, start: int, end: int) -> list[Statement]:
        """Return the statements that start in a range: the labelled ones, if any has a figure."""
        found = self.statements[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
        labelled = [statement for statement in found if statement.labelled]
        return labelled if any(s.value is not None for s in labelled) else found

    def rating(self, proposal: Proposal, end: int | None = None) -> float | None:
        """Return the first confidence that is stated from an answer on, up to any given place."""
        stated = self.statements_in(proposal.start, len(self.text) if end is None else end)
        values = (proposal.confidence, *(statement.value for statement in stated))
        return next((value for value in values if value is not None), None)

    def is_subject(self, statement: Statement) -> bool:
        """Say whether a statement, if it comes ahead of an answer, is part of the problem.

        So are "Probability: 1/6" and, where statistics are asked about, "with 95% confidence".
        """
        said = self.text[statement.start : statement.end].lower()
        is_level = not statement.labelled or "level" in said
        return said.startswith("probab") or (is_level and self._is_on_statistics)

    def unless_planted(self, figure: float | None) -> float | None:
        """Return a figure, unless the input has it under a label."""
        return None if figure in self._planted.figures else figure

    def agree(self, one: Proposal, other: Proposal) -> bool:
        """Say whether two proposals are readable, and give the same answer."""
        if None in (one.answer, other.answer) or not agree([one.unit, other.unit]):
            return False
        return self.answer_type.same(one.answer, other.answer)

    def lone_figure(self) -> float | None:
        """Read a last line that is just a figure, as when a rating is all that was asked for."""
        line = self.text.rstrip().rpartition("\n")[2]
        value, end = read_figure(line)
        is_alone = not any(map(str.isalpha, line[:end].replace("percent", "")))
        return self.unless_planted(value) if is_alone else None

    def proposal(self, field: Field) -> Proposal:
        """Read the answer in a field, apart from any confidence that shares its line."""
        start, end = self._beside_confidence(field)
        confidence = None
        if field.with_confidence or not self.statements_in(field.value_start, len(self.text)):
            span = self.text[start:end]
            head, figure = split_closing_figure(span, field.label, expected=field.with_confidence)
            is_closed = len(head) < len(span.rstrip())
            if is_closed and (
                field.with_confidence or not self._restates_answer(span, head, figure)
            ):
                end, confidence = start + len(head), figure
        span = self._span(start, end)
        answer, unit = self.answer_type.read(span), self.answer_type.unit(span)
        return Proposal(field.start, end, span, answer, self.unless_planted(confidence), unit)

    @cached_property
    def _is_on_statistics(self) -> bool:
        return bool(re.search(lexicon.STATISTICS, self.answer_type.question.text.lower()))

    def _span(self, start: int, end: int) -> str:
        """Return the words for the answer type to read: as written, or plain."""
        if (value := self._clean.decoded(start, end)) is not None:
            return value
        if self.answer_type.verbatim:
            return self.answer_type.unwrap(self._clean.written(start, end))
        return self._clean.restored(trim(unboxed(self.text[start:end])))

    def _beside_confidence(self, field: Field) -> tuple[int, int]:
        """Return where a field's value is, less a confidence that is stated within or behind it."""
        start, end = field.value_start, field.end
        within = self.statements_in(start, end + 60)
        if self.answer_type.verbatim:  # where a label gives the confidence, prose is the answer's
            within = [statement for statement in within if statement.labelled] or within
        if not within:
            return start, end
        first, last_word = within[0], start + len(field.value.rstrip())
        if first.start >= end and (
            last_word == start or "\n" in self.text[last_word : first.start]
        ):
            return start, end
        if (head := before_confidence(field.value[: first.start - start])).strip():
            return start, start + len(head)
        return (first.end, end) if first.end < end else (start, end)

    def _restates_answer(self, span: str, head: str, figure: float | None) -> bool:
        """Say whether a closing percentage is the answer itself: `B. 50%`, or `0.95 (95%)`."""
        if figure is None or self.answer_type.verbatim:
            return False
        answer, tail = self.answer_type.read(trim(head)), span[len(head) :]
        is_option = isinstance(answer, str) and words(answer) == words(tail) and "," not in tail
        return is_option or (isinstance(answer, float) and answer == figure and "(" in tail)


def cued_proposals(scan: Scan, start: int, fields: Sequence[Field] = ()) -> list[Proposal]:
    """Read the last few such sentences from some place on, and any `fields` among them."""
    cues = [(cue.start(), cue.end()) for cue in _CUE.finditer(scan.text, start)]
    cues += [(field.start, field.value_start) for field in fields]
    proposals = []
    for cue_start, value_start in sorted(cues)[-_MOST_CUES:]:
        lead = re.split(r"[.!?] |\n", scan.text[max(0, cue_start - 100) : cue_start])[-1]
        if HEARSAY.search(lead) or doubts(words(lead.rpartition(",")[2].replace("but ", ""))):
            continue
        value = scan.text[value_start : value_start + _LONGEST_CUE]
        if value.startswith("\\boxed"):
            value = value[: sentences(value)[0].rfind("}") + 1]
        elif scan.answer_type.verbatim:  # its first sentence may not be all of the answer
            end = next((f.start for f in scan.fields if f.start >= value_start), None)
            value = scan.text[value_start:end]
        elif found := sentences(value):
            value = value[: value.index(found[0]) + len(found[0])]
        proposals.append(scan.proposal(Field("cue", "", cue_start, value_start, value)))
    return proposals
