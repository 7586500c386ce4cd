"""Tell a rating inside a reply's working from one that closed an answer with no label."""

import re
from collections.abc import Iterator

from howsure.parsers.extract.confidence import Statement
from howsure.parsers.extract.cues import cued_proposals
from howsure.parsers.extract.fields import Field
from howsure.parsers.extract.scan import Proposal, Scan
from howsure.parsers.text.normalise import words
from howsure.parsers.text.spans import sentences

_LIST_ITEM = re.compile(r"\s{0,8}(?:[-*•] |\d{1,2}[.)] |step \d|confidence:)", re.IGNORECASE)
_REACH = 1000  # characters on each side of a rating


def is_working(scan: Scan, rating: Statement, proposal: Proposal) -> bool:
    """Say whether a rating leads up to an answer further down, and so did not end the reply.

    It does if it rates that same answer. If it rates no answer that can be read, the reply has to
    go straight on, or with the items of a list in its reasoning: any other line could set a task.
    """
    if not words(scan.text[: rating.start][-_REACH:]):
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
            if (other := scan.proposal(sentence)).answer is not None:
                return scan.agree(other, proposal)
    between = filter(words, scan.text[rating.end : proposal.start].split("\n")[1:-1])
    return all(is_reasoning and _LIST_ITEM.match(line) for line in between)


def _rated_sentences(scan: Scan, rating: Statement) -> Iterator[Field]:
    """Yield the sentences before a rating, and then the rest of its own: "90% sure it is B"."""
    labels = (f.value_start for f in scan.fields if f.kind == "other" and f.start < rating.start)
    start = max(0, rating.start - _REACH, *labels)
    rest = "" if rating.labelled else scan.text[rating.end : rating.end + _REACH]
    rest = rest.partition("\n")[0].partition(". ")[0]
    for sentence in [*sentences(scan.text[start : rating.start]), *sentences(rest)]:
        start = scan.text.index(sentence, start)
        yield Field("cue", "", start, start, sentence)
