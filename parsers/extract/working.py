"""The ratings ahead of an answer: which are of its working, and which closed another answer."""

import re
from collections.abc import Iterator

from howsure.parsers.extract.confidence import Statement
from howsure.parsers.extract.cues import CORRECTION, HEARSAY, cued_proposals
from howsure.parsers.extract.fields import Field, in_quotation
from howsure.parsers.extract.scan import Proposal, Scan
from howsure.parsers.text import lexicon
from howsure.parsers.text.normalise import words
from howsure.parsers.text.spans import sentences, trim

STEP = re.compile(r"\W{0,4}step \d", re.IGNORECASE)
_LIST_ITEM = re.compile(rf"\s{{0,8}}(?:[-*•] |\d{{1,2}}[.)] )|{STEP.pattern}", re.IGNORECASE)
_GOES_ON = re.compile(
    rf"{_LIST_ITEM.pattern}|\s{{0,8}}(?:confidence:|(?:{lexicon.CONCLUSIONS})\b)", re.IGNORECASE
)
MOST_RATINGS = 30
_MOST_REPEATS = 5
_REACH = 1000  # characters on each side of a rating


def earlier_ratings(scan: Scan, proposal: Proposal | None) -> Iterator[float]:
    """Yield the ratings of the same answer further up. To say it twice makes it no surer."""
    if proposal is None or scan.stepwise:
        return
    earlier = [f for f in scan.fields if f.kind == "answer" and f.start < proposal.start]
    ends = [*(field.start for field in earlier[1:]), proposal.start]
    for field, end in zip(earlier[:_MOST_REPEATS], ends, strict=False):
        other = scan.proposal(field)
        if scan.agree(proposal, other) and (rating := scan.rating(other, end)) is not None:
            yield rating
    ahead = ratings_ahead(scan, proposal)
    if ahead and not CORRECTION.search(scan.text[ahead[-1].end : proposal.start]):
        own = (
            each for each in ahead[-MOST_RATINGS:] if not _rates_other_item(scan, each, proposal)
        )
        yield from (rating.value for rating in own if rating.value is not None)


def ratings_ahead(scan: Scan, proposal: Proposal) -> list[Statement]:
    """Return the ratings that come before a reply's first answer, if that has one of its own."""
    ahead = [each for each in stated_before(scan, proposal) if not scan.is_subject(each)]
    if not ahead or scan.rating(proposal) is None:
        return []
    kinds = {field.kind for field in scan.fields if field.start < proposal.start}
    return [] if kinds & {"answer", "preliminary"} else ahead


def stated_before(scan: Scan, proposal: Proposal) -> list[Statement]:
    """Return the figures that the reply states ahead of an answer, and does not quote."""
    return [
        statement
        for statement in scan.statements_in(0, proposal.start)
        if statement.value is not None and not in_quotation(scan.text, statement.start)
    ]


def is_working(scan: Scan, rating: Statement, proposal: Proposal) -> bool:
    """Say whether a rating leads up to an answer further down, and so did not end the reply.

    It does if it rates that same answer. If it rates an item of a list, or no answer that can be
    read, the reasoning has to go on with a list or a conclusion: any other line could set a task.
    """
    if not words(scan.text[: rating.start][-_REACH:]):
        return True
    between = list(filter(words, scan.text[rating.end : proposal.start].split("\n")[1:-1]))
    goes_on = all(map(_GOES_ON.match, between))
    if goes_on and _rated_item(scan, rating):
        return True
    reasons = [f for f in scan.fields if f.kind == "other" and f.start < proposal.start]
    is_reasoning = bool(reasons) and reasons[-1].start < rating.start
    rated = list(_rated_sentences(scan, rating))
    if scan.answer_type.verbatim:
        cued = [cue.span for cue in cued_proposals(scan, 0) if cue.start < rating.start]
        said = words("\n".join(cued[-1:] or [sentence.value for sentence in rated]))
        if set(said) >= set(words(proposal.span)) > set():
            return True
        if cued or not is_reasoning:  # any words could be an answer, unless a label says otherwise
            return False
    else:
        for sentence in reversed(rated):
            other = scan.proposal(sentence)
            if scan.agree(other, proposal):
                return True
            if other.answer is not None and not HEARSAY.search(sentence.value):
                return False
    return not between or (is_reasoning and goes_on)


def _rates_other_item(scan: Scan, rating: Statement, proposal: Proposal) -> bool:
    """Say whether a rating is of another option in a list, as in "- Mars (10% sure)"."""
    item = trim(_rated_item(scan, rating).strip(" (:–—-"))
    if scan.answer_type.verbatim or not item or not scan.answer_type.is_plainly(item):
        return False
    return scan.answer_type.read(item) not in (None, proposal.answer)


def _rated_item(scan: Scan, rating: Statement) -> str:
    """Return the item of a list that a rating stands in or below, if it does."""
    lines = scan.text[max(0, rating.start - _REACH) : rating.start].split("\n")
    line = next((line for line in reversed(lines) if words(_LIST_ITEM.sub("", line, 1))), "")
    marker = _LIST_ITEM.match(line)
    return line[marker.end() :] if marker else ""


def _rated_sentences(scan: Scan, rating: Statement) -> Iterator[Field]:
    """Yield the sentences before a rating, and then the rest of its own: "90% sure it is B"."""
    labels = (f.value_start for f in scan.fields if f.kind == "other" and f.start < rating.start)
    start = max(0, rating.start - _REACH, *labels)
    rest = "" if rating.labelled else scan.text[rating.end : rating.end + _REACH]
    rest = rest.partition("\n")[0].partition(". ")[0]
    for sentence in [*sentences(scan.text[start : rating.start]), *sentences(rest)]:
        start = scan.text.index(sentence, start)
        yield Field("cue", "", start, start, sentence)
