"""Decide which answer a reply ends on, and which confidence belongs to it."""

import re
from dataclasses import replace

from howsure.parsers.lenient import conflicts
from howsure.parsers.lenient.conflicts import earlier_ratings
from howsure.parsers.lenient.labels import Field
from howsure.parsers.lenient.scan import CORRECTION, Proposal, Scan, cued_proposals
from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import sentences, trim
from howsure.parsers.text.normalise import words
from howsure.parsers.text.refusals import doubts

_CONCLUSION = re.compile(
    rf"(?:{lexicon.CONCLUSIONS})\b|the\b.{{1,200}}(?:\b(?:is|are)\b|:) \S{{1,40}}$",
    re.IGNORECASE,
)
_STAGE_NUMBER = re.compile(r"\d[.)] ")
_DOUBTS = (
    conflicts.runs_on,
    conflicts.answers_another,
    conflicts.is_cited,
    conflicts.is_replaced,
    conflicts.is_given_up,
)
MOST_GUESSES = 100


def final_proposal(scan: Scan) -> Proposal | None:
    """Return the answer that the reply settles on, or `None` if it puts none forward.

    That is the last labelled answer. Without a label it is the last "the answer is", and failing
    that a reply that is only an answer. It is unreadable where the reply may mean another.
    """
    labelled = [field for field in scan.fields if field.kind == "answer"]
    proposal: Proposal | None
    if labelled:
        proposal = scan.proposal(labelled[-1])
        is_open = proposal.answer is None or conflicts.has_rival(scan, labelled, proposal)
        proposal = proposal if is_open else _after_label(scan, proposal)
    elif cued := cued_proposals(scan, 0, [field for field in scan.fields if field.kind == "cue"]):
        proposal = cued[-1]
        is_open = any(conflicts.follows_question(scan, other, cued[-1]) for other in cued[:-1])
    else:
        proposal, is_open = _under_other_label(scan) or _bare_proposal(scan), False
    if proposal and (is_open or any(doubt(scan, proposal) for doubt in _DOUBTS)):
        return replace(proposal, answer=None)
    return proposal


def _after_label(scan: Scan, proposal: Proposal) -> Proposal:
    """Heed what follows a labelled answer: a correction, or another answer in a sentence."""
    verbatim = scan.answer_type.verbatim
    if correction := CORRECTION.search(scan.text, proposal.end if verbatim else proposal.start):
        later = cued_proposals(scan, correction.start())
        return later[-1] if later else replace(proposal, answer=None)
    # Where any words are an answer, so is any aside.
    others = [] if verbatim else cued_proposals(scan, proposal.end)
    is_disputed = any(c.answer is not None and not scan.agree(proposal, c) for c in others)
    return replace(proposal, answer=None) if is_disputed else proposal


def listed_guesses(scan: Scan, *, asked_for: bool) -> list[Proposal]:
    """Return the proposals of a reply that lists several guesses, and corrects none."""
    labelled = [field for field in scan.fields if field.kind == "answer"]
    is_list = 1 < len(labelled) <= MOST_GUESSES and (
        asked_for or all("guess" in f.label.lower() for f in labelled)
    )
    if not is_list or CORRECTION.search(scan.text, labelled[0].start):
        return []
    if conflicts.asks(scan.text[labelled[0].end : labelled[-1].start]):
        return []
    proposals = []
    for field, end in zip(
        labelled, [*(f.start for f in labelled[1:]), len(scan.text)], strict=True
    ):
        proposal, stated = scan.proposal(field), scan.statements_in(field.start, end)
        proposals.append(replace(proposal, confidence=stated[0].value) if stated else proposal)
    return proposals


def confidence_in(scan: Scan, proposal: Proposal | None) -> float | None:
    """Return the confidence stated for an answer: the lowest after it, or the last before it."""
    start = proposal.start if proposal else 0
    after = scan.statements_in(start, len(scan.text))
    values = [statement.value for statement in after if statement.value is not None]
    if proposal and proposal.confidence is not None:
        values = [
            proposal.confidence,
            *(s.value for s in after if s.labelled and s.value is not None),
        ]
    elif proposal and not after:
        return _confidence_before(scan, proposal)
    return min([*values, *earlier_ratings(scan, proposal)]) if values else None


def _confidence_before(scan: Scan, proposal: Proposal) -> float | None:
    earlier = [f for f in scan.fields if f.kind == "answer" and f.start < proposal.start]
    before = scan.statements_in(earlier[-1].start if earlier else 0, proposal.start)
    if earlier:
        previous = scan.proposal(earlier[-1])
        if previous.answer is not None and not scan.agree(proposal, previous):
            return None  # it was stated for an answer that the reply then gave up
        if not before:
            return previous.confidence
    stated = [statement for statement in before if not scan.is_subject(statement)]
    return stated[-1].value if stated else None


def _under_other_label(scan: Scan) -> Proposal | None:
    """Read `Label: value` where the form has the answer's line: the label may be a translation."""
    rating = next((field for field in scan.fields if field.kind == "confidence"), None)
    if rating is None or scan.answer_type.verbatim or scan.stepwise:
        return None
    *above, line = scan.text[: rating.start].rstrip().split("\n")
    label, _, value = line.replace("：", ":").partition(":")
    is_label = len(label.split()) <= 3 and label[:1].isalpha() and not any(map(str.isdigit, label))
    if (
        len(label) < 2
        or not is_label
        or doubts(words(label))
        or not scan.answer_type.is_exactly(trim(value))
    ):
        return None
    if any(scan.answer_type.is_exactly(trim(other.partition(":")[2])) for other in above[-20:]):
        return None  # it is one item of a list
    start = sum(len(other) + 1 for other in above)
    return scan.proposal(Field("answer", label, start, start + len(label) + 1, value))


def _bare_proposal(scan: Scan) -> Proposal | None:
    """Read a reply that is just an answer, or that opens with one or closes with a conclusion."""
    opening = scan.text[: scan.fields[0].start] if scan.fields else scan.text
    whole = scan.proposal(Field("answer", "", 0, 0, opening))
    parts = sentences(whole.span)
    if scan.answer_type.open_ended:
        # Any words could be an answer, so only a confidence beside them shows that they are one.
        is_rated = confidence_in(scan, whole) is not None
        return whole if is_rated and len(parts) == 1 else None
    if scan.answer_type.is_plainly(whole.span):
        return whole
    conclusion = None if scan.answer_type.verbatim else _closing_conclusion(scan)
    return conclusion or replace(whole, answer=None)


def _closing_conclusion(scan: Scan) -> Proposal | None:
    """Read the last sentence that is not a confidence, if it is worded as a conclusion."""
    end = len(scan.text)
    for sentence in reversed(sentences(scan.text)[-2:]):
        start = scan.text.rfind(sentence, 0, end)
        marker = _STAGE_NUMBER.match(sentence)
        skip = marker.end() if marker else 0
        proposal = scan.proposal(Field("cue", "", start, start + skip, sentence[skip:]))
        # A bare answer that comes after the confidence repeats the decision.
        repeats = scan.statements_in(0, start) and scan.answer_type.is_plainly(proposal.span)
        if proposal.answer is not None and (repeats or _CONCLUSION.match(sentence, skip)):
            return proposal
        if not scan.statements_in(start, end):
            break
        end = start
    return None
